"""A command's connection, and the Kustomizations that its arguments name."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.cli.cluster.selection import Selection
from kustos.cli.output import Failure, progress
from kustos.diagnose.access import Access
from kustos.diagnose.reader import Reader, as_kustomization
from kustos.kube.client import Cluster
from kustos.kube.errors import ApiError, KubeError, Unreachable
from kustos.kube.kubeconfig import load_config
from kustos.kube.resource import KUSTOMIZATIONS, Resource

MOST_SUGGESTED = 3


class Session:
    def __init__(self, target: Selection, access: Access) -> None:
        self.target = target
        self.access = access
        self.cluster = access.local
        self.client = access.local.client
        self.namespace = target.namespace or access.local.config.namespace

    @property
    def scope(self) -> str:
        """The namespace to list, or empty for all."""
        return "" if self.target.all_namespaces else self.namespace

    @property
    def nothing_found(self) -> str:
        place = f"in namespace {self.scope}; -A looks in all" if self.scope else "in any namespace"
        return f"No {'matching ' if self.target.selector else ''}Kustomizations {place}."

    def reader(self) -> Reader:
        return Reader(self.access)

    def key(self, name: str) -> Key:
        """Returns the key for `NAME` or `NAMESPACE/NAME`."""
        namespace, _, bare = name.rpartition("/")
        if namespace.lower().partition(".")[0] in ("ks", "kustomization", "kustomizations"):
            namespace = ""  # As kubectl, and `-o name`, spell it.
        if namespace and self.target.namespace not in (None, namespace):
            raise Failure(f"{name} is not in the namespace that -n names, {self.target.namespace}")
        return Key(namespace or self.namespace, bare)

    async def kustomization(self, name: str) -> Kustomization:
        return as_kustomization(await self._named(self.key(name)))

    async def select(self, names: Sequence[str] = ()) -> list[Json]:
        """Returns the Kustomizations that are named, or else all that the options take in."""
        if names and (self.target.all_namespaces or self.target.selector):
            raise Failure("give either names, or -A and -l")
        if names:
            return [await self._named(key) for key in dict.fromkeys(map(self.key, names))]
        found: list[Json] = []
        with progress("Listing Kustomizations") as report:
            try:
                async for page in self.client.pages(KUSTOMIZATIONS, self.scope, selector=self.target.selector):
                    found += map(_decode, page.items or ())
                    report(f"Listing Kustomizations: {len(found)}")
            except ApiError as error:
                raise about_the_kind(error) from None
        return found

    async def names_of(self, resource: Resource, namespace: str) -> list[str]:
        pages = self.client.pages(resource, namespace, metadata_only=True)
        return [_decode(item)["metadata"]["name"] async for page in pages for item in page.items or ()]

    async def _named(self, key: Key) -> Json:
        try:
            obj = await self.client.find(KUSTOMIZATIONS, key)
        except ApiError as error:
            raise about_the_kind(error) from None
        if obj is None:
            raise Failure(f"Kustomization {key.name!r} not found in namespace {key.namespace}{await self._hint(key)}")
        obj["metadata"].pop("managedFields", None)
        return obj

    async def _hint(self, key: Key) -> str:
        with contextlib.suppress(KubeError):
            if found := await self.client.list_all(KUSTOMIZATIONS, field_selector=f"metadata.name={key.name}"):
                return "; try " + " or ".join(f"-n {each['metadata']['namespace']}" for each in found[:MOST_SUGGESTED])
        return ""


def _decode(item: msgspec.Raw) -> Json:
    obj: Json = msgspec.json.decode(item)
    obj["metadata"].pop("managedFields", None)
    return obj


@contextlib.asynccontextmanager
async def open_session(target: Selection, *, read_only: bool = False) -> AsyncIterator[Session]:
    config = dataclasses.replace(load_config(target.kubeconfig, target.context), read_only=read_only)
    async with Cluster(config) as cluster, Access(cluster) as access:
        yield Session(target, access)


def about_the_kind(error: KubeError) -> KubeError:
    """Rewords an error from a request for Kustomizations."""
    if isinstance(error, ApiError) and error.code == 404:
        return KubeError("this cluster does not serve Kustomizations; is Flux installed, and is the context right?")
    return error


def explain_error(error: KubeError) -> str:
    if isinstance(error, Unreachable):
        return f"cannot reach the cluster: {error}"
    if isinstance(error, ApiError) and error.code == 401:
        return "the cluster does not accept your credentials; log in again, or check --context"
    return str(error)
