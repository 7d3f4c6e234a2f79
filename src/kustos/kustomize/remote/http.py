"""Downloading one file."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
import urllib3

from kustos.api.errors import innermost
from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import redact
from kustos.network.blocking import blocking_session
from kustos.tree import MAX_FILE_BYTES

_HEADERS = {"User-Agent": "kustos", "Accept-Encoding": "gzip"}


def download(url: str, timeout: float, stopped: threading.Event) -> bytes:
    """Returns the file's content. Raises RemoteError."""
    deadline = time.monotonic() + timeout
    body = bytearray()
    try:
        with _open(url, timeout) as response:
            if not 200 <= response.status_code < 300:
                raise ValueError(f"status code {response.status_code} ({response.reason})")
            while chunk := response.raw.read1(1 << 16, decode_content=True):
                body += chunk
                if len(body) > MAX_FILE_BYTES:
                    raise ValueError(f"over the limit of {MAX_FILE_BYTES >> 20} MiB for a file")
                if stopped.is_set() or time.monotonic() > deadline:
                    raise TimeoutError(f"timed out after {timeout:g}s")
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise RemoteError(redact(f"{url}: {_cause(error)}")) from None
    return bytes(body)


@contextmanager
def _open(url: str, timeout: float) -> Iterator[requests.Response]:
    with blocking_session() as session:
        session.max_redirects = 10
        hooks = {"response": _check_redirect}
        with session.get(url, headers=_HEADERS, timeout=timeout, stream=True, hooks=hooks) as response:
            yield response


def _check_redirect(response: requests.Response, **_: object) -> None:
    if response.is_redirect:
        response.close()  # `requests` would read the whole body, with no limit.
        if urlsplit(response.headers["Location"]).scheme not in ("", "http", "https"):
            raise ValueError(f"status code {response.status_code} redirects to something other than HTTP or HTTPS")


def _cause(error: BaseException) -> str:
    error = innermost(error)
    if isinstance(error, urllib3.exceptions.IncompleteRead):
        return f"the server closed the connection {error.expected} bytes early"
    return str(error)
