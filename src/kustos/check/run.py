"""Checks one entry path: its render, its graph, and a rehearsal for each cluster that it applies to."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kustos.api.crd import kustomization_crd
from kustos.api.meta import Json
from kustos.api.refs import CRD_KIND, KUSTOMIZATION_KIND, NAMESPACE_KIND, ObjectRef
from kustos.check.deadlocks import deadlocks
from kustos.check.effects import record_removals
from kustos.check.items import Account, Item, items_of
from kustos.check.rehearsal import Rehearsal, is_groundwork
from kustos.check.remarks import Recorder
from kustos.check.rendering import record_graph, record_renders
from kustos.check.report import Report
from kustos.check.sandbox import Sandbox, control_plane, open_sandbox
from kustos.check.surroundings import Surroundings, provided_by
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.repository.absences import Absences
from kustos.diff.repository.notices import REPOINTED, repointed
from kustos.diff.repository.unit import Unit
from kustos.kube.errors import ApiError, KubeError
from kustos.localcluster.plane import ControlPlane


class State(NamedTuple):
    """A repository's files at one revision, and their render."""

    root: Path
    units: list[Unit]


def check(head: State, base: State | None, supplies: Sequence[Json]) -> Report:
    """Rehearses the head, after the base if there is one, and returns the report.

    Raises LocalClusterError or KubeError where the local API server fails.
    """
    before = _Side(base or State(head.root, []), supplies, [])
    now = _Side(head, supplies, before.units)
    deleted = record_removals(before.recorder, before.items, before.units, now.units) if base else []
    removals = list(before.recorder.report.effects)
    # A refusal of an update may quote the old object, and with it the base's secrets.
    maskers = {(item.cluster, item.ref): item.masker for item in before.items}
    for item in now.items:
        item.masker |= maskers.get((item.cluster, item.ref), item.masker)
    for cluster in sorted({item.cluster for item in now.items}):
        present = {provided_by(obj) for obj in (*supplies, *(item.body for item in before.items_in(cluster)))}
        # With no base, the cluster may have got them some other way.
        outcome = Outcome.FINDING if base else Outcome.WARNING
        for item, verdict in deadlocks(now.units, now.items_in(cluster), present, outcome):
            now.recorder.about_item(item, verdict)
        with control_plane() as plane:
            gone = [item.ref for item in deleted if item.cluster == cluster]
            asyncio.run(_check_cluster(plane, cluster, now, before, gone))
    for side in (now, before):
        record_renders(side.recorder, side.units)
    for unit, ref in repointed(before.units, now.units):
        now.recorder.about_object(unit, ref, Verdict(Outcome.UNCHECKED, "not-expanded", REPOINTED, ("spec", "ref")))
    now.recorder.report.effects += removals
    return now.recorder.report.against(before.recorder.report)


class _Side:
    """The base or the branch, while it is checked."""

    def __init__(self, state: State, supplies: Sequence[Json], base: list[Unit]) -> None:
        self.recorder = Recorder(state.root)
        self.units = state.units
        self.items = items_of(state.units)
        self.supplies = supplies
        self._absences = Absences(state.units, base)
        own_crd = KUSTOMIZATION_KIND not in map(provided_by, supplies)
        self._known_faults = record_graph(self.recorder, state.units, base, own_crd=own_crd)

    def items_in(self, cluster: str) -> list[Item]:
        return [item for item in self.items if item.cluster == cluster]

    async def rehearse(self, sandbox: Sandbox, cluster: str, *, keep: bool) -> None:
        items = self.items_in(cluster)
        around = Surroundings(self._absences, items, self.supplies)
        for item, verdicts in (await Rehearsal(sandbox, around, keep=keep).run(items)).items():
            self._record(item, verdicts)
        for item, verdict in around.missing_namespaces(items, sandbox.cluster.discovery):
            self.recorder.about_item(item, verdict)
        unknown: dict[Account, Item] = {item.account: item for item in items if not around.knows_rights(item.account)}
        for (namespace, name), item in unknown.items():
            text = f"the repository does not show the rights of the ServiceAccount {namespace}/{name}"
            verdict = Verdict(Outcome.UNCHECKED, "rights", text, ("spec", "serviceAccountName"))
            self.recorder.about_unit(item.unit, verdict)

    def _record(self, item: Item, verdicts: list[Verdict]) -> None:
        """Records an object's verdicts. An object counts once: as checked, or as unchecked for one reason."""
        unchecked = [each for each in verdicts if each.outcome is Outcome.UNCHECKED]
        self.recorder.report.checked += not unchecked
        for verdict in dict.fromkeys(verdicts):
            is_known = verdict.outcome is Outcome.FINDING and (item.ref, verdict.trail) in self._known_faults
            if not is_known and verdict not in unchecked[1:]:
                self.recorder.about_item(item, verdict)


async def _check_cluster(plane: ControlPlane, cluster: str, now: _Side, before: _Side, gone: list[ObjectRef]) -> None:
    async with open_sandbox(plane) as sandbox:
        await _supply(sandbox, now.supplies, before.items_in(cluster) + now.items_in(cluster))
        await before.rehearse(sandbox, cluster, keep=True)
        # A right or a policy that the branch takes away must no longer count.
        revoked = [ref for ref in gone if is_groundwork(ref) and ref.group_kind not in (CRD_KIND, NAMESPACE_KIND)]
        for ref in revoked:
            await sandbox.remove(ref)
        await sandbox.settle({ref.group_kind for ref in revoked})
        await now.rehearse(sandbox, cluster, keep=False)


async def _supply(sandbox: Sandbox, supplies: Sequence[Json], items: Sequence[Item]) -> None:
    """Stores the Namespaces and CRDs that objects need, and that the repository does not bring itself."""
    needed: set[object] = {each for item in items for each in (item.ref.namespace, item.ref.group_kind)}
    needed -= {provided_by(item.body) for item in items}
    chosen = {provided_by(each): each for each in (kustomization_crd(), *supplies)}
    for obj in (obj for provided, obj in chosen.items() if provided in needed):
        try:
            await sandbox.store(obj)
        except ApiError as error:
            raise KubeError(f"--crds: {ObjectRef.of(obj)} is refused: {error}") from None
    await sandbox.settle({CRD_KIND})
