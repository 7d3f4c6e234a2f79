// The details of one Kustomization or source.

import { isSource } from "./address.js";
import { element, render } from "./dom.js";
import { explanation } from "./explanation.js";
import { badgeLabels, counted, entries, entry, faint, link, part, shortRevision, stateLabel, text, timeLabel, toneOf } from "./labels.js";
import { deferredObjects, objects } from "./objects.js";
import { kustomizations, sources } from "./store.js";
import { Timeline, events } from "./timeline.js";

const STEP = 500;

export class Detail {
  #id = "";
  #wellFormed = false;
  #detail = null;
  // While the cluster cannot be reached, the last details stay, with this above them.
  #outage = "";
  #limits = {};
  #timeline = null;

  constructor(box, actions, onChange, onClose) {
    Object.assign(this, { box, actions, onChange, onClose });
  }

  open(id, wellFormed) {
    [this.#id, this.#wellFormed, this.#detail, this.#outage, this.#limits] = [id, wellFormed, null, "", {}];
    this.#timeline = new Timeline(this.actions, this.onChange);
    this.box.scrollTop = 0;
  }

  receive(detail) {
    if (detail.id !== this.#id) return;
    this.#outage = detail.unreachable && this.#detail?.phase ? detail.error : "";
    if (!this.#outage) this.#detail = detail;
  }

  draw(status) {
    this.box.hidden = !this.#id;
    if (!this.#id) render(this.box);
    else if (!this.#wellFormed) render(this.box, this.#title(), text("This address names nothing. It should end in #namespace/name."));
    else render(this.box, isSource(this.#id) ? this.#source(status) : this.#kustomization());
  }

  #title(...labels) {
    const split = this.#id.lastIndexOf("/") + 1;
    return element(
      "div",
      { class: "title" },
      element("h2", {}, faint(this.#id.slice(0, split).replaceAll("/", " / ")), this.#id.slice(split)),
      element("button", { click: this.onClose }, "Close"),
      element("p", {}, labels),
    );
  }

  #kustomization() {
    const detail = this.#detail;
    // The row and the details arrive apart. Taking the state from the row means that the two never disagree.
    const row = kustomizations.rows.get(this.#id);
    const state = row?.state ?? detail?.phase;
    const title = this.#title(state && [stateLabel(state), badgeLabels(row?.badges ?? detail.badges), timeLabel(detail?.since)]);
    if (!detail || detail.error) return [title, text(detail?.error ?? "Reading…", "faint")];
    const { Source } = detail.facts;
    const some = this.#some.bind(this);
    return [
      title,
      text(this.#outage && `These details are out of date: ${this.#outage}`, "outage"),
      facts({ ...detail.facts, Source: sources.rows.has(Source) ? link(Source) : Source }),
      this.actions.bar(detail),
      element(
        "div",
        { class: "columns" },
        element("div", {}, explanation(detail.explanation, some, this.actions.withFlags), deferredObjects(detail.deferred, some), this.#timeline.draw(detail)),
        element("div", {}, objects(detail.objects, some, this.actions.withFlags), events(detail, some)),
      ),
    ];
  }

  #source({ synced, unwatched }) {
    const source = sources.rows.get(this.#id);
    if (!source) {
      const absent = unwatched?.includes(this.#id.split("/")[0]) ? "Sources of this kind cannot be read." : "There is no such source here.";
      return [this.#title(), text(synced ? absent : "Reading…", "faint")];
    }
    const users = kustomizations.sorted.filter((row) => row.source === source.id);
    const user = (row) => entry(row.id, link(row.id), stateLabel(row.state), text(row.message, "faint"));
    return [
      this.#title(stateLabel(source.state), faint(source.reason)),
      facts({ Revision: source.revision, Address: source.url }),
      source.state !== "Ready" && part("causes", "Status", element("div", { class: `card ${toneOf(source.state)}` }, text(source.message))),
      part("users", `Used by ${counted(users.length, "Kustomization")}`, this.#some("users", users, 100, user, entries)),
    ];
  }

  /** The first few of a list, and a button for more. */
  #some(name, items, first, show, wrap = (shown) => shown) {
    const limit = this.#limits[name] ?? first;
    const click = () => {
      this.#limits[name] = limit + STEP;
      this.onChange();
    };
    const more = items.length - limit;
    const button = more > 0 && element("button", { class: "more", click }, `Show more (${more.toLocaleString()} left)`);
    return [wrap(items.slice(0, limit).map(show)), button];
  }
}

function facts(values) {
  const fact = ([key, value]) =>
    value && element("span", { "data-key": key }, faint(key), typeof value === "string" ? shortRevision(value) : value);
  return element("p", { class: "facts" }, Object.entries(values).map(fact));
}
