// Holds the rows that the server sends, and keeps the list, the graph and the details in step with them.

import { Detail } from "./detail.js";
import { element, oncePerFrame, toneOf } from "./dom.js";
import { Graph } from "./graph.js";
import { List } from "./list.js";

// The list's order: what needs attention comes first.
const STATES = ["Failed", "Waiting", "Progressing", "Deleting", "Suspended", "Ready"];
const LARGE_GRAPH = 60;
const RECONNECT_MS = 1500;

const byId = (id) => document.getElementById(id);
const select = (id) => (location.hash = encodeURI(id));

const rows = new Map();
const wantedStates = new Set();
const list = new List(byId("list"), select);
const graph = new Graph(document.querySelector("canvas"), select);
const detail = new Detail(byId("detail"), () => select(""));
let sorted = [];
let reshaped = false;
let selected = "";
let focusChosen = false;
let status = { synced: false };
let socket;

const filters = STATES.map((state) => {
  const count = element("b");
  const click = () => {
    if (!wantedStates.delete(state)) wantedStates.add(state);
    refilter();
  };
  return { state, count, button: element("button", { class: toneOf(state), click, hidden: "" }, state, count) };
});

const refresh = oncePerFrame(() => {
  if (reshaped) reshape();
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const groups = new Map(STATES.map((state) => [state, []]));
  for (const row of sorted) if (words.every((word) => row.text.includes(word))) groups.get(row.state).push(row);
  for (const { state, count, button } of filters) {
    count.textContent = groups.get(state).length.toLocaleString();
    button.hidden = !groups.get(state).length && !wantedStates.has(state);
    button.setAttribute("aria-pressed", wantedStates.has(state));
  }
  const shown = STATES.filter((state) => !wantedStates.size || wantedStates.has(state)).flatMap((state) => groups.get(state));
  const filtered = words.length > 0 || wantedStates.size > 0;
  list.show(shown, selected);
  graph.highlight(filtered ? new Set(shown) : null);
  const total = `${rows.size.toLocaleString()} Kustomization${rows.size === 1 ? "" : "s"}`;
  byId("count").textContent = (filtered ? `${shown.length.toLocaleString()} of ` : "") + total;
  byId("hint").textContent = hint();
});

function hint() {
  if (!rows.size) return status.synced ? "There are no Kustomizations here yet." : "Loading…";
  return selected ? "" : "Arrows lead to what waits. Click a node for details, drag to pan, scroll to zoom.";
}

function reshape() {
  reshaped = false;
  sorted = [...rows.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
  graph.rebuild(sorted, (namespace) => status.selector || (status.namespace && status.namespace !== namespace));
  if (!focusChosen && byId("focus").checked !== rows.size > LARGE_GRAPH) {
    byId("focus").checked = rows.size > LARGE_GRAPH;
    graph.select(selected, byId("focus").checked);
  }
}

function refilter() {
  byId("list").scrollTop = 0;
  refresh();
}

function receiveRows(message) {
  for (const id of message.removed) reshaped = rows.delete(id) || reshaped;
  for (const [id, state, reason, text, needIds, badges] of message.rows) {
    const [namespace, name] = id.split("/");
    const row = rows.get(id) ?? { id, namespace, name, needIds: null };
    reshaped ||= row.needIds?.join("\n") !== needIds.join("\n");
    const searchable = [id, state, reason, text, ...badges].join(" ").toLowerCase();
    rows.set(id, Object.assign(row, { state, message: text, needIds, badges, text: searchable }));
  }
  status = message.status;
  byId("server").textContent = [status.server, status.namespace, status.selector].filter(Boolean).join(" · ");
  if (status.error) showConnection("Stale", "bad", `What is shown may be out of date: ${status.error}`);
  else showConnection(status.synced ? "Live" : "Loading", status.synced ? "good" : "busy");
  refresh();
}

function showConnection(word, tone, problem = "") {
  Object.assign(byId("connection"), { textContent: word, className: `state ${tone}` });
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/live`);
  socket.addEventListener("open", () => {
    rows.clear();
    reshaped = true;
    socket.send(selected);
  });
  socket.addEventListener("message", ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "rows") receiveRows(message);
    else detail.update(message);
  });
  socket.addEventListener("close", () => {
    showConnection("Disconnected", "bad", "kustos is not answering, so what is shown is out of date. Trying again…");
    setTimeout(connect, RECONNECT_MS);
  });
}

function followAddress() {
  selected = location.hash.match(/^#([\w.-]{1,63}\/[\w.-]{1,253})$/)?.[1] ?? "";
  document.title = selected ? `${selected} · kustos` : "kustos";
  byId("focus-label").hidden = !selected;
  if (socket.readyState === WebSocket.OPEN) socket.send(selected);
  detail.open(selected);
  graph.select(selected, byId("focus").checked);
  refresh();
  requestAnimationFrame(() => list.reveal());
}

byId("states").append(...filters.map(({ button }) => button));
byId("search").addEventListener("input", refilter);
byId("search").addEventListener("keydown", (event) => list.navigate(event));
byId("fit").addEventListener("click", () => graph.fit());
byId("zoom-in").addEventListener("click", () => graph.zoom(1.5));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.5));
byId("focus").addEventListener("change", (event) => {
  focusChosen = true;
  graph.select(selected, event.target.checked);
});
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.target === byId("search")) return;
  if (event.key === "Escape") select("");
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
connect();
followAddress();
