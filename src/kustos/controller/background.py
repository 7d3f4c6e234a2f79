"""The controller's background tasks."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any


class Background:
    """Starts tasks in the controller's task group.

    If one crashes, the group ends the controller, and Kubernetes restarts it. Carrying on without a watch would be
    worse: nothing would show that it is stuck.
    """

    def __init__(self) -> None:
        self.group = asyncio.TaskGroup()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # In a clean context, or it would log under the name of the reconciliation that happened to start it.
        context = contextvars.Context()
        try:
            return self.group.create_task(work, context=context)
        except RuntimeError:
            # The group is shutting down, and has cancelled the caller too.
            work.close()
            raise asyncio.CancelledError from None
