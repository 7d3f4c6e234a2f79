"""Whether the API server's answers count. One that is starting lacks its custom kinds, and may deny any request."""

from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError


async def is_server_ready(client: TenantClient) -> bool:
    """Asks the server itself. Raises KubeError if it does not answer."""
    try:
        # Not as the tenant, whom a starting server denies even this.
        await client.impersonating("").request("GET", "/readyz", accept="*/*", attempts=1)
    except ApiError as error:
        return error.code in (401, 403, 404)  # A proxy may hide the route.
    return True


async def require_ready_server(client: TenantClient) -> None:
    """Raises a KubeError unless the server is ready."""
    if not await is_server_ready(client):
        raise KubeError("the API server is not ready", transient=True)
