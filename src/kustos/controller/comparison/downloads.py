"""Downloads artifacts from outside the cluster, where source-controller's address means nothing."""

import re
from collections.abc import Callable
from typing import IO

import aiohttp
from yarl import URL

from kustos.api.errors import ArtifactError
from kustos.artifacts.archive import Limits
from kustos.artifacts.download import Downloader
from kustos.kube.errors import KubeError
from kustos.kube.resource import Resource
from kustos.kube.transport import Transport

_SERVICES = Resource("", "v1", "Service", "services")
_SERVICE_HOST = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc(\..*)?")
_ADVICE = "run preflight as a Job, or set SOURCE_CONTROLLER_LOCALHOST to a port-forward"


def proxy_path(url: URL) -> str:
    """Returns the path under which the API server proxies a Service's URL. Empty for any other URL."""
    match = _SERVICE_HOST.fullmatch(url.host or "")
    if not match or ".." in url.path.split("/"):
        return ""
    service = f"{'https:' if url.scheme == 'https' else ''}{match[1]}:{url.port}"
    return _SERVICES.path(match[2], service, "proxy") + url.raw_path_qs


class ThroughApiServer(Downloader):
    """Reaches a Service through the API server's proxy, and any other address directly."""

    def __init__(self, transport: Transport, *, retries: int) -> None:
        super().__init__(retries=retries, max_bytes=Limits().archive_bytes)
        self._transport = transport
        self._answered: set[str | None] = set()
        # A network policy may drop the proxy's packets, and each source would then wait for its own time-out.
        self._silent: dict[str | None, str] = {}

    async def fetch(self, url: str, digest: str, into: IO[bytes], on_retry: Callable[[str], None]) -> None:
        host = url.partition("//")[2].partition("/")[0]
        if host in self._silent and host not in self._answered:
            raise ArtifactError(self._silent[host])
        try:
            await super().fetch(url, digest, into, on_retry)
        except ArtifactError as error:
            if not _SERVICE_HOST.fullmatch(host.partition(":")[0]) or not str(error).startswith("failed to download"):
                raise
            if error.transient:
                self._silent[host] = f"failed to download archive: {host} does not answer; {_ADVICE}"
            raise ArtifactError(f"{error}; {_ADVICE}") from None
        self._answered.add(host)

    async def _get(self, url: URL) -> aiohttp.ClientResponse:
        if not (path := proxy_path(url)):
            return await super()._get(url)
        try:
            return await self._transport.download(path)
        except KubeError as error:
            raise ArtifactError(str(error)) from None
