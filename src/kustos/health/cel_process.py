"""Asks the CEL worker, which is started on first use and again after an expression has exhausted it."""

import asyncio
import atexit
import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# For one compilation or evaluation. Processor time, so that a busy machine fails no expression.
CPU_SECONDS = 0.5
MEMORY_BYTES = 128 << 20


class Exhausted(Exception):
    def __init__(self) -> None:
        super().__init__(f"it needs more than {CPU_SECONDS:g}s of processor time or {MEMORY_BYTES >> 20} MiB")


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(self, source: str, variables: tuple[str, ...], values: Mapping[str, Any] | None) -> bool | str:
        """Evaluates an expression, and returns its result or what is wrong. With no values, it is only compiled."""
        request = pickle.dumps((source, variables, values))
        with self._lock:
            answer = b""
            try:
                process = self._running()
                assert process.stdin and process.stdout
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(request)
                    process.stdin.flush()
                    answer = process.stdout.readline()
            finally:
                # Also when interrupted, or the next question would get this one's answer.
                if not answer.endswith(b"\n"):
                    self._stop()
        if not answer.endswith(b"\n"):
            raise Exhausted
        result: bool | str = msgspec.json.decode(answer)
        return result

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kustos.health.cel_worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert self._process.stdout
            if not self._process.stdout.readline():  # No fault of the expression's.
                raise ChildProcessError(f"the CEL worker ended at its start, with status {self._process.wait()}")
        return self._process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


ask = _Worker().ask

# The worker answers one question at a time. Waiting for it in asyncio's own pool would hold up name look-ups too.
_waiter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="cel")


async def in_turn(work: Callable[[], T]) -> T:
    """Runs work that asks the worker, off the event loop and in order of arrival. Cancelling gives up the turn."""
    return await asyncio.get_running_loop().run_in_executor(_waiter, work)
