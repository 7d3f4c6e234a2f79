"""A Kustomization's changes: the list, and what each of them changed."""

import asyncio
import contextlib
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from kustos.actions.runs import ActionFailed
from kustos.api.change_log import Counts, Entry, change_log
from kustos.api.errors import InvalidAnnotation, ReconcileError
from kustos.api.extensions import extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.names import EVENT_REVISION, Reason
from kustos.artifacts.kept import KeptRevision, read_kept
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.summary import short_revision
from kustos.diff.changes import Change
from kustos.diff.renders import compare_renders
from kustos.kube.client import BaseClient
from kustos.kube.errors import KubeError, has_code
from kustos.kube.resource import EVENTS
from kustos.kustomize.remote import RemoteLoader
from kustos.render import Rendered, RenderInputs
from kustos.render.pipeline import Offline, render
from kustos.tree.pack import PackedTree

SHORTEST_PREFIX = 4

_TURN_IT_ON = "the annotation kustos/keep-revisions, or the controller's --keep-revisions, says how many are"


class Row(msgspec.Struct, frozen=True, rename="camel"):
    time: str
    revision: str
    result: str
    # `source`, `pin` or `rollback`.
    via: str
    # None where that is no longer known.
    created: int | None
    changed: int | None
    deleted: int | None
    # Whether it introduced what is in the cluster now.
    running: bool
    healthy: bool
    # The id of its kept files. Empty if they are not kept.
    kept: str
    digest: str


@dataclass(frozen=True)
class Builder:
    """What a build of kept files may use on the machine that shows it. By default it runs and fetches nothing."""

    remote: RemoteLoader | None = None
    plugins: Mapping[str, str] = field(default_factory=dict)
    helm: bool = False


async def history(client: BaseClient, ks: Kustomization) -> list[Row]:
    """Returns a row for each change, the newest first. Counts that status lacks are taken from Events."""
    log = change_log(ks)
    revisions, present = Counter(each.revision for each in log.entries), log.present
    from_events = await _counts_in_events(client, ks) if any(each.counts is None for each in log.entries) else {}
    rows = []
    for entry in log.entries:
        counts = entry.counts or (from_events.get(entry.revision) if revisions[entry.revision] == 1 else None)
        created, changed, deleted = msgspec.structs.astuple(counts) if counts else (None, None, None)
        rows.append(
            Row(
                entry.time,
                entry.revision,
                entry.result,
                entry.via,
                created,
                changed,
                deleted,
                entry is present,
                entry.healthy,
                entry.kept,
                entry.digest,
            )
        )
    return rows


def find_change(ks: Kustomization, name: str) -> Entry:
    """Returns the change that a revision introduced. `name` may also be its tag, or the start of its hash or id."""
    log = change_log(ks)
    found = [each for each in log.entries if name in (each.revision, each.kept)]
    found = found or [each for each in log.entries if _is_called(each, name)]
    if not name or not found:
        raise ActionFailed(f"no change was introduced by {name!r}; {kustos_command('history', ks.key)} lists them")
    if len(revisions := dict.fromkeys(short_revision(each.revision) for each in found)) > 1:
        raise ActionFailed(f"{name!r} could mean any of {', '.join(revisions)}")
    kept = next((each.kept for each in found if each.kept), "")
    return (log.origin_of(kept) if kept else None) or found[0]


def require_kept(entry: Entry) -> str:
    if not entry.kept:
        raise ActionFailed(f"the files of revision {short_revision(entry.revision)} are not kept; {_TURN_IT_ON}")
    return entry.kept


async def diff_of(client: BaseClient, ks: Kustomization, entry: Entry, builder: Builder) -> list[Change]:
    """Returns what a change did to the one that was applied before it, with secrets hidden."""
    entries = change_log(ks).entries
    before = next((each for each in entries[entries.index(entry) + 1 :] if each.applied), None)
    require_kept(entry)
    if before and not before.kept:
        earlier = short_revision(before.revision)
        raise ActionFailed(f"there is nothing to compare it with: the files of revision {earlier} are not kept")
    return await diff_between(client, ks, [before] if before else [], entry, builder, rolling_back=False)


async def diff_between(
    client: BaseClient, ks: Kustomization, old: Sequence[Entry], new: Entry, builder: Builder, *, rolling_back: bool
) -> list[Change]:
    """Compares the builds of kept revisions. Of the `old` ones, the first that has an object counts.

    Nothing is decrypted, and no variable is read from the cluster, so this needs no key and can show no secret.
    """
    after, *before = [await _build(client, ks, each, builder) for each in (new, *old)]
    return compare_renders(ks, before, after, rolling_back=rolling_back)


async def _build(client: BaseClient, ks: Kustomization, entry: Entry, builder: Builder) -> Rendered:
    namespace = change_log(ks).namespace
    try:
        kept = await read_kept(client, namespace, ks, require_kept(entry))
        return await asyncio.to_thread(_render, ks, kept, builder)
    except KubeError as error:
        if has_code(error, 403):
            raise ActionFailed(f"kept revisions are Secrets in namespace {namespace}, which you may not read") from None
        raise
    except ReconcileError as error:
        raise ActionFailed(f"revision {short_revision(entry.revision)}: {error}") from None


def _render(ks: Kustomization, kept: KeptRevision, builder: Builder) -> Rendered:
    typed = False
    with contextlib.suppress(InvalidAnnotation):
        typed = extensions_of(ks).substitute
    inputs = RenderInputs(
        ks.key.name,
        ks.key.namespace,
        kept.spec_for(ks),
        strict=False,
        remote_bases=builder.remote is not None,
        typed_substitution=typed,
        plugins=dict(builder.plugins),
        helm=builder.helm,
    )
    in_cluster = ks.spec.post_build is not None and bool(ks.spec.post_build.substitute_from)
    offline = Offline((lambda _name, _has_default: True) if in_cluster else None)
    with (
        tempfile.TemporaryDirectory(prefix="kustos-kept-") as folder,
        PackedTree(kept.unpack_in(Path(folder)).root) as tree,
    ):
        return render(tree, inputs, remote=builder.remote, offline=offline)


def _is_called(entry: Entry, name: str) -> bool:
    pointer, _, digest = entry.revision.rpartition("@")
    spellings = (entry.revision, digest, digest.rpartition(":")[2], entry.kept)
    return name == pointer or (len(name) >= SHORTEST_PREFIX and any(each.startswith(name) for each in spellings))


async def _counts_in_events(client: BaseClient, ks: Kustomization) -> dict[str, Counts]:
    """Counts the objects that each revision's Events name, for as long as the cluster keeps those."""
    objects: defaultdict[str, dict[str, str]] = defaultdict(dict)
    with contextlib.suppress(KubeError):
        fields = f"involvedObject.uid={ks.metadata.uid},reason={Reason.PROGRESSING}"
        for event in await client.list_all(EVENTS, ks.key.namespace, field_selector=fields):
            revision = (event["metadata"].get("annotations") or {}).get(EVENT_REVISION, "")
            for name, action in re.findall(r"(?m)^(\S+) (created|configured|deleted)$", event.get("message", "")):
                objects[revision].setdefault(name, action)
    counts = {revision: Counter(actions.values()) for revision, actions in objects.items()}
    return {revision: Counts(each["created"], each["configured"], each["deleted"]) for revision, each in counts.items()}
