"""A render worker: `python -m kustos.render.worker MEMORY_BYTES SCRATCH`, talking on its standard input and output."""

import contextlib
import gc
import os
import pickle
import resource
import select
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from kustos.api.errors import describe
from kustos.render.messages import LENGTH_BYTES, OUT_OF_MEMORY, Ready, frame

# Containers that finished jobs may leave behind before their cycles are collected.
_LEFT_OVER = 5000


class _Channel:
    def __init__(self) -> None:
        # Moved off 0 and 1, where a stray print or a child process could reach them.
        self.incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)

    def send(self, message: object) -> None:
        self._outgoing.write(frame(message))
        self._outgoing.flush()

    def receive(self) -> Any:
        length = self.incoming.read(LENGTH_BYTES)
        if len(length) < LENGTH_BYTES:
            raise EOFError
        return pickle.loads(self.incoming.read(int.from_bytes(length)))

    def ask(self, question: object) -> Any:
        self.send(question)
        return self.receive()


def main(memory_bytes: int, scratch: str) -> None:
    channel = _Channel()
    watch = threading.Thread(target=_end_with_parent, args=(channel.incoming.fileno(), scratch))
    watch.start()
    try:
        from kustos.render.job import perform
    except Exception as error:
        channel.send(Ready(describe(error)))
        return
    _limit(memory_bytes)
    # A build makes millions of containers and few cycles, so those are collected between jobs.
    gc.freeze()
    gc.set_threshold(200_000, 5, 5)
    channel.send(Ready())
    try:
        while True:
            channel.send(perform(channel.receive(), channel.ask))
            young, *older = gc.get_count()
            if young > _LEFT_OVER or any(older):
                gc.collect()
    except (EOFError, BrokenPipeError):
        watch.join()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    finally:
        os._exit(1)


def _end_with_parent(pipe: int, scratch: str) -> None:
    """Ends this process when the controller ends. The pipe hangs up however the parent ends, SIGKILL included."""
    poller = select.poll()
    poller.register(pipe, select.POLLHUP)
    poller.poll()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _limit(memory_bytes: int) -> None:
    # A core dump would put decrypted secrets on disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
