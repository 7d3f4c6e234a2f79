"""Edits Kustomizations, requests their reconciliations, and waits for the results."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from kustos.api import names
from kustos.api.backoff import backoff
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import Reason
from kustos.diagnose.access import Access
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.reader import Reader, as_kustomization
from kustos.diagnose.releases import pinned_condition
from kustos.diagnose.summary import Phase, Summary, in_plan_mode, short_revision, summarize
from kustos.diagnose.why import chain_from
from kustos.health.view import View
from kustos.kube.resource import KUSTOMIZATIONS, Resource

# The controller undoes the edits of managers whose names begin with "kubectl".
FIELD_MANAGER = "kustos-cli"
CONCURRENT_REQUESTS = 8
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0


class ActionFailed(Exception):
    """An action was refused, or the reconciliation that it asked for ended badly."""


class Runner:
    """Edits Kustomizations as the user, and waits for their reconciliations up to one shared deadline."""

    def __init__(self, access: Access, timeout: float | None = None) -> None:
        """Sets the deadline for all its waits. With no timeout, it does not wait."""
        self.access = access
        self._timeout = timeout
        self._deadline = asyncio.get_running_loop().time() + (timeout or 0)
        self._slots = asyncio.Semaphore(CONCURRENT_REQUESTS)
        self._report: Callable[[str], None] = lambda _: None
        self._fetches: dict[tuple[str, Key], asyncio.Future[None]] = {}

    def describe(self, phase: Phase, message: str) -> str:
        """Words a good result."""
        return f"is {phase}: {message}"

    async def edit(self, ks: Kustomization, spec: Json, annotations: Mapping[str, str | None] | None = None) -> None:
        # With the UID, the server refuses to edit a recreated Kustomization of the same name.
        metadata = {"uid": ks.metadata.uid, **({"annotations": annotations} if annotations else {})}
        await self._patch(KUSTOMIZATIONS, ks.key, {"metadata": metadata, **({"spec": spec} if spec else {})})

    async def run(
        self,
        ks: Kustomization,
        spec: Json,
        annotations: Mapping[str, str | None] | None = None,
        *,
        wait: bool = True,
        must_apply: bool = False,
    ) -> str:
        """Makes the edit, requests a reconciliation, and describes its result. Raises ActionFailed for a bad one.

        With `must_apply`, one that a window or a pin has kept from the source's revision is a bad one too.
        """
        token = _now()
        await self.edit(ks, spec, {names.REQUESTED_AT: token, **(annotations or {})})
        if self._timeout is None or not wait:
            return "has been asked to reconcile"
        polls = 0
        while True:
            obj = await self._read(KUSTOMIZATIONS, ks.key)
            if obj is None or obj["metadata"]["uid"] != ks.metadata.uid:
                if ks.metadata.deletion_timestamp:
                    return "deleted"
                raise ActionFailed("it was deleted meanwhile")
            latest = as_kustomization(obj)
            summary = summarize(latest)
            if result := await self._result(latest, summary, _handled(obj, token), ks.metadata.deletion_timestamp):
                if must_apply:
                    _require_applied(latest, summary)
                return result
            self._report(f"{ks.key}: {short_revision(summary.message)}")
            hint = f"{summary.phase}: {summary.message}; see {kustos_command('why', ks.key)}"
            polls = await self._pause(polls, f"no result of the reconciliation, and it is {hint}")

    async def _result(self, ks: Kustomization, summary: Summary, handled: bool, deleting: str | None) -> str | None:
        if summary.phase is Phase.SUSPENDED and not in_plan_mode(ks):
            raise ActionFailed(f"it is suspended; see {kustos_command('resume', ks.key)}")
        if deleting or not handled or summary.phase in (Phase.PROGRESSING, Phase.DELETING):
            return None
        message = short_revision(summary.message)
        only_waits_for_window = summary.reason == Reason.OUTSIDE_WINDOW and ks.is_ready
        if summary.phase is Phase.READY or summary.reason == Reason.PLAN_SUCCEEDED or only_waits_for_window:
            return self.describe(summary.phase, message)
        if summary.reason == Reason.DEPENDENCY_NOT_READY:
            async with self._slots:
                chain = await chain_from(Reader(self.access), ks)
            if all(finding.passing for finding in chain if finding.advice):
                return None
        raise ActionFailed(f"{summary.reason}: {message}; see {kustos_command('why', ks.key)}")

    async def fetch_source(self, ks: Kustomization) -> None:
        """Asks for the source to be fetched, and waits for that. A source that is shared is fetched once."""
        if ks.source_key not in self._fetches:
            self._fetches[ks.source_key] = asyncio.ensure_future(self._fetch(*ks.source_key))
        await self._fetches[ks.source_key]

    async def _fetch(self, kind: str, key: Key) -> None:
        if kind == "ExternalArtifact":  # What produces it takes no requests through it.
            return
        resource = await self.access.local.discovery.find(names.SOURCE_GROUP, kind)
        token, polls = _now(), 0
        source: Json | None = await self._patch(
            resource, key, {"metadata": {"annotations": {names.REQUESTED_AT: token}}}
        )
        while self._timeout is not None:
            view = View(source or {})
            if source is None or view.get("spec.suspend"):
                raise ActionFailed(f"its source {kind}/{key} is {'suspended' if source else 'gone'}")
            if _handled(source, token) and not view.condition(names.READY, "Unknown"):
                if failure := view.condition(names.READY, "False"):
                    raise ActionFailed(f"its source {kind}/{key} failed: {failure.message}")
                return
            self._report(f"Fetching {kind}/{key}")
            polls = await self._pause(polls, f"its source {kind}/{key} has not been fetched")
            source = await self._read(resource, key)

    async def _pause(self, polls: int, complaint: str) -> int:
        """Waits before the next poll, and returns the new count of polls."""
        if asyncio.get_running_loop().time() > self._deadline:
            raise ActionFailed(f"timed out after {self._timeout:g}s: {complaint}")
        await asyncio.sleep(backoff(polls, FIRST_PAUSE, LONGEST_PAUSE))
        return polls + 1

    async def _read(self, resource: Resource, key: Key) -> Json | None:
        async with self._slots:
            return await self.access.local.client.find(resource, key)

    async def _patch(self, resource: Resource, key: Key, patch: Json) -> Json:
        async with self._slots:
            return await self.access.local.client.patch(resource, key, patch, manager=FIELD_MANAGER)


def _require_applied(ks: Kustomization, summary: Summary) -> None:
    if summary.reason == Reason.OUTSIDE_WINDOW:
        raise ActionFailed(f"{summary.reason}: {short_revision(summary.message)}; --ignore-window lets it through")
    if not ks.spec.suspend and (pinned := pinned_condition(ks)):
        raise ActionFailed(f"the source was not applied. {short_revision(pinned.message)}")


def _now() -> str:
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def _handled(obj: Json, token: str) -> bool:
    """Whether the controller has handled our request, or a later one of someone else's."""
    latest = (obj["metadata"].get("annotations") or {}).get(names.REQUESTED_AT, token)
    return View(obj).text("status.lastHandledReconcileAt") in (token, latest)
