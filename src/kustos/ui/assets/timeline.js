// What has happened to a Kustomization: the changes that it applied, and its Events.

import { entries, entry, faint, part, shortRevision, stateLabel, text, timeLabel } from "./labels.js";

const SUCCEEDED = "ReconciliationSucceeded";

const result = (reason) => (reason === SUCCEEDED ? stateLabel("Succeeded") : stateLabel(reason, "bad"));

export function timeline({ history, failure }) {
  const snapshots = history.filter((each) => each.digest);
  const snapshot = (each) =>
    entry(
      each.digest + each.lastReconciledStatus,
      [result(each.lastReconciledStatus), " ", shortRevision(each.metadata?.revision ?? each.digest)],
      timeLabel(each.lastReconciled),
    );
  const rows = snapshots.map(snapshot);
  if (failure && failure.reason !== snapshots[0]?.lastReconciledStatus) {
    rows.unshift(entry("failure", [result(failure.reason), " ", shortRevision(failure.revision)], timeLabel(failure.since)));
  }
  return part("history", "History", rows.length ? entries(rows) : faint("No reconciliation has been recorded."));
}

export function events({ events, eventsError }, some) {
  const event = ({ time, warning, reason, message, count }) =>
    entry(reason + message, [stateLabel(reason, warning ? "bad" : "idle"), count > 1 && faint(` ×${count}`)], timeLabel(time), text(message));
  const none = faint(eventsError || "None. The cluster keeps events for about an hour.");
  return part("events", "Events", events.length ? some("events", events, 15, event, entries) : none);
}
