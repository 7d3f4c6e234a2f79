"""Ask a service again after a failure that is likely to pass, as the Go clients of Vault and the clouds do."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from kustos.api.backoff import backoff
from kustos.credentials.errors import CredentialError

RETRIES = 2
FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 5.0
_SLOW_ATTEMPT = 5.0  # one that took this long has timed out, and another would only add to the wait

T = TypeVar("T")


async def with_retries(call: Callable[[], Awaitable[T]], retries: int = RETRIES) -> T:
    """Returns the result of `call`, which is repeated up to `retries` times while it fails with a transient error."""
    for attempt in range(retries):
        started = time.monotonic()
        try:
            return await call()
        except CredentialError as error:
            if not error.transient or time.monotonic() - started >= _SLOW_ATTEMPT:
                raise
        await asyncio.sleep(backoff(attempt, FIRST_PAUSE, _LONGEST_PAUSE))
    return await call()
