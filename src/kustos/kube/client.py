"""The verbs of the Kubernetes API, under one identity."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Self

import msgspec

from kustos.api.meta import Json, Key
from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.discovery import Discovery
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.pace import Pace
from kustos.kube.resource import Resource
from kustos.kube.transport import ATTEMPTS, REQUEST_TIMEOUT, Request, Transport

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
METADATA = f"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

# JSON allows these raw. The server reads an apply as YAML, which refuses them or takes them for line breaks.
_NOT_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)


class _ListMeta(msgspec.Struct, rename={"resource_version": "resourceVersion", "next": "continue"}):
    resource_version: str = ""
    next: str = ""


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class BaseClient:
    def __init__(
        self, transport: Transport, discovery: Discovery, identity: Headers = (), timeout: float = REQUEST_TIMEOUT
    ) -> None:
        self._timeout = timeout
        self.discovery = discovery
        self._transport = transport
        self._identity = identity

    @property
    def config(self) -> ClusterConfig:
        return self._transport.config

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
        attempts: int = ATTEMPTS,
    ) -> bytes:
        """Sends a request, and returns the reply's body. `body` is bytes, or anything that encodes as JSON."""
        headers = [*self._identity, ("Accept", accept)]
        if body is not None:
            headers.append(("Content-Type", content_type))
            body = body if isinstance(body, bytes) else msgspec.json.encode(body)
        request = Request(method, path, params, body, headers, timeout or self._timeout, attempts)
        return (await self._transport.send(request)).body

    async def get(self, resource: Resource, key: Key, *, metadata_only: bool = False) -> Json:
        return _object(await self.request("GET", _path(resource, key), accept=METADATA if metadata_only else JSON))

    async def find(self, resource: Resource, key: Key, *, metadata_only: bool = False) -> Json | None:
        """Reads an object. Returns None only where the server says that this very object does not exist."""
        try:
            return await self.get(resource, key, metadata_only=metadata_only)
        except ApiError as error:
            if error.object_missing:
                return None
            raise

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
        size: int = 500,
    ) -> AsyncIterator[Page]:
        """Yields the pages of a list, which together are one consistent snapshot."""
        params = {"limit": str(size), **_selectors(selector, field_selector)}
        accept = METADATA_LIST if metadata_only else JSON
        while True:
            body = await self.request("GET", resource.path(namespace), params=params, accept=accept)
            try:
                page = msgspec.json.decode(body, type=Page)
            except msgspec.DecodeError as error:
                raise KubeError(f"the answer to a list of {resource.plural} is no list: {error}") from error
            yield page
            if not page.metadata.next:
                return
            params["continue"] = page.metadata.next

    async def list_all(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
    ) -> list[Json]:
        pages = self.pages(
            resource, namespace, selector=selector, field_selector=field_selector, metadata_only=metadata_only
        )
        return [msgspec.json.decode(item) async for page in pages for item in page.items or ()]

    def watch(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        since: str,
        seconds: int,
        silence: float,
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
    ) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        params = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            **_selectors(selector, field_selector),
        }
        headers = [*self._identity, ("Accept", METADATA if metadata_only else JSON)]
        return self._transport.stream(Request("GET", resource.path(namespace), params, None, headers, silence))


class Client(BaseClient):
    """Reads and writes. With the controller's own identity, it serves for sources, dependencies, keys and status."""

    async def create(self, resource: Resource, namespace: str, body: Any, *, dry_run: bool = False) -> Json:
        params = {"dryRun": "All"} if dry_run else None
        return _object(await self.request("POST", resource.path(namespace), params=params, body=body))

    async def apply(self, resource: Resource, key: Key, body: Any, *, manager: str, dry_run: bool = False) -> Json:
        """Applies an object on the server, taking conflicting fields over."""
        params = {"fieldManager": manager, "force": "true", **({"dryRun": "All"} if dry_run else {})}
        path, body = _path(resource, key), _as_yaml(body)
        return _object(await self.request("PATCH", path, params=params, body=body, content_type=APPLY_PATCH))

    async def patch(self, resource: Resource, key: Key, patch: Any, *, manager: str, subresource: str = "") -> Json:
        """Patches an object. A list is a JSON Patch; a mapping is a merge patch."""
        content_type = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
        path = _path(resource, key, subresource)
        params = {"fieldManager": manager}
        return _object(await self.request("PATCH", path, params=params, body=patch, content_type=content_type))

    async def delete(self, resource: Resource, key: Key, *, uid: str, resource_version: str) -> None:
        """Deletes only the object as it was read; anything else is a 409."""
        options = {
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid, "resourceVersion": resource_version},
        }
        await self.request("DELETE", _path(resource, key), body=options)


class TenantClient(BaseClient):
    """Reads and dry-runs as a Kustomization's identity. Changing an object takes an `apply.writer.Writer`."""

    async def dry_run_apply(self, resource: Resource, key: Key, body: Any, *, manager: str) -> Json:
        return await self.for_writing().apply(resource, key, body, manager=manager, dry_run=True)

    async def dry_run_create(self, resource: Resource, namespace: str, body: Any) -> Json:
        return await self.for_writing().create(resource, namespace, body, dry_run=True)

    async def may(self, verb: str, resource: Resource, key: Key) -> bool:
        """Asks the server whether this identity has a right. With no name, the right to all objects of the kind."""
        attributes = {"verb": verb, "group": resource.group, "resource": resource.plural, **key._asdict()}
        review = {
            "apiVersion": _ACCESS_REVIEWS.api_version,
            "kind": _ACCESS_REVIEWS.kind,
            "spec": {"resourceAttributes": attributes},
        }
        reply = _object(await self.request("POST", _ACCESS_REVIEWS.path(), body=review))
        return bool((reply.get("status") or {}).get("allowed"))

    def impersonating(self, user: str) -> "TenantClient":
        """Returns a client of the same cluster for another user, or with none, for the configured identity."""
        return TenantClient(self._transport, self.discovery, _impersonation(user), self._timeout)

    def for_writing(self) -> Client:
        """Returns a client that can write as this identity. Only `Writer` asks for one."""
        return Client(self._transport, self.discovery, self._identity, self._timeout)


class Cluster:
    """One API server. Its clients share connections and discovery."""

    def __init__(
        self,
        config: ClusterConfig,
        transport: Transport | None = None,
        *,
        most_in_flight: int = 0,
        pace: Pace | None = None,
    ) -> None:
        self.config = config
        self.pace = pace or Pace()
        self._transport = transport or Transport(config, most_in_flight, self.pace)
        self.discovery = Discovery(self._transport)
        self.client = Client(self._transport, self.discovery)

    def tenant(self, user: str = "", timeout: float = REQUEST_TIMEOUT) -> TenantClient:
        """Returns a client that acts as a tenant.

        With no user to impersonate, the tenant has the configured identity.
        """
        return TenantClient(self._transport, self.discovery, _impersonation(user), min(timeout, REQUEST_TIMEOUT))

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _impersonation(user: str) -> Headers:
    return [("Impersonate-User", user)] if user else []


def _path(resource: Resource, key: Key, subresource: str = "") -> str:
    # Without these, the path would address a whole collection.
    if not key.name:
        raise KubeError(f"{resource.kind} has no name")
    if resource.namespaced and not key.namespace:
        raise KubeError("namespace not specified")
    return resource.path(key.namespace, key.name, subresource)


def _as_yaml(body: Any) -> bytes:
    encoded = body if isinstance(body, bytes) else msgspec.json.encode(body)
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded.decode()).encode()


def _selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}


def _object(body: bytes) -> Json:
    try:
        obj = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        obj = None
    if not isinstance(obj, dict) or not isinstance(obj.get("metadata"), dict):
        raise KubeError("the server's answer is not a Kubernetes object")
    return obj
