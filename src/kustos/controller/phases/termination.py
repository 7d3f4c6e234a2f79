"""The wait for objects that the source lists and that are being deleted, as after a quick revert."""

from kustos.api.names import Reason
from kustos.controller.cache.state import Wait
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.model import AT_ONCE, ChangeSet, Pruned, ReconcileRequest, Waiting
from kustos.controller.waiting.health_waiter import Waiters
from kustos.scheduler import Requeue

# Most objects go in seconds. After this long, the wait is worth an alert.
ALERT_AFTER = 30.0


class TerminationPhase:
    def __init__(self, clusters: Clusters, waiters: Waiters) -> None:
        self._clusters = clusters
        self._waiters = waiters

    def wait_for(self, request: ReconcileRequest, changes: ChangeSet, pruned: Pruned | None) -> Waiting | None:
        """Returns a wait that ends once the terminating objects are gone, so that they can be created again."""
        ks, deadlines = request.kustomization, request.state.deadlines
        objects = {each.ref: each.desired.version for each in changes.terminating}
        if not objects:
            deadlines.clear(Wait.TERMINATION)
            return None
        waited = deadlines.waited(Wait.TERMINATION)
        overdue = waited >= ALERT_AFTER
        seconds = ks.timeout if overdue else ALERT_AFTER
        if pruned and pruned.deferred:
            seconds = min(ALERT_AFTER, pruned.expires_in)

        async def until_gone() -> Requeue:
            async with self._clusters.connect(ks, request.work) as cluster:
                await self._waiters.until_gone(request, cluster, objects, seconds, interruptible=True)
            return AT_ONCE

        message = (
            f"waiting for objects that are being deleted, in order to create them again: {', '.join(map(str, objects))}"
        )
        return Waiting(AT_ONCE, Reason.AWAITING_TERMINATION, message, overdue=overdue, until=until_gone, pruned=pruned)
