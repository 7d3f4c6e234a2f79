"""`kustos/keep-revisions`: stores the files of each change, so that it can be shown and applied again."""

import asyncio
from dataclasses import dataclass

from kustos.api.errors import ReconcileError, describe
from kustos.api.names import Reason
from kustos.artifacts.kept import TooLarge
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.model import DesiredState, ReconcileRequest
from kustos.controller.reporting.reporter import Reporter
from kustos.kube.errors import KubeError
from kustos.tree import TreeError

# The longest that storing can delay an apply.
STORE_TIMEOUT = 5.0


@dataclass(frozen=True)
class Keeper:
    kept: KeptRevisions

    async def __call__(self, request: ReconcileRequest, desired: DesiredState, report: Reporter) -> None:
        """Stores the files of a change before it is applied. A failure is a warning, and the next run tries again.

        Files that change without changing the render are stored anew, since they may be encrypted for another key.
        """
        entry, events = report.changes.log.entries[0], request.state.events
        is_stored = entry.kept and entry.files == desired.files_digest
        if desired.revision.kept or (is_stored and not request.forced):
            return
        if not events.should_emit(__name__, desired.render_digest + desired.files_digest) and not entry.kept:
            return  # These very files have proved too large.
        try:
            async with asyncio.timeout(STORE_TIMEOUT):
                kept = await self.kept.store(request.kustomization, desired, entry.revision, timeout=STORE_TIMEOUT)
        except (ReconcileError, KubeError, TreeError, TimeoutError) as error:
            cause = "storing it took too long" if isinstance(error, TimeoutError) else describe(error)
            report.warn(Reason.REVISION_NOT_KEPT, [f"revision {entry.revision} is not kept for a rollback: {cause}"])
            if isinstance(error, TooLarge):
                return
        else:
            report.warn(Reason.REVISION_NOT_KEPT, [])
            report.changes.keeps(kept, desired.files_digest, self.kept.namespace)
        events.clear(__name__)
