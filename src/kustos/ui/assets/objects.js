// A Kustomization's objects, each workload with its Pods, and the objects whose deletion has to wait.

import { element } from "./dom.js";
import { subject, withCommands } from "./explanation.js";
import { counted, entries, entry, faint, part, stateLabel, text } from "./labels.js";

export function objects(all, some, withFlags) {
  if (!all.length) return part("objects", "Objects", faint("None has been applied."));
  const healthy = all.filter((each) => each.state === "Current").length;
  const unreadable = all.filter((each) => each.unreadable).length;
  const readable = all.length - unreadable;
  const title = ["Objects", readable && `${healthy} of ${readable} healthy`, unreadable && `${unreadable} could not be read`];
  return part("objects", title.filter(Boolean).join(" · "), some("objects", all, 100, (each) => object(each, withFlags), entries));
}

function object(each, withFlags) {
  const isChild = each.group === "kustomize.toolkit.fluxcd.io";
  const healthy = each.state === "Current";
  return entry(
    [each.group, each.kind, each.namespace, each.name].join("/"),
    [faint(each.kind), " ", element("span", { class: "name" }, subject(each, isChild))],
    stateLabel(isChild && healthy ? "Ready" : each.state),
    !healthy && text(each.message, "faint"),
    each.pods && pods(each),
    each.whyNoPods && withCommands(each.whyNoPods, withFlags, "faint"),
  );
}

function pods({ pods, podCount }) {
  if (!pods.length) return text("No Pods were found.", "faint");
  const troubled = pods.filter((pod) => pod.message).length;
  const pod = ({ name, state, message, restarts }) =>
    entry(name, [name, restarts > 0 && faint(` · ${counted(restarts, "restart")}`)], stateLabel(state), text(message, "faint"));
  const summary = [counted(podCount, "Pod"), troubled && `${troubled === pods.length && podCount > troubled ? "at least " : ""}${troubled} not ready`];
  return element(
    "details",
    // The key changes when trouble begins, so that the Pods then open by themselves.
    { "data-key": troubled > 0 ? "troubled" : "fine", class: "pods", open: troubled > 0 && "" },
    element("summary", {}, summary.filter(Boolean).join(", ")),
    entries(pods.map(pod)),
  );
}

export function deferredObjects(deferred, some) {
  const line = ({ object, cause }) => entry(object, object, stateLabel(cause, "wait"));
  const group = (id, title, items) =>
    items.length > 0 && part(id, `${title} · ${counted(items.length, "object")}`, some(id, items, 20, line, entries));
  const isHeld = ({ cause }) => cause === "AwaitingApproval";
  return [
    group("held", "Prune held for approval", deferred.filter(isHeld)),
    group("deferred", "Deferred deletions", deferred.filter((each) => !isHeld(each))),
  ];
}
