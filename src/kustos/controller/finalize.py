"""The last run of a deleted Kustomization. Every wait here ends within its timeout."""

import structlog

from kustos.api.extensions import extensions_of
from kustos.api.meta import Key
from kustos.api.names import FINALIZER, Reason
from kustos.api.refs import ObjectRef
from kustos.api.sources import Artifact
from kustos.controller.dependencies import cycle_through
from kustos.controller.observer import wait_until_gone
from kustos.controller.outcomes import Postponed
from kustos.controller.pruning import Pruned, prune
from kustos.controller.run import Run
from kustos.controller.targets import KubeconfigGone
from kustos.kube.resource import SERVICE_ACCOUNTS
from kustos.scheduler import PARK, Next, Priority

# Deletions that belong together arrive one by one.
STRAGGLER_WAIT = 2.0
# For a parent that is still pruning, or for a living Kustomization to take objects over.
NEIGHBOUR_WAIT = 15.0

_log = structlog.get_logger()


async def finalize(run: Run) -> Next:
    ks = run.ks
    if FINALIZER not in ks.metadata.finalizers:
        return PARK
    await run.services.guards.dismiss(ks.key)
    run.artifact = Artifact(revision=ks.status.last_applied_revision)
    if ks.deletes_on_finalization and ks.status.entries:
        run.extensions = extensions_of(ks)
        _let_dependants_go_first(run)
        try:
            await _delete_objects(run)
        except KubeconfigGone as error:
            if _age(run) < ks.timeout:
                raise
            _abandon(run, str(error))
    await run.status.set_finalizer(False)
    return PARK


def _age(run: Run) -> float:
    return run.memo.age_of("finalization", None)


def _let_dependants_go_first(run: Run) -> None:
    ks, services, age = run.ks, run.services, _age(run)
    dependants = [each for each in services.catalog.dependants_of(ks.key) if FINALIZER in each.metadata.finalizers]
    if not dependants or age >= ks.timeout or cycle_through(services.catalog, ks.key):
        return
    if any(each.metadata.deletion_timestamp for each in dependants):
        delay = ks.timeout - age
    elif age < STRAGGLER_WAIT or (age < NEIGHBOUR_WAIT and services.has_busy_ancestor(ks)):
        delay = STRAGGLER_WAIT
    else:
        return
    services.wakeups.wait(ks.key, [each.key for each in dependants], Priority.CHANGE)
    raise Postponed(Next(delay, Priority.CHANGE))


async def _delete_objects(run: Run) -> None:
    ks, services = run.ks, run.services
    account = services.targets.account_of(ks)
    key = Key(ks.metadata.namespace, account)
    if account and await services.client.find(SERVICE_ACCOUNTS, key, metadata_only=True) is None:
        _abandon(run, f"the ServiceAccount '{key}' to impersonate is gone")
        return
    async with run.target() as target:
        pruned = await prune(run, target, (), enabled=True)
        if ks.spec.deletion_policy == "WaitForTermination":
            run.memo.observing = True
            doomed = {each.ref: (each.resource.version, each.uid) for each in pruned.deleted}
            if lingering := await wait_until_gone(run, target, doomed):
                message = f"failed to wait for resources termination: {', '.join(map(str, lingering))}"
                _log.error(message)
                run.event(Reason.PRUNE_FAILED, message, error=True)
    if pruned.holds:
        await _outwait_holds(run, pruned)


async def _outwait_holds(run: Run, pruned: Pruned) -> None:
    blockers = [run.services.catalog.get(hold.blocker) for hold in pruned.holds.values() if hold.blocker]
    # A blocker that is itself being deleted will let go, and a survey with no verdict yet will end.
    passing = not blockers or any(each and each.metadata.deletion_timestamp for each in blockers)
    remaining = run.ks.timeout - _age(run) if passing else NEIGHBOUR_WAIT - run.memo.age_of("holds", None)
    if remaining > 0 and not all(hold.is_final for hold in pruned.holds.values()):
        await run.status.save()
        raise Postponed(Next(min(remaining, 2.0 ** min(run.memo.deferrals - 1, 5)), Priority.CHANGE))
    run.warn(Reason.PRUNE_REFUSED, [f"{ref} is left in place: {hold.reason}" for ref, hold in pruned.holds.items()])


def _abandon(run: Run, cause: str) -> None:
    names = []
    for entry in run.status.inventory:
        try:
            names.append(str(ObjectRef.parse(entry)))
        except ValueError:
            names.append(entry)
    message = "\n".join([f"unable to prune objects: {cause}", *names])
    _log.error(message)
    run.event(Reason.PRUNE_FAILED, message, error=True)
