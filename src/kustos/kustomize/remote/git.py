"""Checking out one commit with the `git` program, which brings the user's ssh and credential set-up."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import GitUrl, redact

# These would point git at the caller's own repository, as they do inside a hook.
_LOCAL_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR", "PREFIX", "SHALLOW_FILE")
)
_SETTINGS = {
    # Binds submodules and redirects too: no `file`, and no `ext` or other helper that runs a command.
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git",
    "GIT_TERMINAL_PROMPT": "0",
}
_POLL_SECONDS = 0.1


def check_out(url: GitUrl, folder: Path, stopped: threading.Event) -> Path:
    """Returns the work tree. Git's own files stay outside it, since they can hold the operator's credentials."""
    work = folder / "work"
    work.mkdir()
    steps = [
        ["init", "--quiet", "--template=", f"--separate-git-dir={folder / 'git'}"],
        # A submodule's relative URL is resolved against the origin.
        ["remote", "add", "--", "origin", url.repository],
        ["fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", url.ref],
        ["checkout", "--quiet", "FETCH_HEAD"],
    ]
    for arguments in steps:
        _run(arguments, url, work, stopped)
    if url.submodules and (work / ".gitmodules").exists():
        _run(["submodule", "--quiet", "update", "--init", "--recursive"], url, work, stopped)
    return work


def _run(arguments: list[str], url: GitUrl, work: Path, stopped: threading.Event) -> None:
    what = f"git {arguments[0]} of {redact(url.repository)} at {url.ref}"
    environment = {name: value for name, value in os.environ.items() if name not in _LOCAL_VARIABLES} | _SETTINGS
    try:
        # A session of its own: ssh has no terminal to prompt on, and is killed along with git.
        process = subprocess.Popen(
            ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "maintenance.auto=false", *arguments],
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise RemoteError(f"{what} needs the git program: {error.strerror}") from None
    with process:
        try:
            complaint = _wait(process, time.monotonic() + url.timeout, stopped)
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    if complaint is None:
        raise RemoteError(f"{what} timed out after {url.timeout:g}s")
    if process.returncode:
        raise RemoteError(f"{what} failed: {' '.join(redact(complaint).split())[-1000:]}")


def _wait(process: subprocess.Popen[bytes], deadline: float, stopped: threading.Event) -> str | None:
    while time.monotonic() < deadline and not stopped.is_set():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)[1].decode(errors="replace")
    return None
