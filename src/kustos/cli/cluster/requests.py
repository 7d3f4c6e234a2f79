"""Edits Kustomizations, asks for their runs, and waits for the results."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime

import click

from kustos.api import names
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import Reason
from kustos.cli.cluster.session import Session, explain_error
from kustos.cli.output import Failure, coloured, echo, one_line, progress
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.reader import as_kustomization
from kustos.diagnose.summary import Phase, Summary, in_plan_mode, short_revision, summarize
from kustos.diagnose.why import chain_from
from kustos.health.view import View
from kustos.kube.errors import KubeError
from kustos.kube.resource import KUSTOMIZATIONS, Resource

# The controller undoes the edits of managers whose names begin with "kubectl".
FIELD_MANAGER = "kustos-cli"
CONCURRENT_REQUESTS = 8
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0


class Runs:
    """Acts on several Kustomizations at once. One that fails does not stop the others."""

    def __init__(self, session: Session, timeout: float | None = None) -> None:
        """With no timeout, it does not wait."""
        self._session = session
        self._timeout = timeout
        self._deadline = asyncio.get_running_loop().time() + (timeout or 0)
        self._slots = asyncio.Semaphore(CONCURRENT_REQUESTS)
        self._report: Callable[[str], None] = lambda _: None
        self._fetches: dict[tuple[str, Key], asyncio.Future[None]] = {}

    async def for_selected(self, selected: Sequence[str], act: Callable[[Kustomization], Awaitable[str]]) -> None:
        found = [as_kustomization(obj) for obj in await self._session.select(selected)]
        if not found:
            raise Failure(self._session.nothing_found)
        await self.for_each(found, act)

    async def for_each(self, found: Sequence[Kustomization], act: Callable[[Kustomization], Awaitable[str]]) -> None:
        """Prints the line that `act` returns for each. Exits with 1 if any failed."""

        async def attempt(ks: Kustomization) -> str | Failure:
            try:
                return f"{ks.key} {await act(ks)}"
            except Failure as failure:
                return Failure(f"{ks.key}: {failure.message}")
            except KubeError as error:
                return Failure(f"{ks.key}: {explain_error(error)}")

        with progress("Waiting for the controller" if self._timeout else "Updating") as self._report:
            results = await asyncio.gather(*map(attempt, found))
        for result in results:
            result.show() if isinstance(result, Failure) else echo(result)
        if any(isinstance(result, Failure) for result in results):
            raise click.exceptions.Exit(1)

    async def edit(self, ks: Kustomization, spec: Json, annotations: Mapping[str, str] | None = None) -> None:
        # With the UID, the server refuses to edit a namesake that has replaced it.
        metadata = {"uid": ks.metadata.uid, **({"annotations": annotations} if annotations else {})}
        await self._patch(KUSTOMIZATIONS, ks.key, {"metadata": metadata, **({"spec": spec} if spec else {})})

    async def run(self, ks: Kustomization, spec: Json, annotations: Mapping[str, str] | None = None) -> str:
        """Makes the edit, asks for a run, and describes its result. Raises Failure for a bad one."""
        token = _now()
        await self.edit(ks, spec, {names.REQUESTED_AT: token, **(annotations or {})})
        if self._timeout is None:
            return "has been asked to reconcile"
        pause = FIRST_PAUSE
        while True:
            obj = await self._read(KUSTOMIZATIONS, ks.key)
            if obj is None or obj["metadata"]["uid"] != ks.metadata.uid:
                if ks.metadata.deletion_timestamp:
                    return "deleted"
                raise Failure("it was deleted meanwhile")
            latest = as_kustomization(obj)
            summary = summarize(latest)
            if result := await self._result(latest, summary, _handled(obj, token), ks.metadata.deletion_timestamp):
                return result
            self._report(f"{ks.key}: {short_revision(summary.message)}")
            hint = f"{summary.phase}: {summary.message}; see {kustos_command('why', ks.key)}"
            pause = await self._pause(pause, f"no result of the run, and it is {hint}")

    async def _result(self, ks: Kustomization, summary: Summary, handled: bool, deleting: str | None) -> str | None:
        if summary.phase is Phase.SUSPENDED and not in_plan_mode(ks):
            raise Failure(f"it is suspended; see {kustos_command('resume', ks.key)}")
        if deleting or not handled or summary.phase in (Phase.PROGRESSING, Phase.DELETING):
            return None
        message = one_line(short_revision(summary.message))
        only_waits_for_window = summary.reason == Reason.OUTSIDE_WINDOW and ks.is_ready
        if summary.phase is Phase.READY or summary.reason == Reason.PLAN_SUCCEEDED or only_waits_for_window:
            return f"is {coloured(summary.phase)}: {message}"
        if summary.reason == Reason.DEPENDENCY_NOT_READY:
            async with self._slots:
                chain = await chain_from(self._session.reader(), ks)
            if all(finding.passing for finding in chain if finding.advice):
                return None
        raise Failure(f"{summary.reason}: {message}; see {kustos_command('why', ks.key)}")

    async def fetch_source(self, ks: Kustomization) -> None:
        """Once for each source, however many Kustomizations share it."""
        if ks.source_key not in self._fetches:
            self._fetches[ks.source_key] = asyncio.ensure_future(self._fetch(*ks.source_key))
        await self._fetches[ks.source_key]

    async def _fetch(self, kind: str, key: Key) -> None:
        if kind == "ExternalArtifact":  # What produces it takes no requests through it.
            return
        resource = await self._session.cluster.discovery.find(names.SOURCE_GROUP, kind)
        token, pause = _now(), FIRST_PAUSE
        source: Json | None = await self._patch(
            resource, key, {"metadata": {"annotations": {names.REQUESTED_AT: token}}}
        )
        while self._timeout is not None:
            view = View(source or {})
            if source is None or view.get("spec.suspend"):
                raise Failure(f"its source {kind}/{key} is {'suspended' if source else 'gone'}")
            if _handled(source, token) and not view.condition(names.READY, "Unknown"):
                if failure := view.condition(names.READY, "False"):
                    raise Failure(f"its source {kind}/{key} failed: {failure.message}")
                return
            self._report(f"Fetching {kind}/{key}")
            pause = await self._pause(pause, f"its source {kind}/{key} has not been fetched")
            source = await self._read(resource, key)

    async def _pause(self, pause: float, complaint: str) -> float:
        if asyncio.get_running_loop().time() > self._deadline:
            raise Failure(f"timed out after {self._timeout:g}s: {complaint}")
        await asyncio.sleep(pause)
        return min(pause * 1.3, LONGEST_PAUSE)

    async def _read(self, resource: Resource, key: Key) -> Json | None:
        async with self._slots:
            return await self._session.client.find(resource, key)

    async def _patch(self, resource: Resource, key: Key, patch: Json) -> Json:
        async with self._slots:
            return await self._session.client.patch(resource, key, patch, manager=FIELD_MANAGER)


def _now() -> str:
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def _handled(obj: Json, token: str) -> bool:
    """Someone else's later request stands for ours too."""
    latest = (obj["metadata"].get("annotations") or {}).get(names.REQUESTED_AT, token)
    return View(obj).text("status.lastHandledReconcileAt") in (token, latest)
