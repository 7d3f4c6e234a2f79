"""Remote bases: HTTP(S) files and Git repositories."""

from typing import Protocol

from kustos.tree import FileTree


class RemoteError(Exception):
    """A remote base is malformed, forbidden or cannot be fetched. The message holds no credentials."""


class RemoteLoader(Protocol):
    """Fetches remote bases.

    For a reference that `is_remote`, kustomize tries `file` first if it is HTTP(S), and then `repository`.
    """

    def is_remote(self, ref: str) -> bool: ...

    def file(self, url: str) -> bytes:
        """Downloads a file. Raises RemoteError, also where the URL is not HTTP(S)."""

    def repository(self, url: str) -> tuple[FileTree, str]:
        """Returns the checked-out repository and the subfolder that the URL names. Raises RemoteError."""
