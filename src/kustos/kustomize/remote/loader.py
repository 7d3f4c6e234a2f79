"""The remote loader that uses the network."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import DEFAULT_TIMEOUT, is_http, is_remote, parse_git_url, redact
from kustos.tree import FileTree

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory


class NetworkLoader:
    """Fetches the remote bases of one build, each repository once. `close` may be called from another thread."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._timeout = timeout
        self._closed = threading.Event()
        self._checking_out = threading.Lock()
        self._folders: list[TemporaryDirectory[str]] = []
        self._checkouts: dict[tuple[str, str, bool], FileTree] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_remote(self, ref: str) -> bool:
        return is_remote(ref)

    def file(self, url: str) -> bytes:
        # Imported on use: a build with no remote bases should start without the HTTP stack.
        from kustos.kustomize.remote.http import download

        if not is_http(url):
            raise RemoteError(f"{redact(url)}: a remote file must have an http or https URL")
        return download(url, self._timeout, self._closed)

    def repository(self, url: str) -> tuple[FileTree, str]:
        import tempfile

        from kustos.kustomize.remote.git import check_out

        parsed = parse_git_url(url)
        key = parsed.repository, parsed.ref, parsed.submodules
        with self._checking_out:
            if self._closed.is_set():
                raise RemoteError(f"{redact(url)}: the build has ended")
            if key not in self._checkouts:
                try:
                    self._folders.append(tempfile.TemporaryDirectory(prefix="kustos-git-", ignore_cleanup_errors=True))
                    self._checkouts[key] = FileTree(check_out(parsed, Path(self._folders[-1].name), self._closed))
                except OSError as error:
                    raise RemoteError(f"{redact(url)}: no folder to check out into: {error.strerror}") from None
            return self._checkouts[key], parsed.folder

    def close(self) -> None:
        """Ends a fetch in progress, and removes what was checked out."""
        self._closed.set()
        with self._checking_out:
            while self._folders:
                self._folders.pop().cleanup()
