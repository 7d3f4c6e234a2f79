"""Downloading one file."""

import base64
import http.client
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import redact
from kustos.tree import MAX_FILE_BYTES


def download(url: str, timeout: float, stopped: threading.Event) -> bytes:
    deadline = time.monotonic() + timeout
    body = bytearray()
    try:
        with _opener().open(_request(url), timeout=timeout) as response:
            while chunk := response.read1(1 << 16):
                body += chunk
                if len(body) > MAX_FILE_BYTES:
                    raise ValueError(f"over the limit of {MAX_FILE_BYTES >> 20} MiB for a file")
                if stopped.is_set() or time.monotonic() > deadline:
                    raise TimeoutError(f"timed out after {timeout:g}s")
            if response.length:
                raise ValueError(f"the server closed the connection {response.length} bytes early")
    except urllib.error.HTTPError as error:
        error.close()
        raise RemoteError(redact(f"{url}: status code {error.code} ({error.reason})")) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise RemoteError(redact(f"{url}: {cause}")) from None
    return bytes(body)


def _opener() -> urllib.request.OpenerDirector:
    """Unlike the default one, it has no handler for file: or ftp:, so no redirect leads there."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler(),
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(),
        urllib.request.HTTPRedirectHandler(),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
        urllib.request.UnknownHandler(),
    ):
        opener.add_handler(handler)
    return opener


def _request(url: str) -> urllib.request.Request:
    parts = urllib.parse.urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    path = urllib.parse.quote(parts.path, safe="%/:@!$&'()*+,;=")
    request = urllib.request.Request(parts._replace(netloc=host, path=path).geturl(), headers={"User-Agent": "kustos"})
    if credentials:
        pair = urllib.parse.unquote_to_bytes(credentials if ":" in credentials else credentials + ":")
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair).decode())
    return request
