"""Tells an apply that a slow server holds up from one that is merely large."""

import math

# An object that takes this long is waiting for a server in trouble, or for a webhook, whose shortest timeout this is.
SLOW_OBJECT = 1.0
# A dry-run ends once it has waited this long for slow refusals. Going on would only add lines to the message.
LONGEST_REFUSALS = 2.0


class SlowTime:
    """Adds up the time spent waiting for slow objects. Those that are in flight together count once."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._counted_until = -math.inf

    def add(self, started: float, ended: float) -> None:
        if ended - started >= SLOW_OBJECT:
            self.seconds += ended - max(started, self._counted_until)
            self._counted_until = ended
