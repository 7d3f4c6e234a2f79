"""What the Kustomizations of one source want, at one artifact."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kustos.api.meta import Key
from kustos.api.refs import ObjectRef
from kustos.api.sources import Source
from kustos.cache.kustomizations import cluster_of
from kustos.prune.outlook import Unrenderable, Want


@dataclass(frozen=True)
class Finding:
    """What one existing Kustomization adds to an index, the children that it is about to create or edit included."""

    wants: Sequence[Want] = ()
    unrenderable: Sequence[Unrenderable] = ()
    # Whether `wants` has all its own objects. If not, its inventory is the best that is known.
    rendered: bool = False
    # The API server or the download failed, which says nothing about the files.
    api_failed: bool = False
    download_failed: bool = False


class ClaimIndex:
    """The look-ahead alone writes it."""

    def __init__(self, source: Source, now: float) -> None:
        assert source.status.artifact
        self.source_uid = source.metadata.uid
        self.artifact = source.status.artifact
        self.started_at = now
        # When the first examination began in which the download or the API server failed.
        self.failing_since = float("inf")
        # While this holds, no examination tries the download again.
        self.download_failed = False
        self.finished_at = float("inf")
        # Those still to be examined, each with whether it must be rendered even if its inventory is up to date.
        self.todo: dict[Key, bool] = {}
        # Whether it is meant to cover every user of the source, and not just some that were asked about.
        self.covers_all = False
        self.task: asyncio.Task[None] | None = None
        self.findings: dict[Key, Finding] = {}
        # Those whose render has been tried, whatever came of it.
        self.rendering_tried: set[Key] = set()
        # The findings with a failure of any kind.
        self.troubled: dict[Key, Finding] = {}
        # By cluster, kind and name, and then by the owner of the finding.
        self._wants: dict[tuple[str, str, str], dict[Key, list[Want]]] = {}

    @property
    def complete(self) -> bool:
        return not self.todo and (self.task is None or self.task.done())

    def wants(self, cluster: str, ref: ObjectRef) -> Iterator[Want]:
        """Yields the claims on objects of this kind and name, in any namespace and API group."""
        for wants in self._wants.get((cluster, ref.kind, ref.name), {}).values():
            yield from wants

    def add(self, key: Key, finding: Finding) -> None:
        self.drop(key)
        self.findings[key] = finding
        if finding.unrenderable or finding.api_failed or finding.download_failed:
            self.troubled[key] = finding
        for want in finding.wants:
            self._wants.setdefault(_place(want), {}).setdefault(key, []).append(want)

    def drop(self, key: Key) -> None:
        self.troubled.pop(key, None)
        for want in self.findings.pop(key, Finding()).wants:
            self._wants[_place(want)].pop(key, None)


def _place(want: Want) -> tuple[str, str, str]:
    return cluster_of(want.claimant), want.ref.kind, want.ref.name
