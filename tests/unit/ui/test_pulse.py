"""When the page stops trusting its watches."""

import asyncio
import time
from types import SimpleNamespace

from kustos.ui.pulse import Pulse


async def test_a_sleep_of_the_machine_is_a_gap_although_no_request_has_failed(monkeypatch):
    async def answer(*_, **__):
        return b"{}"

    pulse, later = Pulse(SimpleNamespace(request=answer), ""), time.time() + 3600
    assert not pulse.problem
    monkeypatch.setattr("kustos.ui.pulse.time", SimpleNamespace(time=lambda: later))
    assert pulse.problem
    recovery, asking = asyncio.create_task(pulse.recovery()), asyncio.create_task(pulse.run())
    async with asyncio.timeout(60):
        await recovery
    asking.cancel()
    assert not pulse.problem
