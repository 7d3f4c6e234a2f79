"""Where a cluster is, and how to prove who is calling."""

import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

Headers = Sequence[tuple[str, str]]


async def _anonymous() -> Headers:
    return ()


@dataclass(frozen=True)
class ClusterConfig:
    server: str
    tls: ssl.SSLContext | None = None
    # Asked before every request, so that tokens can rotate. It must be cheap.
    headers: Callable[[], Awaitable[Headers]] = field(default=_anonymous, repr=False)
    # Told of a 401, so that a cached token can be dropped.
    on_unauthorized: Callable[[], None] | None = None
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    namespace: str = "default"
