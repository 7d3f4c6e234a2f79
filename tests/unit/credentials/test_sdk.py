import asyncio
import threading

import pytest

from kustos.credentials import sdk
from kustos.credentials.errors import CredentialError, ServiceUnreachable


async def test_stuck_calls_end_at_the_deadline_and_hold_up_only_their_tenant(monkeypatch):
    release, started = threading.Event(), []

    def stick():
        started.append(threading.current_thread().daemon)
        release.wait()

    try:
        with monkeypatch.context() as patch:
            patch.setattr(sdk, "DEADLINE", 0.1)
            calls = [sdk.call_sdk("aws", "stuck", "wait", stick) for _ in range(10)]
            assert {type(end) for end in await asyncio.gather(*calls, return_exceptions=True)} == {ServiceUnreachable}
        assert await sdk.call_sdk("aws", "other", "add", lambda: 1 + 1) == 2
        assert len(started) <= 4
        assert all(started)
    finally:
        release.set()
    assert await sdk.call_sdk("aws", "stuck", "add", lambda: 1 + 1) == 2


async def test_error_is_one_line_without_the_token_it_quotes():
    def fail():
        raise ValueError("bad\n  token eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln here")

    with pytest.raises(CredentialError, match=r"^failed to log in: bad token \*\*\* here$"):
        await sdk.call_sdk("aws", "tenant", "log in", fail)
