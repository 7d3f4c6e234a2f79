// One Kustomization: its root cause, objects, history and events.

import { badgeLabels, element, shortRevision, stateLabel, timeLabel, toneOf } from "./dom.js";

const FIRST_SHOWN = { causes: 5, chain: 30, objects: 100, events: 15 };
const STEP = 500;
const DEEPEST_INDENT = 8;
const COMMAND = /(?<=: )((?:kubectl|kustos) .*)$/m;

const faint = (...children) => element("span", { class: "faint" }, children);
const text = (message, style = "") => message && element("p", { class: `text ${style}` }, shortRevision(message));
const cell = (...children) => element("td", {}, children);
const tight = (...children) => element("td", { class: "tight" }, children);
const table = (rows) => element("table", {}, element("tbody", {}, rows));
const part = (name, title, ...content) => element("section", { id: name }, element("h3", {}, title), content);

export class Detail {
  #id = "";
  #detail = null;
  #limits = {};

  constructor(box, onClose) {
    this.box = box;
    this.onClose = onClose;
  }

  open(id) {
    [this.#id, this.#detail, this.#limits] = [id, null, { ...FIRST_SHOWN }];
    this.box.hidden = !id;
    this.#draw();
  }

  update(detail) {
    if (detail.id !== this.#id) return;
    this.#detail = detail;
    this.#draw();
  }

  #draw() {
    const detail = this.#detail;
    const [namespace, name] = this.#id.split("/");
    const known = detail && !detail.error;
    const title = element(
      "div",
      { class: "title" },
      element("h2", {}, faint(`${namespace} / `), name),
      known && [stateLabel(detail.phase), badgeLabels(detail.badges), timeLabel(detail.since)],
      element("button", { click: this.onClose }, "Close"),
    );
    if (!known) return this.box.replaceChildren(title, text(detail?.error ?? "Reading…", "faint"));
    const facts = Object.entries(detail.facts).filter(([, value]) => value);
    this.box.replaceChildren(
      title,
      element("p", { class: "facts" }, facts.map(([key, value]) => element("span", {}, faint(key), shortRevision(value)))),
      element(
        "div",
        { class: "columns" },
        element("div", {}, this.#explanation(detail.explanation)),
        element("div", {}, this.#objects(detail.objects), history(detail.history), this.#events(detail)),
      ),
    );
  }

  /** The first few of a list, and a button for more. */
  #some(name, items, show, wrap = (shown) => shown) {
    const more = items.length - this.#limits[name];
    const click = () => {
      this.#limits[name] += STEP;
      this.#draw();
    };
    const button = more > 0 && element("button", { class: "more", click }, `Show more (${more.toLocaleString()} left)`);
    return [wrap(items.slice(0, this.#limits[name]).map(show)), button];
  }

  #explanation({ chain, rootCauses, notes }) {
    return [
      rootCauses.length
        ? part("causes", "Root cause", this.#some("causes", rootCauses, cause))
        : part("causes", "Status", element("div", { class: `card ${toneOf(chain[0].state)}` }, text(chain[0].message))),
      chain.length > 1 && part("chain", "How it leads there", this.#some("chain", chain, step)),
      notes.length > 0 && part("notes", "Also", notes.map(note)),
    ];
  }

  #objects(objects) {
    const healthy = objects.filter((each) => each.state === "Current").length;
    const row = (each) =>
      element(
        "tr",
        {},
        tight(faint(each.kind)),
        cell(subject(each, each.group === "kustomize.toolkit.fluxcd.io"), each.state !== "Current" && text(each.message, "faint")),
        tight(stateLabel(each.state)),
      );
    if (!objects.length) return part("objects", "Objects", faint("None has been applied."));
    return part("objects", `Objects · ${healthy} of ${objects.length} healthy`, this.#some("objects", objects, row, table));
  }

  #events({ events, eventsError }) {
    const row = ({ time, warning, reason, message, count }) =>
      element(
        "tr",
        {},
        cell(
          element("span", { class: `state ${warning ? "bad" : "idle"}` }, reason),
          count > 1 && faint(` ×${count}`),
          text(message),
        ),
        tight(timeLabel(time)),
      );
    const none = faint(eventsError || "None. The cluster keeps events for about an hour.");
    return part("events", "Events", events.length ? this.#some("events", events, row, table) : none);
  }
}

function subject({ kind, namespace, name }, linked = kind === "Kustomization") {
  const id = namespace ? `${namespace}/${name}` : name;
  return linked ? element("a", { href: `#${encodeURI(id)}` }, id) : id;
}

const headline = (finding) =>
  element("p", {}, faint(`${finding.kind} `), element("b", {}, subject(finding)), stateLabel(finding.state), reasonOf(finding));

const reasonOf = ({ reason, state }) => reason && reason !== state && faint(` · ${reason}`);

function cause(finding) {
  const advice = finding.advice.split(COMMAND).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
  return element(
    "div",
    { class: `card ${toneOf(finding.state)}` },
    headline(finding),
    text(finding.message),
    element("p", { class: "text advice" }, advice),
  );
}

function step(finding) {
  const made = element("div", { class: "step" }, headline(finding), !finding.advice && text(finding.message, "faint"));
  made.style.marginLeft = `${Math.min(finding.depth ?? 0, DEEPEST_INDENT) * 14}px`;
  return made;
}

const note = ({ title, message, warning }) =>
  element("div", { class: `card ${warning ? "wait" : "idle"}` }, element("b", {}, title), text(message));

function history(snapshots) {
  const row = (each) => {
    const tone = each.lastReconciledStatus === "ReconciliationSucceeded" ? "good" : "bad";
    const took = each.lastReconciledDuration.replace(/(\.\d)\d+/, "$1");
    return element(
      "tr",
      {},
      cell(
        element("span", { class: `state ${tone}` }, tone === "good" ? "Succeeded" : each.lastReconciledStatus),
        " ",
        shortRevision(each.metadata?.revision ?? each.digest),
      ),
      tight(faint(`${each.totalReconciliations} × ${took}`)),
      tight(timeLabel(each.lastReconciled)),
    );
  };
  return part("history", "History", snapshots.length ? table(snapshots.map(row)) : faint("No run has been recorded."));
}
