"""Child processes that cannot outlive us."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kustos.localcluster.errors import LocalClusterError

_ports_given: set[int] = set()


def free_port() -> int:
    """Returns a loopback port below the ephemeral range, where no outgoing connection takes it before its
    server does.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port


class Will:
    """A shell command that runs on `execute`, or when this process ends in any way, SIGKILL included.

    It waits, in a process group of its own, for the end of a pipe that only we hold open.
    """

    def __init__(self, command: str, *arguments: str) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' HUP INT TERM; read _; {command}", "kustos-cleanup", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.process_group = self._shell.pid

    def execute(self) -> None:
        if self._shell.returncode is None:
            self._shell.communicate()


class Child:
    """A program whose output is appended to a file. Ctrl-C does not reach it, and its own children end with it."""

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        self._kill_group = Will("kill -9 0")
        try:
            with log.open("ab") as output:
                self._process = subprocess.Popen(
                    command,
                    cwd=log.parent,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=self._kill_group.process_group,
                )
        except OSError as error:
            self._kill_group.execute()
            raise LocalClusterError(f"cannot start {name}: {error}") from error
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def check(self) -> None:
        """Raises if the program has ended."""
        if self.exit_code is not None:
            raise LocalClusterError(f"{self.name} exited with code {self.exit_code}{self._last_words()}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise LocalClusterError(f"{self.name} was not ready after {timeout:g}s{self._last_words()}")
            time.sleep(0.1)

    def stop(self, grace: float = 0) -> int:
        """Sends SIGTERM and waits, if there is a grace period, then kills what is left. Returns the exit code."""
        try:
            if grace:
                self._process.terminate()
                self._process.wait(grace)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._kill_group.execute()
            self._process.kill()
        return self._process.wait()

    def _last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[-8:]
        return ". Its log ends:" + "".join(f"\n  {line[:400]}" for line in lines) if lines else ""
