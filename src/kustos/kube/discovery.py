"""Which kinds a cluster serves. Every miss is checked against the server before it is believed."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from kustos.api.meta import Json, split_api_version
from kustos.kube.errors import ApiError, KubeError, NoSuchKind, Unreachable
from kustos.kube.resource import Resource
from kustos.kube.transport import Request, Transport

SHORTEST_GAP = 0.25
TIMEOUT = 20.0

_ACCEPT = ",".join(
    [
        *(
            f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            for version in ("v2", "v2beta1")
        ),
        "application/json",
    ]
)


@dataclass
class _Listing:
    """What `/api` or `/apis` serves. The preferred version of a kind comes first."""

    kinds: dict[tuple[str, str], list[Resource]] = field(default_factory=dict)
    # One version of each kind whose objects can be listed and deleted.
    stored: dict[tuple[str, str], Resource] = field(default_factory=dict)
    broken_groups: set[str] = field(default_factory=set)
    etag: str = ""

    def add(self, served: Iterable[tuple[Resource, Collection[str]]]) -> None:
        """Takes resources with their verbs. Where two serve one kind, the one that can be applied comes first."""
        for resource, verbs in sorted(served, key=lambda each: "patch" not in each[1]):
            self.kinds.setdefault((resource.group, resource.kind), []).append(resource)
            if "list" in verbs and "delete" in verbs:
                self.stored.setdefault((resource.group, resource.kind), resource)


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._listings = {"/api": _Listing(), "/apis": _Listing()}
        self._lock = asyncio.Lock()
        self._attempted_at = float("-inf")
        self._failure: KubeError | None = None

    def known(self, group: str, kind: str, version: str = "") -> Resource | None:
        """Returns a kind's resource from the last discovery alone. With no version, it is the preferred one."""
        for resource in self._listings["/apis" if group else "/api"].kinds.get((group, kind), ()):
            if not version or resource.version == version:
                return resource
        return None

    def groups_with(self, kind: str) -> set[str]:
        """Returns the API groups that have this kind, from the last discovery alone."""
        return {group for listing in self._listings.values() for group, each in listing.kinds if each == kind}

    def kinds_in(self, group: str) -> list[str]:
        """Returns a group's kinds, as of the last discovery."""
        return [kind for each, kind in self._listings["/apis" if group else "/api"].kinds if each == group]

    def spelling_of(self, group: str, kind: str) -> str:
        """Returns a kind as the server spells it. client-go takes one in lower case too, so specs have those."""
        if self.known(group, kind):
            return kind
        kinds = self._listings["/apis" if group else "/api"].kinds
        return next((name for each, name in kinds if each == group and name.lower() == kind.lower()), kind)

    def namespaced_resources(self) -> list[Resource]:
        """Returns what the deletion of a Namespace deletes, from the last discovery, less groups that are down."""
        return [
            resource
            for listing in self._listings.values()
            for resource in listing.stored.values()
            if resource.namespaced and resource.group not in listing.broken_groups
        ]

    async def find(self, group: str, kind: str, version: str = "") -> Resource:
        """Returns a kind's resource. Raises NoSuchKind only where a fresh discovery does not list it."""
        if resource := self.known(group, kind, version):
            return resource
        await self.refresh()
        if resource := self.known(group, kind, version):
            return resource
        if group in self._listings["/apis" if group else "/api"].broken_groups:
            raise KubeError(f'cannot look up kind "{kind}": the API group "{group}" is not answering')
        place = f'version "{f"{group}/{version}" if group else version}"' if version else f'group "{group}"'
        raise NoSuchKind(f'no matches for kind "{kind}" in {place}')

    async def refresh(self) -> None:
        """Asks the server what it serves. Callers share a discovery, but only one that began after they asked."""
        loop = asyncio.get_running_loop()
        asked_at = loop.time()
        async with self._lock:
            if self._attempted_at <= asked_at:
                await asyncio.sleep(max(0.0, self._attempted_at + SHORTEST_GAP - loop.time()))
                began_at = loop.time()
                try:
                    self._listings = {path: await self._read(path) for path in self._listings}
                    self._failure = None
                except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
                    self._failure = KubeError(f"{self._transport.host} does not answer as a Kubernetes API server")
                except KubeError as error:
                    self._failure = error
                self._attempted_at = began_at
            if self._failure:
                # Callers stop at Unreachable, where they would otherwise ask again for each object.
                message = f"API discovery failed: {self._failure}"
                if isinstance(self._failure, Unreachable):
                    raise Unreachable(message, timed_out=self._failure.timed_out) from self._failure
                raise KubeError(message, transient=self._failure.transient) from self._failure

    async def _read(self, path: str) -> _Listing:
        previous = self._listings[path]
        headers = [("Accept", _ACCEPT), *([("If-None-Match", previous.etag)] if previous.etag else [])]
        response = await self._transport.send(Request("GET", path, headers=headers, timeout=TIMEOUT))
        if response.code == 304:
            return previous
        document: Json = msgspec.json.decode(response.body)
        if document["kind"] == "APIGroupDiscoveryList":
            return _from_aggregated(document, response.etag)
        if path == "/api":
            return await self._read_each(path, document["versions"])
        versions = [version["groupVersion"] for group in document["groups"] for version in group["versions"]]
        return await self._read_each(path, versions)

    async def _read_each(self, path: str, api_versions: list[str]) -> _Listing:
        """Reads each API version by itself, for servers and proxies without aggregated discovery."""
        listing = _Listing()
        for api_version in api_versions:
            group, version = split_api_version(api_version)
            try:
                response = await self._transport.send(
                    Request("GET", f"{path}/{api_version}", timeout=TIMEOUT, attempts=1)
                )
            except ApiError:
                listing.broken_groups.add(group)
                continue
            listing.add(
                (Resource(group, version, each["kind"], each["name"], each["namespaced"]), each.get("verbs") or ())
                for each in msgspec.json.decode(response.body).get("resources") or ()
                if "/" not in each["name"]
            )
        return listing


def _from_aggregated(document: Json, etag: str) -> _Listing:
    listing = _Listing(etag=etag)
    for item in document.get("items") or ():
        group = item.get("metadata", {}).get("name", "")
        for served in item.get("versions") or ():
            if served.get("freshness") == "Stale":
                listing.broken_groups.add(group)
            listing.add(
                (
                    Resource(group, served["version"], kind, each["resource"], each["scope"] == "Namespaced"),
                    each.get("verbs") or (),
                )
                for each in served.get("resources") or ()
                if (kind := (each.get("responseKind") or {}).get("kind"))
            )
    return listing
