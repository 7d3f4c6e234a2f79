"""The controller's handle on one worker process."""

import asyncio
import contextlib
import os
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from kustos.api.errors import BuildFailed
from kustos.render.messages import LENGTH_BYTES, OUT_OF_MEMORY, frame

_PAGE = os.sysconf("SC_PAGE_SIZE")
_RESIDENT, _DATA = 1, 5  # Columns of /proc/PID/statm.
_LAST_BYTES = 2 << 20


class WorkerDied(BuildFailed):
    pass


def out_of_memory(limit: int) -> BuildFailed:
    return BuildFailed(f"kustomize build failed: it needs more than the limit of {limit >> 20} MiB of memory")


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, scratch: str, memory_bytes: int) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._outgoing, self._incoming = process.stdin, process.stdout
        self._scratch = scratch
        self._memory_bytes = memory_bytes
        self.ready = False

    @classmethod
    async def start(cls, memory_bytes: int) -> "Worker":
        scratch = ""
        try:
            scratch = tempfile.mkdtemp(prefix="kustos-worker-")
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "kustos.render.worker", str(memory_bytes), scratch),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                # Libraries print there, and may quote what they were given.
                stderr=asyncio.subprocess.DEVNULL,
                env=os.environ | {"TMPDIR": scratch},
                # Its plugins are killed along with it, and Ctrl-C reaches the controller alone.
                start_new_session=True,
                limit=4 << 20,
            )
        except BaseException as error:
            shutil.rmtree(scratch, ignore_errors=True)
            if isinstance(error, OSError):
                raise BuildFailed(f"a build process cannot be started: {error}") from None
            raise
        return cls(process, scratch, memory_bytes)

    def send(self, message: object) -> None:
        if not self._outgoing.is_closing():
            self._outgoing.write(frame(message))

    async def receive(self) -> Any:
        try:
            length = int.from_bytes(await self._incoming.readexactly(LENGTH_BYTES))
            return pickle.loads(await self._incoming.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            status = await self._process.wait()
        if status == OUT_OF_MEMORY:
            raise out_of_memory(self._memory_bytes)
        how = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        raise WorkerDied(f"kustomize build failed: the build process {how}")

    def resident_bytes(self) -> int:
        return self._memory(_RESIDENT)

    def is_at_its_cap(self) -> bool:
        """Whether it has too little memory left for Python to take another block of small objects."""
        return self._memory(_DATA) > self._memory_bytes - _LAST_BYTES

    def _memory(self, column: int) -> int:
        try:
            return int(Path(f"/proc/{self._process.pid}/statm").read_bytes().split()[column]) * _PAGE
        except (OSError, IndexError):
            return 0

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def reap(self) -> None:
        self._outgoing.close()
        await self._incoming.read()
        await self._process.wait()
        await asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True)
