"""The trouble that a Kustomization's own status does not show: a failing source, unhealthy workloads and cycles.

`Fleet` only decides. The status page feeds it from watches, and `snapshot.py` from one look at the cluster, so that
both show the same badges.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import SOURCE_GROUP, Reason
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.diagnose.graph import needs_of
from kustos.diagnose.objects import SLOW_KINDS
from kustos.diagnose.reader import as_kustomization
from kustos.diagnose.sources import summarize_source
from kustos.diagnose.summary import Phase, badges, summarize
from kustos.health import HealthRules, State

_SOURCE_BADGES: dict[str, str] = {
    Phase.FAILED: "source-failed",
    State.NOT_FOUND: "source-missing",
    Phase.SUSPENDED: "source-suspended",
}
# In the other phases, the message already says what the objects are doing.
_SETTLED = (Phase.READY, Phase.WAITING, Phase.SUSPENDED)
_SLOW_SUFFIXES = tuple(f"_{group}_{kind}" for group, kind in SLOW_KINDS)
_KSTATUS = HealthRules()
# The group of the workloads that are meant to stay. A Job may be cleaned up once it is done.
APPS_GROUP = "apps"


class Member(msgspec.Struct, frozen=True, gc=False):
    """What is kept of one Kustomization."""

    own_badges: tuple[str, ...]
    source: ObjectRef
    workloads: tuple[ObjectRef, ...]
    # Its dependencies as `needs_of` spells them, while it is waiting for any.
    waits_for: tuple[str, ...]

    @classmethod
    def of(cls, ks: Kustomization) -> "Member":
        summary, (kind, key) = summarize(ks), ks.source_key
        workloads = tuple(_workloads(ks)) if summary.phase in _SETTLED else ()
        waits_for = needs_of(ks) if summary.reason == Reason.DEPENDENCY_NOT_READY else ()
        return cls(badges(ks), ObjectRef(*key, SOURCE_GROUP, kind), workloads, waits_for)

    @property
    def watched(self) -> tuple[ObjectRef, ...]:
        return self.source, *self.workloads


def _workloads(ks: Kustomization) -> Iterator[ObjectRef]:
    """Yields the objects that kstatus can judge here: not those of a remote cluster, nor those with a CEL rule."""
    if ks.spec.kube_config:
        return
    custom = {(check.api_version.rpartition("/")[0], check.kind) for check in ks.spec.health_check_exprs}
    for entry in ks.status.entries:
        if entry.id.endswith(_SLOW_SUFFIXES):
            with contextlib.suppress(ValueError):  # The details report it.
                ref = ObjectRef.parse(entry.id)
                if ref != ks.ref and custom.isdisjoint({ref.group_kind, (ref.group, "")}):
                    yield ref


def state_of(obj: Json) -> str:
    """Returns the state of a source, a Kustomization or a workload."""
    ref = ObjectRef.of(obj)
    if ref.group == SOURCE_GROUP:
        return summarize_source(obj).phase
    if ref.group_kind == KUSTOMIZATION_KIND:
        return summarize(as_kustomization(obj)).phase
    return _KSTATUS.assess(obj).state


class Fleet:
    def __init__(self) -> None:
        self.members: dict[Key, Member] = {}
        # The Kustomizations whose badges depend on each object.
        self.users: defaultdict[ObjectRef, set[Key]] = defaultdict(set)
        self._states: dict[ObjectRef, str] = {}
        self._waits: dict[str, tuple[str, ...]] = {}
        self._cyclic: set[str] = set()
        self._waits_changed = False

    def put(self, key: Key, member: Member | None) -> None:
        """Adds or replaces a Kustomization, or with None, removes it."""
        old = self.members.pop(key, None)
        for ref in old.watched if old else ():
            self.users[ref].discard(key)
            if not self.users[ref]:
                del self.users[ref]
        if member:
            self.members[key] = member
            for ref in member.watched:
                self.users[ref].add(key)
        waits_for = member.waits_for if member else ()
        self._waits_changed |= self._waits.pop(str(key), ()) != waits_for
        if waits_for:
            self._waits[str(key)] = waits_for

    def observe(self, ref: ObjectRef, state: str | None) -> set[Key]:
        """Notes an object's state, or with None, that it is not known. Returns whose badges may have changed."""
        old = self._states.pop(ref, None)
        if state:
            self._states[ref] = state
        return set() if old == state else set(self.users.get(ref, ()))

    def knows(self, ref: ObjectRef) -> bool:
        return ref in self._states

    def find_cycles(self) -> set[Key]:
        """Takes in the waits that have changed. Returns who has entered or left a cycle."""
        if not self._waits_changed:
            return set()
        before, self._cyclic, self._waits_changed = self._cyclic, on_cycles(self._waits), False
        return {Key(*name.split("/", 1)) for name in before ^ self._cyclic}

    def badges(self, key: Key) -> tuple[str, ...]:
        member = self.members[key]
        states = {self._states.get(ref) for ref in member.workloads}
        missing = any(self._states.get(ref) == State.NOT_FOUND for ref in member.workloads if ref.group == APPS_GROUP)
        found = (
            "cycle" if str(key) in self._cyclic else "",
            _SOURCE_BADGES.get(self._states.get(member.source, "")),
            "unhealthy" if missing or State.FAILED in states else "unready" if State.IN_PROGRESS in states else "",
        )
        return *member.own_badges, *filter(None, found)


def on_cycles(edges: Mapping[str, Sequence[str]]) -> set[str]:
    """Returns the nodes from which a path leads back to themselves. It is Kosaraju's algorithm, without recursion."""
    finished: list[str] = []
    seen: set[str] = set()
    for start in edges:
        stack = [(start, False)]
        while stack:
            node, leaving = stack.pop()
            if leaving:
                finished.append(node)
            elif node in edges and node not in seen:
                seen.add(node)
                stack += [(node, True), *((target, False) for target in edges[node])]
    incoming = defaultdict(list)
    for node, targets in edges.items():
        for target in targets:
            incoming[target].append(node)
    cyclic: set[str] = set()
    for start in reversed(finished):
        component, pending = [], [start]
        while pending:
            if (node := pending.pop()) in seen:
                seen.remove(node)
                component.append(node)
                pending += incoming[node]
        if len(component) > 1 or start in edges[start]:
            cyclic.update(component)
    return cyclic
