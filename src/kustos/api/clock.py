"""The controller's source of time."""

import asyncio
import time


class Clock:
    """Tells the time. The controller is given one, so that a simulation can run it on virtual time."""

    def monotonic(self) -> float:
        """Returns seconds on the event loop's clock, for deadlines and durations."""
        return asyncio.get_running_loop().time()

    def wall(self) -> float:
        """Returns seconds since the epoch, for what people read and for deployment windows."""
        return time.time()
