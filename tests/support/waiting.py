"""Waiting for a condition, with a deadline generous enough for a loaded machine."""

import os
import time

from kustos.localcluster.errors import RequestFailed

TIMEOUT = int(os.environ.get("KUSTOS_TEST_TIMEOUT", "60"))


def eventually(check, timeout=TIMEOUT, what=""):
    """Polls until `check()` is truthy, and returns that. A failed assert, a missing key or a 404 means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if result := check():
                return result
            last = repr(result)
        except (AssertionError, LookupError) as error:
            last = f"{type(error).__name__}: {error}"
        except RequestFailed as error:
            if error.status != 404:
                raise
            last = str(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout}s for {what or 'a condition'}; last saw {last}")
        time.sleep(pause)
        pause = min(pause * 1.4, 0.3)
