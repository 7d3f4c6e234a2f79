"""All that the page shows of one Kustomization. Of its live objects that is names and health, never content."""

import msgspec

from kustos.actions.history import history
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.prune_record import deferred_entries
from kustos.api.refs import ObjectRef, describe_entry
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.objects import ObjectRow, Observed, inventory_of, observe
from kustos.diagnose.pods import pods_by_workload
from kustos.diagnose.reader import Reader
from kustos.diagnose.releases import failing_revision, running_revision
from kustos.diagnose.summary import Phase, badges, summarize
from kustos.diagnose.why import explain
from kustos.kube.errors import KubeError, Unreachable
from kustos.ui.actions import offered

MOST_EVENTS = 100
MOST_WORKLOADS = 20
MOST_PODS = 50


async def detail_of(reader: Reader, key: Key) -> Json:
    try:
        ks = await reader.kustomization(key)
        return await _detail(reader, ks) if ks else {"error": "This Kustomization does not exist."}
    except KubeError as error:
        return {"error": str(error), "unreachable": isinstance(error, Unreachable)}


async def _detail(reader: Reader, ks: Kustomization) -> Json:
    objects = sorted(await observe(reader, ks, inventory_of(ks)), key=lambda each: (each.healthy, each.unreadable))
    try:
        events, events_error = await reader.events(ks.key.namespace, ks.metadata.uid), ""
    except KubeError as error:
        events, events_error = [], str(error)
    explanation = await explain(reader, ks, objects, events)
    # Read last, because only the first few interests are watched.
    pods = await _pods(reader, ks, objects)
    kind, source = ks.source_key
    failure, running = _failure(ks), running_revision(ks)
    return {
        **msgspec.structs.asdict(summarize(ks)),
        "uid": ks.metadata.uid,
        "actions": offered(ks),
        "badges": badges(ks),
        "facts": {
            "Source": f"{kind}/{source}",
            "Path": ks.spec.path or ".",
            "Applied": ks.status.last_applied_revision,
            "Unchanged since": running if running != ks.status.last_applied_revision else "",
            "Failing": failure["revision"] if failure else "",
            "Interval": ks.spec.interval,
            "ServiceAccount": ks.spec.service_account_name,
        },
        "explanation": explanation,
        "objects": [
            msgspec.structs.asdict(ObjectRow.of(each))
            | ({"unreadable": True} if each.unreadable else {})
            | pods.get(each.ref, {})
            for each in objects
        ],
        "deferred": [
            {"object": describe_entry(entry), "cause": deferral.cause}
            for entry, deferral in sorted(deferred_entries(ks).items())
        ],
        "failure": failure,
        "changes": await history(reader.cluster.client, ks),
        "history": ks.status.history,
        "events": events[:MOST_EVENTS],
        "eventsError": events_error,
    }


async def _pods(reader: Reader, ks: Kustomization, objects: list[Observed]) -> dict[ObjectRef, Json]:
    """Returns each workload's Pods, or why they are not shown."""
    workloads = [each for each in objects if each.pod_selector]
    found = await pods_by_workload(reader, ks, workloads[:MOST_WORKLOADS])
    too_many = f"Only {MOST_WORKLOADS} workloads show their Pods here. To see all: {kustos_command('tree', ks.key)}"
    return {
        each.ref: {"whyNoPods": "Its Pods could not be read." if index < MOST_WORKLOADS else too_many}
        for index, each in enumerate(workloads)
    } | {ref: {"pods": pods[:MOST_PODS], "podCount": len(pods)} for ref, pods in found.items()}


def _failure(ks: Kustomization) -> Json | None:
    """Returns the present failure. Status has no history entry for one that came before there was a render."""
    summary = summarize(ks)
    if summary.phase is not Phase.FAILED:
        return None
    return {"reason": summary.reason, "revision": failing_revision(ks), "since": summary.since}
