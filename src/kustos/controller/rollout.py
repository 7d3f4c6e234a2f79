"""Applies a render stage by stage: validate all of a stage, record it in the inventory, then change it."""

import asyncio
import random
from collections.abc import Sequence

import msgspec
import structlog
from prometheus_client import Counter

from kustos.api.errors import ApplyFailed
from kustos.api.meta import Json
from kustos.api.names import Reason
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import CRD_KIND
from kustos.apply.batch import for_each
from kustos.apply.commit import commit, delete_for_recreation, migrate_api_version
from kustos.apply.fingerprint import fingerprint
from kustos.apply.order import by_kind, sort_key, stages_of
from kustos.apply.step import Action, Step, scoped
from kustos.apply.validate import Inspection, Invalid, all_invalid, inspect
from kustos.controller.catalog import LOCAL
from kustos.controller.memo import Verified
from kustos.controller.observer import Observer, wait_until_gone
from kustos.controller.run import Run
from kustos.controller.targets import Target
from kustos.health import State
from kustos.kube.errors import NoSuchKind
from kustos.kube.resource import KUSTOMIZATIONS

STAGE_TIMEOUT = 60.0
DISCOVERY_LAG = 5.0

_CHECKS = Counter("kustos_dry_runs_total", "Objects checked, by whether the dry-run could be skipped.", ["result"])
_SKIPPED, _SENT = _CHECKS.labels("skipped"), _CHECKS.labels("sent")
_log = structlog.get_logger()


class Rollout:
    def __init__(self, run: Run, target: Target, observer: Observer) -> None:
        # A step for every object so far, in the order of applying.
        self.steps: list[Step] = []
        self.changes: list[Step] = []
        self._run = run
        self._target = target
        self._observer = observer
        self._options = run.settings.apply_options(run.ks)
        self._guard = run.services.guards.get(run.ks.key)
        self._new_kinds_until = 0.0
        # Each miss waits for a discovery of its own, so one is made to serve all objects of the kind.
        self._missing_kinds: dict[tuple[str, str, str], NoSuchKind] = {}

    async def apply(self, objects: Sequence[DesiredObject], *, only_look: bool = False) -> None:
        """With `only_look`, the steps are found and none is carried out."""
        self._expire_verifications()
        try:
            for stage in stages_of(objects, self._options.custom_stage_kinds):
                steps = await self._validate(stage.objects, only_look)
                self.steps += steps
                self._claim(steps)
                if only_look:
                    continue
                await self._carry_out([step for step in steps if step.action.mutates])
                if stage.awaited:
                    await self._await_readiness(steps)
        except Exception:
            self._run.memo.distrust()
            raise
        finally:
            self._announce()
        self._forget_the_unwanted()

    def _expire_verifications(self) -> None:
        """RBAC, webhooks and defaults change unseen, so no verification stands for long."""
        run, memo, now = self._run, self._run.memo, asyncio.get_running_loop().time()
        if memo.verified_generation != run.ks.metadata.generation or now >= memo.verify_due:
            memo.distrust()
            memo.verified_generation = run.ks.metadata.generation
            memo.verify_due = now + run.settings.verify_interval * random.uniform(0.75, 1)

    async def _validate(self, objects: list[DesiredObject], only_look: bool) -> list[Step]:
        steps, unverified, failures = [], [], []
        for desired in objects:
            if step := self._still_verified(desired):
                steps.append(step)
            else:
                unverified.append(desired)
        _SKIPPED.inc(len(steps))
        if not unverified:
            return steps
        _SENT.inc(len(unverified))

        async def validate_one(desired: DesiredObject) -> None:
            try:
                step, live, _ = await self._inspect(desired)
            except Invalid as failure:
                cause = failure.__cause__
                if only_look and (isinstance(cause, NoSuchKind) or getattr(cause, "object_missing", False)):
                    # It went with its CRD or Namespace, which a mere look has not put back.
                    known = self._target.client.discovery.known(*desired.ref.group_kind)
                    steps.append(Step(desired, scoped(desired.ref, known), Action.CREATED))
                else:
                    failures.append(failure)
                return
            steps.append(step)
            if live and not step.action.mutates:
                self._confirm(step, live)

        await for_each(unverified, validate_one, self._options.concurrency)
        if failures:
            raise all_invalid(failures)
        return sorted(steps, key=lambda step: sort_key(step.ref))

    def _still_verified(self, desired: DesiredObject) -> Step | None:
        client, _, live = self._target
        ref = scoped(desired.ref, client.discovery.known(desired.ref.group, desired.ref.kind))
        verified = self._run.memo.verified.get(ref)
        seen = live.seen(ref) if live and verified and verified.digest == desired.digest else None
        if not (verified and seen and seen.fingerprint == verified.fingerprint):
            return None
        step = Step(desired, ref, Action.SKIPPED if verified.skipped else Action.UNCHANGED)
        if self._guard:
            self._guard.keep(step)
        return step

    async def _inspect(self, desired: DesiredObject) -> Inspection:
        client, kind = self._target.client, (*desired.ref.group_kind, desired.version)
        if (missing := self._missing_kinds.get(kind)) and not desired.marks & Mark.IGNORE:
            raise Invalid(f"{desired.ref} dry-run failed: {missing}") from missing
        if self._options.migrate_api_version:
            await migrate_api_version(client, desired)
        while True:
            try:
                return await inspect(client, desired, self._options)
            except Invalid as failure:
                if not isinstance(failure.__cause__, NoSuchKind):
                    raise
                # Discovery can trail a CRD that has just been established. Each attempt waits for a new one.
                if asyncio.get_running_loop().time() > self._new_kinds_until:
                    self._missing_kinds[kind] = failure.__cause__
                    raise

    def _claim(self, steps: list[Step]) -> None:
        inventory = self._run.status.inventory
        claims = {step.ref.id: step.desired.version for step in steps}
        if not claims.items() <= inventory.items():
            self._run.status.set_inventory(inventory | claims)

    async def _carry_out(self, steps: list[Step]) -> None:
        if not steps:
            return
        await self._run.begin_mutation()
        for batch in by_kind(steps, lambda step: step.ref):
            await for_each([each for each in batch if not each.live_uid], self._commit, self._options.concurrency)
            # After the others, so that no failure of theirs can leave these deleted.
            if recreations := [each for each in batch if each.live_uid]:
                await self._make_room(recreations)
                await for_each(recreations, self._commit, self._options.concurrency)

    async def _commit(self, step: Step) -> None:
        applied = await commit(self._target.client, step, self._options)
        self.changes.append(step)
        self._confirm(step, applied)
        if step.resource == KUSTOMIZATIONS and self._target.cluster == LOCAL:
            # Handovers are judged by its spec, which must not wait for the watch.
            self._run.services.catalog.store.from_reply(msgspec.json.encode(applied))

    async def _make_room(self, steps: list[Step]) -> None:
        """Deletes the objects that are to be recreated."""
        client = self._target.client
        await for_each(steps, lambda step: delete_for_recreation(client, step), self._options.concurrency)
        doomed = {step.ref: (step.desired.version, step.live_uid) for step in steps}
        if lingering := await wait_until_gone(self._run, self._target, doomed):
            raise ApplyFailed(
                f"deleted in order to be recreated, but still terminating: {', '.join(map(str, lingering))}"
            )

    def _confirm(self, step: Step, live: Json) -> None:
        """The server's own reply has shown the object to be as desired, or to have opted out."""
        client, _, index = self._target
        ref, skipped = step.ref, step.action is Action.SKIPPED
        self._run.memo.verified[ref] = Verified(step.desired.digest, fingerprint(live["metadata"]), skipped)
        self._observer.saw(ref, live)
        if self._guard:
            self._guard.keep(step)
        if index and (resource := client.discovery.known(ref.group, ref.kind, step.desired.version)):
            index.follow(resource)

    async def _await_readiness(self, steps: list[Step]) -> None:
        observer, loop = self._observer, asyncio.get_running_loop()
        wanted = {step.ref: step.desired.version for step in steps if step.action is not Action.SKIPPED}

        def unready() -> list[str]:
            return [observer.describe(ref) for ref in wanted if observer.verdict(ref).state is not State.CURRENT]

        def settled() -> bool:
            return all(observer.verdict(ref).state in (State.CURRENT, State.FAILED) for ref in wanted)

        deadline = loop.time() + min(STAGE_TIMEOUT, self._run.ks.timeout)
        in_time = await observer.wait(wanted, settled, deadline, interruptible=False)
        if problems := unready():
            cause = "failed early due to stalled resources" if in_time else "timeout waiting for"
            raise ApplyFailed(f"{cause}: [{', '.join(problems)}]")
        if any(step.action.mutates and step.ref.group_kind == CRD_KIND for step in steps):
            self._new_kinds_until = loop.time() + DISCOVERY_LAG

    def _announce(self) -> None:
        if not self.changes:
            return
        self.changes.sort(key=lambda step: sort_key(step.ref))
        # A name can come from a Secret's variable.
        lines = self._run.masker.mask("\n".join(map(str, self.changes)))
        actions = {name: word for name, _, word in (line.rpartition(" ") for line in lines.splitlines())}
        output: object = actions
        if self._run.settings.group_change_log:
            output = {word: [name for name in actions if actions[name] == word] for word in set(actions.values())}
        _log.info("server-side apply completed", output=output, revision=self._run.artifact.revision)
        self._run.event(Reason.PROGRESSING, lines)

    def _forget_the_unwanted(self) -> None:
        memo, wanted = self._run.memo, {step.ref for step in self.steps}
        for ref in memo.verified.keys() - wanted:
            del memo.verified[ref]
            memo.healthy.pop(ref, None)
        if self._guard:
            self._guard.retain(wanted)
