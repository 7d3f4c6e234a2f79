"""One JSON request, for the services that need no SDK. The address may be a tenant's, so the answer is bounded."""

from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from kustos.api.errors import describe
from kustos.api.meta import Json
from kustos.credentials import sdk
from kustos.credentials.errors import CredentialError, ServiceRefused, ServiceUnreachable
from kustos.network import NetworkConfigError
from kustos.network.proxy import parse_proxy
from kustos.network.session import Session
from kustos.network.tls import Tls

_MAX_ANSWER_BYTES = 1 << 20


async def request_json(
    method: str,
    url: URL,
    headers: Mapping[str, str],
    body: Json | None = None,
    *,
    tls: Tls | None = None,
    server_name: str | None = None,
    proxy: str | None = None,
) -> Json:
    """Follows one redirect of the kind that a standby Vault sends, but never from HTTPS down to HTTP."""
    timeout = aiohttp.ClientTimeout(total=sdk.DEADLINE, connect=sdk.SOCKET_TIMEOUT, sock_read=sdk.SOCKET_TIMEOUT)
    try:
        chosen_proxy = parse_proxy(proxy, "the proxy") if proxy else None
        async with Session(tls, proxy=chosen_proxy, headers=headers, timeout=timeout, auto_decompress=False) as session:
            for may_redirect in (True, False):
                async with await session.request(
                    method,
                    url,
                    json=body,
                    skip_auto_headers=("Accept-Encoding",),
                    server_hostname=server_name if url.scheme == "https" else None,
                ) as response:
                    moved = url.join(URL(response.headers.get("Location", "")))
                    if not (may_redirect and response.status == 307 and moved.scheme in ("https", url.scheme)):
                        return _answer(response.status, await _read(response))
                    url = moved
    except (aiohttp.ClientConnectionError, TimeoutError) as error:
        raise ServiceUnreachable(f"{url.origin()} is unreachable: {describe(error)}") from None
    except NetworkConfigError as error:
        raise CredentialError(f"cannot reach {url.origin()}: {error}") from None
    except (aiohttp.ClientError, ValueError) as error:  # these quote what was sent or received
        raise CredentialError(f"the exchange with {url.origin()} failed: {type(error).__name__}") from None
    raise AssertionError("the second turn returns")


def text_at(answer: Any, *path: str) -> str:
    """Returns the string at `path` in a service's answer."""
    for step in path:
        answer = answer.get(step) if isinstance(answer, dict) else None
    if not isinstance(answer, str) or not answer:
        raise CredentialError(f"the answer has no {'.'.join(path)}")
    return answer


async def _read(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _MAX_ANSWER_BYTES:
            raise CredentialError(f"the answer of {response.url.origin()} is larger than 1 MiB")
    return bytes(data)


class _Detail(msgspec.Struct):
    message: str = ""


class _Complaint(msgspec.Struct):
    errors: list[str] = []  # Vault
    error: _Detail | None = None  # Google and Azure


def _answer(status: int, data: bytes) -> Json:
    """Returns a service's answer, or raises its refusal.

    Of a refusal only the known fields are quoted, so that a status cannot be used to read internal pages.
    """
    try:
        if 200 <= status < 300:
            return msgspec.json.decode(data, type=dict[str, Any])
        complaint = msgspec.json.decode(data, type=_Complaint)
        reason = complaint.error.message if complaint.error else "; ".join(complaint.errors)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        reason = "not the JSON expected"
    raise ServiceRefused(f"HTTP {status}: {sdk.brief(reason[:2000])}", status)
