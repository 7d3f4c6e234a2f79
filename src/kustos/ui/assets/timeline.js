// What has happened to a Kustomization: the changes that it applied, and its Events.

import { diffBlock, orderFor, post } from "./actions.js";
import { element } from "./dom.js";
import { badgeLabels, entries, entry, faint, part, shortRevision, stateLabel, text, timeLabel } from "./labels.js";

const RESULTS = { ReconciliationSucceeded: ["Succeeded"], Progressing: ["Progressing"], AwaitingTermination: ["Progressing"] };
const VIA = { pin: "pinned", rollback: "rolled back" };

const result = (reason) => stateLabel(...(RESULTS[reason] ?? [reason, "bad"]));

export class Timeline {
  // By change: its diff, once the user has asked for it.
  #diffs = new Map();

  constructor(actions, onChange) {
    Object.assign(this, { actions, onChange });
  }

  draw(detail) {
    const { changes, failure } = detail;
    const rows = changes.map((change) => this.#change(detail, change));
    // A failure before the render is no change, but leaving it out would keep the history green.
    if (failure && failure.reason !== changes[0]?.result) {
      rows.unshift(entry("failure", [result(failure.reason), " ", shortRevision(failure.revision)], timeLabel(failure.since)));
    }
    return part("history", "History", rows.length ? entries(rows) : faint("No change has been recorded."));
  }

  #change(detail, change) {
    const key = `${change.time} ${change.digest}`;
    const counts = ["created", "changed", "deleted"].filter((name) => change[name]).map((name) => `${change[name]} ${name}`);
    const running = change.running && element("span", { class: "badge busy" }, "running");
    const canReturn = change.kept && !change.running && this.actions.enabled;
    return entry(
      key,
      [result(change.result), " ", shortRevision(change.revision), " ", running, " ", VIA[change.via] && badgeLabels([VIA[change.via]])],
      [canReturn && this.actions.button(detail, "rollback", "Roll back to this", { to: change.kept }), timeLabel(change.time)],
      text(counts.join(", "), "faint"),
      change.kept && this.#diff(detail, change, key),
    );
  }

  #diff(detail, { time, digest }, key) {
    const diff = this.#diffs.get(key);
    const click = async () => {
      if (diff?.lines) return;
      this.#diffs.set(key, await post("diff", { ...orderFor(detail), change: { time, digest } }));
      this.onChange();
    };
    const body = diff?.lines ? diffBlock(diff.lines) : text(diff ? `It cannot be shown: ${diff.error}` : "Building…", "faint");
    return element("details", {}, element("summary", { click }, "Diff"), body);
  }
}

export function events({ events, eventsError }, some) {
  const event = ({ time, warning, reason, message, count }) =>
    entry(reason + message, [stateLabel(reason, warning ? "bad" : "idle"), count > 1 && faint(` ×${count}`)], timeLabel(time), text(message));
  const none = faint(eventsError || "None. The cluster keeps events for about an hour.");
  return part("events", "Events", events.length ? some("events", events, 15, event, entries) : none);
}
