"""From an unhealthy object down to its Pods, its source or its last warning."""

import contextlib
from collections.abc import Iterator

from kustos.api import names
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.refs import ObjectRef
from kustos.diagnose import advice
from kustos.diagnose.findings import Finding, Lead
from kustos.diagnose.objects import KUSTOMIZATION_KIND, Observed, pods_of
from kustos.diagnose.reader import Reader
from kustos.diagnose.sources import source_problem
from kustos.health import State
from kustos.health.view import UnreadableStatus, View
from kustos.kube.errors import KubeError

MOST_PODS = 3
MOST_FOLLOWED = 20

_NO_CAUSE = "and not ready"
_STARTING = ("ContainerCreating", "PodInitializing")


async def leads_from(reader: Reader, ks: Kustomization, unhealthy: list[Observed]) -> list[Lead | Kustomization]:
    """Returns the likely causes of unhealthy objects.

    Failed objects come first, and only the first few are looked into.
    """
    ordered = sorted(unhealthy, key=lambda each: each.health.state is not State.FAILED)
    leads = [await _follow(reader, ks, each) for each in ordered[:MOST_FOLLOWED]]
    return [*leads, *(Lead(_finding(each)) for each in ordered[MOST_FOLLOWED:])]


def _finding(observed: Observed) -> Finding:
    ref, verdict = observed.ref, observed.health
    text = f"Look at its status and events: {advice.kubectl_describe(ref)}"
    if verdict.state is State.NOT_FOUND:
        text = "Create it, or correct the name and namespace under which it is awaited."
    elif observed.unreadable:
        text = "This command could not read it, so it may or may not be the cause."
    elif finalizers := verdict.state is State.TERMINATING and (observed.obj or {})["metadata"].get("finalizers"):
        text = f"It waits for the finalizers {', '.join(finalizers)}. Check that their controllers run."
    finding = Finding.about(ref, verdict.state, verdict.message, text)
    finding.passing = verdict.state is State.IN_PROGRESS
    return finding


async def _follow(reader: Reader, ks: Kustomization, observed: Observed) -> Lead | Kustomization:
    lead, ref, obj = Lead(_finding(observed)), observed.ref, observed.obj
    if obj is None:
        return lead
    local = ks.spec.kube_config is None
    if local and ref.group_kind == KUSTOMIZATION_KIND and (nested := await reader.kustomization(ref.key)):
        return nested
    target, view = await reader.target_of(ks), View(obj)
    if observed.pod_selector:
        pods = await pods_of(target, ref.namespace, observed.pod_selector)
        troubled = [(pod, trouble) for pod in pods if (trouble := pod_trouble(pod))]
        lead.behind += [await _pod_lead(target, pod, trouble) for pod, trouble in troubled[:MOST_PODS]]
    elif ref.group_kind == ("", "Pod") and (trouble := pod_trouble(obj)):
        return await _pod_lead(target, obj, trouble)
    elif (source := _source_of(ref, view)) and (problem := await source_problem(target, *source)):
        lead.behind.append(Lead(problem))
    if not lead.behind:
        lead.finding.message += await _last_warning(target, obj)
    return lead


def _source_of(ref: ObjectRef, view: View) -> tuple[str, Key] | None:
    """Returns the source that a HelmRelease is waiting for."""
    if ref.kind != "HelmRelease" or not ref.group.endswith(names.GROUP.partition(".")[2]):
        return None
    if name := view.text("spec.chartRef.name"):
        return view.text("spec.chartRef.kind"), Key(view.text("spec.chartRef.namespace") or ref.namespace, name)
    namespace, _, name = view.text("status.helmChart").partition("/")
    return ("HelmChart", Key(namespace, name)) if name else None


async def _pod_lead(reader: Reader, pod: Json, trouble: str) -> Lead:
    ref = ObjectRef.of(pod)
    message = trouble + await _last_warning(reader, pod)
    finding = Finding.about(ref, "NotReady", message, advice.for_pod(ref, trouble))
    finding.passing = message.endswith(_NO_CAUSE)  # As far as anything shows, it is still starting.
    return Lead(finding)


def pod_trouble(pod: Json) -> str:
    """Says what is wrong with a Pod. The text is empty for one that is ready, or done."""
    status = pod.get("status") or {}
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    if status.get("phase") == "Succeeded" or conditions.get("Ready", {}).get("status") == "True":
        return ""
    if conditions.get("PodScheduled", {}).get("status") == "False":
        return _cause(conditions["PodScheduled"])
    return "; ".join(_container_troubles(status)) or _cause(status) or f"it is {status.get('phase')} {_NO_CAUSE}"


def _container_troubles(status: Json) -> Iterator[str]:
    for container in [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]:
        state = container.get("state") or {}
        ended = state.get("terminated") or (container.get("lastState") or {}).get("terminated") or {}
        parts = []
        if (waiting := state.get("waiting")) and waiting.get("reason") not in _STARTING:
            parts.append(_cause(waiting))
        if ended.get("exitCode") and not container.get("ready"):
            parts.append(f"exited with code {ended['exitCode']} ({ended.get('reason', 'Error')})")
        if parts:
            yield f"container {container['name']}: {', '.join(parts)}"


def _cause(holder: Json) -> str:
    return ": ".join(filter(None, (holder.get("reason"), holder.get("message"))))


async def _last_warning(reader: Reader, obj: Json) -> str:
    """Returns a line with the object's `ReplicaFailure`, or else its latest warning Event.

    A Pod that cannot mount a volume, or a claim with no provisioner, says so only in an event.
    """
    with contextlib.suppress(KubeError, UnreadableStatus):
        if failure := View(obj).condition("ReplicaFailure", "True"):
            return f"\n{failure}"
        events = await reader.events(obj["metadata"].get("namespace", ""), obj["metadata"]["uid"])
        if warning := next((event for event in events if event.warning), None):
            return f"\nLast warning: {warning.reason}: {warning.message}"
    return ""
