"""Running a program with a time limit, bounded output, and none of this process's environment."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from kustos.kustomize.errors import BuildError
from kustos.yamlio.reader import MAX_BYTES

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_COMPLAINT_BYTES = 2000
_CHUNK = 1 << 16
# Leads the program's process group, and ends it if this process dies, however it dies.
_GUARD = "import os; os.read(0, 1); os.killpg(0, 9)"


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    command: list[str]
    timeout: float

    def run(self, *arguments: str, folder: Path, stdin: bytes = b"") -> bytes:
        """Runs the program, and returns its standard output. Nothing that it started outlives the call."""
        pipe = subprocess.PIPE
        try:
            with contextlib.ExitStack() as stack:
                home = stack.enter_context(tempfile.TemporaryDirectory(prefix="kustos-plugin-"))
                guard = subprocess.Popen([sys.executable, "-ISc", _GUARD], stdin=pipe, process_group=0)
                stack.enter_context(guard)
                process = subprocess.Popen(
                    [*self.command, *arguments],
                    cwd=folder,
                    env={"PATH": _PATH, "HOME": home, "TMPDIR": home},
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    process_group=guard.pid,
                )
                stack.enter_context(process)
                stack.callback(process.kill)
                stack.callback(os.killpg, guard.pid, signal.SIGKILL)
                return self._converse(process, stdin)
        except subprocess.TimeoutExpired:
            raise BuildError(f"{self.name} did not finish within {self.timeout:g}s") from None
        except (OSError, ValueError) as error:
            raise BuildError(f"{self.name} cannot be run: {error}") from None

    def _converse(self, process: subprocess.Popen[bytes], stdin: bytes) -> bytes:
        assert process.stdin and process.stdout and process.stderr
        deadline = time.monotonic() + self.timeout
        unsent, output, complaint = memoryview(stdin), bytearray(), bytearray()
        os.set_blocking(process.stdin.fileno(), False)
        with selectors.DefaultSelector() as ready:
            ready.register(process.stdin, selectors.EVENT_WRITE)
            ready.register(process.stdout, selectors.EVENT_READ, output)
            ready.register(process.stderr, selectors.EVENT_READ, complaint)
            while ready.get_map():
                if (left := deadline - time.monotonic()) <= 0:
                    raise subprocess.TimeoutExpired(self.name, self.timeout)
                for key, _ in ready.select(left):
                    if key.data is None:
                        try:
                            unsent = unsent[os.write(key.fd, unsent[:_CHUNK]) :]
                        except BrokenPipeError:
                            unsent = unsent[:0]
                        if not unsent:
                            ready.unregister(key.fileobj)
                            process.stdin.close()
                    elif chunk := os.read(key.fd, _CHUNK):
                        key.data.extend(chunk)
                    else:
                        ready.unregister(key.fileobj)
                del complaint[:-_COMPLAINT_BYTES]
                if len(output) > MAX_BYTES:
                    raise BuildError(f"{self.name} printed more than the limit of {MAX_BYTES >> 20} MiB")
        if status := process.wait(max(deadline - time.monotonic(), 0)):
            said = " ".join(complaint.decode(errors="replace").split())
            raise BuildError(f"{self.name} failed with status {status}" + (said and f": {said}"))
        return bytes(output)
