"""Whether the API server's answers count. One that is starting lacks its custom kinds, and may deny any request."""

from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError


async def is_server_ready(client: TenantClient) -> bool:
    """Asks the server itself. Raises KubeError if it does not answer."""
    try:
        await client.request("GET", "/readyz", accept="*/*", attempts=1)
    except ApiError as error:
        return error.code in (401, 403, 404)  # A proxy may hide the route.
    return True
