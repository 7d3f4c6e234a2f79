"""A small blocking client. It shares no code with the controller's, so it can be used to check that one's work."""

import builtins
import http.client
import json
import select
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode, urlsplit

from kustos.localcluster.errors import RequestFailed

Object = dict[str, Any]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class _Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool


class Admin:
    """A kind is `Kind`, `Kind.group` or `Kind.version.group`. A namespace left out is `self.namespace`."""

    def __init__(self, server: str, token: str, ca_file: Path, namespace: str = "default") -> None:
        self.namespace = namespace
        self._token = token
        self._connection = http.client.HTTPSConnection(
            urlsplit(server).netloc, context=ssl.create_default_context(cafile=ca_file), timeout=90
        )
        self._lock = threading.Lock()
        self._resources: dict[str, _Resource] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Any:
        """Sends a request, and returns the reply, parsed if it is JSON. Raises RequestFailed on an error status."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "User-Agent": "sandbox",
            **(headers or {}),
        }
        with self._lock:
            if self._connection.sock and select.select([self._connection.sock], [], [], 0)[0]:
                self._connection.close()  # readable while idle: the server has hung up
            try:
                self._connection.request(method, path, None if body is None else json.dumps(body), headers)
                response = self._connection.getresponse()
                text = response.read().decode()
            except BaseException:
                self._connection.close()
                raise
        reply = json.loads(text) if "json" in response.getheader("Content-Type", "") else text
        if response.status >= 400:
            raise RequestFailed(response.status, reply.get("message", text) if isinstance(reply, dict) else text)
        return reply

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object:
        return self._call("GET", f"{self.path(kind, namespace)}/{name}")

    def find(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """Reads an object as `get` does, but returns None where the object or its kind does not exist."""
        try:
            return self.get(kind, name, namespace)
        except RequestFailed as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind: str, namespace: str | None = None, **query: str) -> builtins.list[Object]:
        """Lists objects. The namespace "" means all. The query takes `labelSelector` and `fieldSelector`."""
        items: builtins.list[Object] = self._call("GET", self.path(kind, namespace), **query)["items"]
        return items

    def create(self, obj: Object, *, manager: str = "sandbox") -> Object:
        return self._call("POST", self._collection_of(obj), obj, fieldManager=manager)

    def apply(self, obj: Object, *, manager: str = "sandbox") -> Object:
        """Applies an object on the server, taking over conflicting fields."""
        path = f"{self._collection_of(obj)}/{obj['metadata']['name']}"
        return self._call("PATCH", path, obj, "application/apply-patch+yaml", fieldManager=manager, force="true")

    def patch(
        self,
        kind: str,
        name: str,
        patch: Object | builtins.list[Object],
        namespace: str | None = None,
        *,
        subresource: str = "",
        manager: str = "sandbox",
    ) -> Object:
        """Sends a merge patch, or a JSON Patch if given a list."""
        path = f"{self.path(kind, namespace)}/{name}/{subresource}".rstrip("/")
        flavour = "merge" if isinstance(patch, dict) else "json"
        return self._call("PATCH", path, patch, f"application/{flavour}-patch+json", fieldManager=manager)

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        self._call("DELETE", f"{self.path(kind, namespace)}/{name}", {"propagationPolicy": "Background"})

    def path(self, kind: str, namespace: str | None = None) -> str:
        """Returns the path of the kind's collection."""
        if not self.serves(kind):
            raise RequestFailed(404, f"the server has no kind {kind}")
        resource = self._resources[kind]
        namespace = self.namespace if namespace is None else namespace
        root = "apis" if "/" in resource.api_version else "api"
        scope = f"namespaces/{namespace}/" if resource.namespaced and namespace else ""
        return f"/{root}/{resource.api_version}/{scope}{resource.plural}"

    def serves(self, kind: str) -> bool:
        if kind not in self._resources:
            self._resources = self._discover()
        return kind in self._resources

    def _discover(self) -> dict[str, _Resource]:
        """Returns each kind under all its spellings. The first of a spelling wins: core, and preferred versions."""
        resources: dict[str, _Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
                group_name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    api_version = f"{group_name}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", ()):
                        kind = entry.get("responseKind", {}).get("kind")
                        resource = _Resource(api_version, entry["resource"], entry["scope"] == "Namespaced")
                        for spelling in (kind, f"{kind}.{group_name}", f"{kind}.{version['version']}.{group_name}"):
                            resources.setdefault(spelling, resource)
        return resources

    def _collection_of(self, obj: Object) -> str:
        group, _, version = obj["apiVersion"].rpartition("/")
        return self.path(f"{obj['kind']}.{version}.{group}", obj["metadata"].get("namespace"))

    def _call(
        self, method: str, path: str, body: object = None, content_type: str = "application/json", **query: str
    ) -> Object:
        reply: Object = self.request(method, f"{path}?{urlencode(query)}", body, {"Content-Type": content_type})
        return reply
