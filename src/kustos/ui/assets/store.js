// The rows that the server sends, of Kustomizations and of sources, and the search through them.

// The list's order: what needs attention comes first.
export const STATES = ["Failed", "NotFound", "Waiting", "Progressing", "Deleting", "Suspended", "Ready"];

export class Table {
  rows = new Map();
  sorted = [];
  #reshaped = false;
  // After a reconnection: the ids that the server has yet to send again.
  #unconfirmed = new Set();

  constructor(noun, parse) {
    this.noun = noun;
    this.parse = parse;
  }

  reconnected() {
    this.#unconfirmed = new Set(this.rows.keys());
  }

  receive(changed, removed, synced) {
    for (const values of changed) {
      const fresh = this.parse(values);
      const row = this.rows.get(fresh.id) ?? {};
      this.#reshaped ||= !row.id || String(row.needIds) !== String(fresh.needIds);
      const text = [fresh.id, fresh.state, fresh.reason, fresh.message, ...fresh.badges, ...fresh.also].join(" ");
      this.rows.set(fresh.id, Object.assign(row, fresh, { text: text.toLowerCase() }));
      this.#unconfirmed.delete(fresh.id);
    }
    for (const id of [...removed, ...(synced ? this.#unconfirmed : [])]) this.#reshaped = this.rows.delete(id) || this.#reshaped;
    if (synced) this.#unconfirmed.clear();
  }

  /** Brings `sorted` up to date. Returns whether rows have come or gone, or their dependencies have changed. */
  settle() {
    if (!this.#reshaped) return false;
    this.#reshaped = false;
    this.sorted = [...this.rows.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
    return true;
  }

  /** The rows that match, by state. Within a state, those with badges come first. */
  search(query, namespace) {
    const tests = (query.toLowerCase().match(/not\s+ready\b|"[^"]+"|\S+/g) ?? []).map(testFor);
    const groups = new Map(STATES.map((state) => [state, [[], []]]));
    for (const row of this.sorted) {
      const matches = (!namespace || row.namespace === namespace) && tests.every((test) => test(row));
      if (matches) groups.get(row.state)[row.badges.length ? 0 : 1].push(row);
    }
    return new Map([...groups].map(([state, [badged, plain]]) => [state, badged.concat(plain)]));
  }
}

function testFor(term) {
  // A row has only the start of a commit's hash.
  const words = term.replaceAll('"', "").replace(/\b([0-9a-f]{8})[0-9a-f]{4,}$/, "$1");
  if (/^not\s+ready$/.test(term)) return (row) => row.state !== "Ready";
  // Messages say "not ready" of what is anything but.
  if (words === "ready") return (row) => row.state === "Ready" || /\bready\b/.test(row.id);
  return (row) => row.text.includes(words);
}

export const kustomizations = new Table("Kustomization", ([id, state, reason, message, needIds, badges, source, path]) => {
  const [namespace, name] = id.split("/");
  return { id, namespace, name, state, reason, message, needIds, badges, source, also: [source, path] };
});

export const sources = new Table("source", ([id, state, reason, message, revision, url]) => {
  const [kind, namespace, name] = id.split("/");
  return { id, kind, namespace, name, state, reason, message, revision, url, badges: [], also: [revision, url] };
});
