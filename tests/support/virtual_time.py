"""An event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio
import selectors

from kustos.api.clock import Clock


class _NoWaiting(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        # Even a busy turn of the loop takes a moment, as it does in life.
        self.now += max(timeout, 1e-6)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _NoWaiting()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def run_in_executor(self, executor, func, *args):
        """Runs it on the spot, since the clock would race ahead of a thread."""

        async def call():
            return func(*args)

        return self.create_task(call())


def run_virtually(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


class VirtualClock(Clock):
    def wall(self):
        return self.monotonic()
