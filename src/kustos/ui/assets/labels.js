// The small pieces that the list and the details are made of.

import { linkTo } from "./address.js";
import { element } from "./dom.js";

const TONES = {
  Ready: "good", Current: "good", Succeeded: "good",
  Progressing: "busy", InProgress: "busy",
  Waiting: "wait", Deleting: "wait", Terminating: "wait",
  Failed: "bad", NotFound: "bad", NotReady: "bad",
};
const BADGES = {
  cycle: ["bad", "It is in a cycle of dependencies, and will wait for ever"],
  "source-failed": ["bad", "Its source cannot be fetched, so no new revision arrives"],
  "source-missing": ["bad", "Its source does not exist"],
  "source-suspended": ["wait", "Its source is suspended, so no new revision arrives"],
  unhealthy: ["bad", "One of its workloads or child Kustomizations has failed, or a workload is missing"],
  unready: ["wait", "One of its workloads is rolling out, or lacks ready Pods"],
  "annotations-ignored": ["wait", "The controller that runs it ignores its kustos/ annotations"],
  deferred: ["wait", "The deletion of some objects is held or deferred"],
  drifted: ["wait", "Some objects differ from the source"],
  plan: ["wait", "Each revision is dry-run, and nothing is applied"],
  pinned: ["wait", "It is pinned to an earlier revision"],
};
const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];
const KEPT_ENDING = 12;

export const toneOf = (state) => TONES[state] ?? "idle";

/** The colour of a whole row: a Ready one with trouble under it is not green. */
export const toneOfRow = (row) => (row.state === "Ready" && row.badges?.length ? "wait" : toneOf(row.state));

export const shortRevision = (text) => text.replace(/\b(sha\d+|blake3):([0-9a-f]{8})[0-9a-f]{24,}/g, "$1:$2");
export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const faint = (...children) => element("span", { class: "faint" }, children);
export const text = (message, style = "") => message && element("p", { class: `text ${style}` }, shortRevision(message));
export const part = (id, title, ...content) => element("section", { id }, element("h3", {}, title), content);
export const link = (id, label = id) => element("a", { href: linkTo(id) }, label);
export const stateLabel = (state, tone = toneOf(state)) => element("span", { class: `state ${tone}` }, state);

/** One entry of a list in the details: a line with a label at its end, and what belongs under it. */
export const entry = (key, start, end, ...below) =>
  element("li", { "data-key": key }, element("div", { class: "line" }, element("span", {}, start), end), below);

export const entries = (items) => element("ul", {}, items);

export const badgeLabels = (badges) =>
  badges.map((badge) => {
    const [tone, title] = BADGES[badge] ?? ["wait", false];
    return element("span", { class: `badge ${tone}`, title }, badge);
  });

/** A name that loses its middle where room is short, since it is the ending that tells similar names apart. */
export const elided = (tag, name, style = "") =>
  element(
    tag,
    { class: `elided ${style}` },
    element("span", {}, name.slice(0, -KEPT_ENDING)),
    element("span", {}, name.slice(-KEPT_ENDING)),
  );

function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}

export const timeLabel = (time) => time && element("time", { datetime: time, title: time, class: "faint" }, ago(time));

setInterval(() => document.querySelectorAll("time").forEach((time) => (time.firstChild.data = ago(time.dateTime))), 5000);
