"""`--crds`: the CRDs and Namespaces that a cluster has from elsewhere than the repository."""

import asyncio
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kustos.api.meta import Json
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig
from kustos.kube.errors import KubeError
from kustos.kube.resource import CRDS, NAMESPACES
from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.http import download
from kustos.kustomize.remote.urls import redact
from kustos.yamlio import YamlError, load_all_yaml11

_DOWNLOAD_SECONDS = 120


class SupplyError(Exception):
    """What `--crds` names cannot be used."""


def from_files(path: Path) -> list[Json]:
    """Reads a file, or every YAML and JSON file below a folder."""
    files = sorted(each for each in path.rglob("*") if each.suffix in (".yaml", ".yml", ".json") and each.is_file())
    try:
        found = [obj for file in (files if path.is_dir() else [path]) for obj in _read(file.read_bytes(), str(file))]
    except OSError as error:
        raise SupplyError(f"{error.filename}: {error.strerror}") from None
    return _some(found, str(path))


def from_url(url: str) -> list[Json]:
    try:
        return _some(_read(download(url, _DOWNLOAD_SECONDS, threading.Event()), redact(url)), redact(url))
    except RemoteError as error:
        raise SupplyError(str(error)) from None


def from_cluster(config: ClusterConfig) -> list[Json]:
    """Lists a cluster's CRDs and Namespaces, and does nothing else to it."""

    async def read() -> list[Json]:
        async with Cluster(config) as cluster:
            return [
                item | {"apiVersion": resource.api_version, "kind": resource.kind}
                for resource in (CRDS, NAMESPACES)
                for item in await cluster.client.list_all(resource)
            ]

    try:
        return list(_definitions(asyncio.run(read())))
    except KubeError as error:
        raise SupplyError(str(error)) from None


def _read(data: bytes, name: str) -> list[Json]:
    try:
        return list(_definitions(load_all_yaml11(data, name)))
    except YamlError as error:
        raise SupplyError(str(error)) from None


def _some(found: list[Json], name: str) -> list[Json]:
    if not found:
        raise SupplyError(f"{name} holds no CustomResourceDefinition and no Namespace")
    return found


def _definitions(documents: list[Any]) -> Iterator[Json]:
    """Yields the CRDs and Namespaces, without what a cluster has added to them."""
    for obj in documents:
        if isinstance(obj, dict) and isinstance(obj.get("items"), list):
            yield from _definitions(obj["items"])
            continue
        try:
            ref = ObjectRef.of(obj)
        except (LookupError, TypeError, AttributeError):
            continue
        if ref.group_kind in (CRD_KIND, NAMESPACE_KIND):
            kept = {part: obj["metadata"].get(part) for part in ("name", "labels", "annotations")}
            yield {part: value for part, value in obj.items() if part != "status"} | {"metadata": kept}
