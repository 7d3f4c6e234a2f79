// The WebSocket to kustos, and the verdict on whether what the page shows is current.

// The server speaks about once a second.
const STALE_AFTER_MS = 6000;
const ABANDON_AFTER_MS = 20000;
const RECONNECT_MS = 1500;

export class Connection {
  status = { synced: false };
  #socket;
  #heardAt;
  #closed = false;
  #followed = "";

  /** `onMessage` also gets `{type: "open"}` for each new socket. `onVerdict` is called at least once a second. */
  constructor(onMessage, onVerdict) {
    this.onMessage = onMessage;
    this.onVerdict = onVerdict;
    this.#heardAt = Date.now();
    this.#connect();
    setInterval(() => this.#judge(), 1000);
  }

  /** Asks for the details of one Kustomization, or of none. */
  follow(id) {
    this.#followed = id;
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(id);
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(`ws://${location.host}/live`));
    socket.began = Date.now();
    socket.onopen = () => {
      this.onMessage({ type: "open" });
      socket.send(this.#followed);
    };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      [this.#heardAt, this.#closed, this.status] = [Date.now(), false, message.status ?? this.status];
      this.onMessage(message);
      this.#judge();
    };
    socket.onclose = () => {
      this.#closed = true;
      this.#judge();
      setTimeout(() => this.#connect(), RECONNECT_MS);
    };
  }

  #judge() {
    const socket = this.#socket;
    // A tunnel can die without closing the socket.
    if (socket.readyState !== WebSocket.CLOSED && Date.now() - Math.max(this.#heardAt, socket.began) > ABANDON_AFTER_MS) {
      socket.onclose = socket.onmessage = null;
      socket.close();
      this.#connect();
    }
    const silent = "kustos is not answering, so what is shown is out of date. Trying again…";
    if (this.#closed) this.onVerdict("Disconnected", "bad", silent);
    else if (Date.now() - this.#heardAt > STALE_AFTER_MS) this.onVerdict("Stale", "bad", silent);
    else if (this.status.error) this.onVerdict("Stale", "bad", `What is shown may be out of date: ${this.status.error}`);
    else if (this.status.synced) this.onVerdict("Live", "good", "");
    else this.onVerdict("Loading", "busy", "");
  }
}
