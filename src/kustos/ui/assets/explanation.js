// The root causes of a Kustomization's state, the chain that leads to them, and the notes beside them.

import { element } from "./dom.js";
import { faint, link, part, shortRevision, stateLabel, text, toneOf } from "./labels.js";

const DEEPEST_INDENT = 8;
// A command ends a line after a colon, or stands in backticks.
const COMMAND = /(?<=: )((?:kubectl|kustos) [a-z]+ .*)$|`((?:kubectl|kustos) [^`]*)`/m;

export const explanation = ({ chain, rootCauses, notes }, some, withFlags) => [
  rootCauses.length
    ? part("causes", "Root cause", some("causes", rootCauses, 5, (each) => cause(each, withFlags)))
    : part("causes", "Status", element("div", { class: `card ${toneOf(chain[0].state)}` }, text(chain[0].message))),
  chain.length > 1 && part("chain", "How it leads there", some("chain", chain, 30, step)),
  notes.length > 0 && part("notes", "Also", notes.map((each) => note(each, withFlags))),
];

export function subject({ kind, namespace, name }, linked = kind === "Kustomization") {
  const id = namespace ? `${namespace}/${name}` : name;
  return linked ? link(id) : id;
}

const keyOf = ({ kind, namespace, name }) => `${kind}/${namespace}/${name}`;
const reasonOf = ({ reason, state }) => reason && reason !== state && faint(` · ${reason}`);

const headline = (finding) =>
  element("p", {}, faint(`${finding.kind} `), element("b", {}, subject(finding)), " ", stateLabel(finding.state), reasonOf(finding));

/** A paragraph in which each command names the cluster that the page shows. */
export function withCommands(message, withFlags, style = "") {
  const pieces = shortRevision(message).split(COMMAND);
  const shown = pieces.map((piece, index) => (piece && index % 3 ? element("code", {}, withFlags(piece)) : piece));
  return element("p", { class: `${style} text` }, shown);
}

function cause(finding, withFlags) {
  return element(
    "div",
    { "data-key": keyOf(finding), class: `card ${finding.reason === "Cycle" ? "bad" : toneOf(finding.state)}` },
    headline(finding),
    text(finding.message),
    withCommands(finding.advice, withFlags, "advice"),
  );
}

function step(finding) {
  const style = `margin-left: ${Math.min(finding.depth ?? 0, DEEPEST_INDENT) * 14}px`;
  const message = !finding.advice && text(finding.message, "faint");
  return element("div", { "data-key": keyOf(finding), class: "step", style }, headline(finding), message);
}

const note = ({ title, message, warning }, withFlags) =>
  element("div", { "data-key": title, class: `card ${warning ? "wait" : "idle"}` }, element("b", {}, title), withCommands(message, withFlags));
