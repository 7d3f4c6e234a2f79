"""Where a cluster is, and how to prove who is calling."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from kustos.network.tls import Tls

Headers = Sequence[tuple[str, str]]


async def _anonymous() -> Headers:
    return ()


@dataclass(frozen=True)
class ClusterConfig:
    server: str
    # With none, the system's authorities are trusted.
    tls: Tls | None = None
    # Asked before every request, so that tokens can rotate. It must be cheap.
    headers: Callable[[], Awaitable[Headers]] = field(default=_anonymous, repr=False)
    # Told of a 401, so that a cached token can be dropped.
    on_unauthorized: Callable[[], None] | None = None
    server_name: str | None = None
    # With none, the environment's proxy is used.
    proxy: str | None = field(default=None, repr=False)
    namespace: str = "default"
    # Which settings were ignored. Errors add the first to a 401 or 403, and the second to a failed verification.
    credential_hint: str = ""
    trust_hint: str = ""
    # The name of the kubeconfig's context, by which people know the cluster.
    context: str = ""
    # For a workload identity: what it was made from, which holds no secret and is the same in every process.
    origin: str = ""
    # With this, the transport sends nothing but reads and dry-runs.
    read_only: bool = False


def read_only(config: ClusterConfig) -> ClusterConfig:
    """Returns a configuration through which the cluster cannot be changed."""
    return replace(config, read_only=True)
