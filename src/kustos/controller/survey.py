"""What the Kustomizations of one source want, at one artifact."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.refs import ObjectRef
from kustos.api.sources import Artifact


class Failure(NamedTuple):
    """The error is for the Kustomization itself to report: it may be another tenant's."""

    ks: Kustomization
    # As opposed to variables or keys that the cluster lacks.
    in_files: bool


@dataclass
class Finding:
    """What one existing Kustomization adds to a survey, its future children included."""

    # Cluster, object and the Kustomization that wants it.
    wants: list[tuple[str, ObjectRef, Key]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # The API server or the download failed us, which says nothing about the files.
    inconclusive: bool = False


class Survey:
    def __init__(self, source_uid: str, artifact: Artifact, keys: list[Key]) -> None:
        self.source_uid = source_uid
        self.artifact = artifact
        self.todo = dict.fromkeys(keys)
        # To be examined again by the next who asks.
        self.inconclusive: set[Key] = set()
        self.task: asyncio.Task[None] | None = None
        self.finished_at = float("inf")
        self._findings: dict[Key, Finding] = {}
        self._failing: dict[Key, Finding] = {}
        # By cluster and object less its namespace, then by namespace, then by the finding's owner.
        self._wanted: dict[tuple[str, ObjectRef], dict[str, dict[Key, Key]]] = {}

    @property
    def complete(self) -> bool:
        return not self.todo and (self.task is None or self.task.done())

    def wanted_by(self, cluster: str, ref: ObjectRef) -> Iterator[Key]:
        # A render may put a namespace on a cluster-scoped object, or leave one to be filled in.
        by_namespace = self._wanted.get((cluster, ref._replace(namespace="")), {})
        for namespace in (ref.namespace, "") if ref.namespace else by_namespace:
            yield from by_namespace.get(namespace, {}).values()

    def failures(self) -> Iterator[Failure]:
        for finding in self._failing.values():
            yield from finding.failures

    def add(self, key: Key, finding: Finding) -> None:
        self.drop(key)
        if finding.inconclusive:
            self.inconclusive.add(key)
        if finding.wants:
            self._findings[key] = finding
        if finding.failures:
            self._failing[key] = finding
        for cluster, ref, claimant in finding.wants:
            by_namespace = self._wanted.setdefault((cluster, ref._replace(namespace="")), {})
            by_namespace.setdefault(ref.namespace, {})[key] = claimant

    def drop(self, key: Key) -> None:
        self._failing.pop(key, None)
        self.inconclusive.discard(key)
        for cluster, ref, _ in self._findings.pop(key, Finding()).wants:
            self._wanted[cluster, ref._replace(namespace="")][ref.namespace].pop(key, None)
