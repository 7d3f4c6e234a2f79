"""Applies a render stage by stage: dry-run all of a stage, record it in the inventory, and only then change it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace
from prometheus_client import Counter

from kustos.api.duration import format_duration
from kustos.api.errors import ApplyFailed, ReconcileError
from kustos.api.extensions import extensions_of
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.api.tracing import traced
from kustos.apply.batch import for_each
from kustos.apply.change import Action, ApplyOptions, Change, scoped
from kustos.apply.dry_run import DryRun, Invalid, all_invalid, dry_run
from kustos.apply.execute import delete_for_recreation, execute, migrate_api_version, needs_migration
from kustos.apply.fingerprint import fingerprint
from kustos.apply.order import Stage, by_kind, sort_key, stages_of
from kustos.apply.server import is_server_ready
from kustos.apply.slow_time import LONGEST_REFUSALS, SlowTime
from kustos.apply.writer import Writer
from kustos.cache.kustomizations import LOCAL, KustomizationCache
from kustos.controller.cache.verified import Verified
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest
from kustos.controller.phases.resume import Resumption
from kustos.controller.settings import Settings
from kustos.controller.waiting.health_waiter import Waiters
from kustos.health import HealthRules, State
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError, NoSuchKind, has_code, is_missing
from kustos.kube.resource import KUSTOMIZATIONS

STAGE_TIMEOUT = 60.0
DISCOVERY_LAG = 5.0

# Adds entries to the inventory and saves it. This is the only source of a Writer.
WriteAhead = Callable[[TenantClient, Mapping[str, str]], Awaitable[Writer]]

_CHECKS = Counter("kustos_dry_runs_total", "Objects checked, by whether the dry-run could be skipped.", ["result"])
_SKIPPED, _SENT = _CHECKS.labels("skipped"), _CHECKS.labels("sent")


class ApplyPhase:
    def __init__(self, kustomizations: KustomizationCache, waiters: Waiters, settings: Settings) -> None:
        self._kustomizations = kustomizations
        self._waiters = waiters
        self._settings = settings
        self.resumption = Resumption(settings, waiters.clock)

    @traced("apply")
    async def run(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        desired: DesiredState,
        rules: HealthRules,
        write_ahead: WriteAhead | None,
    ) -> ChangeSet:
        """Applies the objects. Without `write_ahead` it cannot write, and only finds out what would change."""
        verified = request.state.verified
        options = self._settings.apply_options(request.kustomization, desired.masker)
        options = replace(options, rolling_back=bool(desired.revision.kept))
        applier = _Applier(request, cluster, rules, write_ahead, self._kustomizations, self._waiters, options)
        try:
            await self.resumption.prepare(request, cluster, desired)
        except KubeError as error:
            changes = ChangeSet(error=error)
        else:
            with cluster.pace.shared():
                changes = await applier.apply(desired.objects)
        if changes.error:
            verified.invalidate()
        elif changes.complete:
            verified.retain({each.ref for each in changes.entries})
        return changes


class _Applier:
    """One apply, while it is under way."""

    def __init__(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        rules: HealthRules,
        write_ahead: WriteAhead | None,
        kustomizations: KustomizationCache,
        waiters: Waiters,
        options: ApplyOptions,
    ) -> None:
        self._request = request
        self._cluster = cluster
        self._client = cluster.client
        self._write_ahead = write_ahead
        self._kustomizations = kustomizations
        self._waiters = waiters
        self._waiter = waiters.for_health(request, cluster, rules)
        self._options = options
        self._now = waiters.clock.monotonic
        self._slow = SlowTime()
        self._entries: list[Change] = []
        self._applied: list[Change] = []
        self._new_kinds_until = 0.0
        # Each miss waits for a discovery of its own, so one is made to serve all objects of the kind.
        self._missing_kinds: dict[tuple[str, str, str], NoSuchKind] = {}
        # A refusal that may start a rollback counts only from a server that is known to be ready.
        self._trusts_server = not extensions_of(request.kustomization).rollback

    async def apply(self, objects: Sequence[DesiredObject]) -> ChangeSet:
        complete, failure = False, None
        try:
            for stage in stages_of(objects, self._options.custom_stage_kinds):
                if not await self._apply_stage(stage):
                    break
            else:
                complete = True
        except (ReconcileError, KubeError) as error:
            failure = error
        applied = sorted(self._applied, key=lambda each: sort_key(each.ref))
        return ChangeSet(self._entries, applied, self._waiter.observations, complete, failure)

    async def _apply_stage(self, stage: Stage) -> bool:
        """Returns False if later stages need an object that is being deleted."""
        changes = await self._validate(stage.objects)
        self._entries += changes
        if self._write_ahead is None:
            return True
        if mutations := [each for each in changes if each.action.mutates]:
            entries = {each.ref.id: each.desired.version for each in mutations if self._must_track_first(each)}
            await self._execute(await self._write_ahead(self._client, entries), mutations)
        if stage.awaited and any(each.terminating for each in changes):
            return False
        if stage.awaited:
            await self._await_readiness(changes)
        return True

    def _concurrency(self) -> int:
        usual = self._options.concurrency
        return self._cluster.pace.share(usual) if self._options.adaptive else usual

    def _must_track_first(self, change: Change) -> bool:
        """Whether the object could end up in no inventory at all, should this apply fail.

        An object that existed before and was nobody's is tracked only once the whole apply has succeeded. Otherwise
        the revert of a commit that never worked would delete what someone had made by hand.
        """
        return change.creates or bool(self._kustomizations.claimants_of(self._cluster.name, change.ref.id))

    async def _validate(self, objects: list[DesiredObject]) -> list[Change]:
        changes, unverified = [], []
        for desired in objects:
            if change := self._still_verified(desired):
                changes.append(change)
            else:
                unverified.append(desired)
        _SKIPPED.inc(len(changes))
        if not unverified:
            return changes
        _SENT.inc(len(unverified))
        migrated = await self._migrate(unverified)
        failures, refusals = list[Invalid](), SlowTime()

        async def validate_one(desired: DesiredObject) -> None:
            if refusals.seconds >= LONGEST_REFUSALS:
                return
            started = self._now()
            try:
                change, live, _ = await self._dry_run(desired)
            except Invalid as failure:
                if self._write_ahead is None and (
                    isinstance(failure.refusal, NoSuchKind) or is_missing(failure.refusal)
                ):
                    # It went with its CRD or Namespace, which a mere look has not put back.
                    changes.append(Change(desired, self._scoped(desired), Action.CREATED))
                else:
                    failures.append(failure)
                    refusals.add(started, self._now())
                return
            if desired.ref in migrated and change.action is Action.UNCHANGED:
                change = replace(change, action=Action.CONFIGURED)
            changes.append(change)
            if live and not change.action.mutates:
                await self._confirm(change, live)
            self._require_time_left(change, started)

        await for_each(unverified, validate_one, self._concurrency)
        if failures:
            raise all_invalid(failures, unchecked=len(objects) - len(changes) - len(failures))
        return sorted(changes, key=lambda each: sort_key(each.ref))

    def _still_verified(self, desired: DesiredObject) -> Change | None:
        ref, applied = self._scoped(desired), self._cluster.applied
        verified = self._request.state.verified.get(ref)
        observed = applied.observed(ref) if verified and verified.digest == desired.digest else None
        if verified and observed and observed.fingerprint == verified.fingerprint:
            return Change(desired, ref, Action.SKIPPED if verified.skipped else Action.UNCHANGED)
        return None

    def _scoped(self, desired: DesiredObject) -> ObjectRef:
        return scoped(desired.ref, self._client.discovery.known(*desired.ref.group_kind))

    async def _migrate(self, objects: list[DesiredObject]) -> set[ObjectRef]:
        """Moves managed fields to the desired API version, under the gate MigrateAPIVersion. Returns where it did."""
        if not self._options.migrate_api_version or self._write_ahead is None:
            return set()
        outdated = []

        async def check(desired: DesiredObject) -> None:
            if await needs_migration(self._client, desired):
                outdated.append(desired)

        await for_each(objects, check, self._options.concurrency)
        if outdated:
            writer = await self._write_ahead(self._client, {})
            await for_each(outdated, lambda each: migrate_api_version(writer, each), self._options.concurrency)
        return {each.ref for each in outdated}

    async def _dry_run(self, desired: DesiredObject) -> DryRun:
        kind = (*desired.ref.group_kind, desired.version)
        if (missing := self._missing_kinds.get(kind)) and not desired.marks & Mark.IGNORE:
            raise Invalid(f"{desired.ref} dry-run failed: {missing}", missing)
        while True:
            is_trusted = self._trusts_server
            try:
                return await dry_run(self._client, desired, self._options)
            except Invalid as failure:
                if not is_trusted and (isinstance(failure.refusal, NoSuchKind) or has_code(failure.refusal, 403, 404)):
                    if not await is_server_ready(self._client):
                        raise ApplyFailed(f"{failure}; the API server is not ready", transient=True) from failure
                    self._trusts_server = True
                    continue
                if not isinstance(failure.refusal, NoSuchKind):
                    raise
                # Discovery can trail a CRD that has just been established. Each attempt waits for a new one.
                if self._now() > self._new_kinds_until:
                    self._missing_kinds[kind] = failure.refusal
                    raise

    async def _execute(self, writer: Writer, changes: list[Change]) -> None:
        async def execute_one(change: Change) -> None:
            started = self._now()
            live = await execute(writer, change, self._options)
            self._applied.append(change)
            await self._confirm(change, live)
            if change.resource == KUSTOMIZATIONS and self._cluster.name == LOCAL:
                # Moves are judged by its spec, which must not wait for the watch.
                self._kustomizations.store.from_reply(msgspec.json.encode(live))
            self._require_time_left(change, started)

        limit = self._concurrency
        for batch in by_kind(changes, lambda each: each.ref):
            await for_each([each for each in batch if not each.live_uid], execute_one, limit)
            # After the others, so that no failure of theirs can leave these deleted.
            if recreations := [each for each in batch if each.live_uid]:
                await for_each(recreations, lambda each: delete_for_recreation(writer, each), limit)
                await self._await_deletion(recreations)
                await for_each(recreations, execute_one, limit)

    def _require_time_left(self, change: Change, started: float) -> None:
        """Ends an apply that has waited for slow objects for `spec.timeout`. One that is merely large goes on."""
        now, allowed = self._now(), self._request.kustomization.timeout
        self._slow.add(started, now)
        if self._slow.seconds > allowed and not change.live_uid:
            timeout, took = (format_duration(round(each, 1)) for each in (allowed, now - started))
            raise ApplyFailed(
                f"the apply did not finish within the timeout of {timeout}: the server took {took} for {change.ref}; "
                "check its admission webhooks, or raise spec.timeout",
                inconclusive=True,
            )

    async def _await_deletion(self, changes: list[Change]) -> None:
        objects = {each.ref: each.desired.version for each in changes}
        timeout = self._request.kustomization.timeout
        if lingering := await self._waiters.until_gone(self._request, self._cluster, objects, timeout):
            raise ApplyFailed(
                f"deleted in order to be recreated, but still terminating: {', '.join(map(str, lingering))}"
            )

    async def _confirm(self, change: Change, live: Json) -> None:
        """Remembers that the server's own reply has shown the object to be as desired, or to have opted out."""
        ref, skipped = change.ref, change.action is Action.SKIPPED
        if not change.terminating:
            self._request.state.verified.put(
                ref, Verified(change.desired.digest, fingerprint(live["metadata"]), skipped)
            )
        await self._waiter.record(ref, live)
        resource = self._client.discovery.known(*ref.group_kind, change.desired.version)
        if resource:
            self._cluster.applied.expect(resource, ref)

    async def _await_readiness(self, changes: list[Change]) -> None:
        waiter = self._waiter
        wanted = {each.ref: each.desired.version for each in changes if each.action is not Action.SKIPPED}

        def settled() -> bool:
            return all(waiter.status(ref).state in (State.CURRENT, State.FAILED) for ref in wanted)

        deadline = self._now() + min(STAGE_TIMEOUT, self._request.kustomization.timeout)
        in_time = await waiter.wait(wanted, settled, deadline, interruptible=False)
        if problems := waiter.unready(wanted):
            cause = "failed early due to stalled resources" if in_time else "timeout waiting for"
            raise ApplyFailed(f"{cause}: [{', '.join(problems)}]", inconclusive=waiter.only_unread(wanted))
        if any(each.action.mutates and each.ref.group_kind == CRD_KIND for each in changes):
            self._new_kinds_until = self._now() + DISCOVERY_LAG
