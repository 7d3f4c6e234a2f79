"""Every Kustomization, other shards' included, and who refers to or holds what."""

from collections.abc import Callable, Hashable, Iterator

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE
from kustos.api.refs import ObjectRef
from kustos.controller.store import Index, Store

LOCAL = ""

Listener = Callable[[Key, Kustomization | None, Kustomization | None], None]


def cluster_of(ks: Kustomization) -> str:
    """Names the cluster that a Kustomization applies to, by the kubeconfig that leads there."""
    config = ks.spec.kube_config
    if config is None:
        return LOCAL
    if config.secret_ref:
        return f"Secret/{ks.metadata.namespace}/{config.secret_ref.name}/{config.secret_ref.key}"
    return f"ConfigMap/{ks.metadata.namespace}/{config.config_map_ref.name if config.config_map_ref else ''}"


class Catalog:
    def __init__(self) -> None:
        self.store = Store(Kustomization, self._changed)
        self.listeners: list[Listener] = []
        self._references = Index()
        self._holdings = Index()

    def get(self, key: Key) -> Kustomization | None:
        return self.store.get(key)

    def users_of(self, kind: str, key: Key) -> list[Kustomization]:
        """Of a source, a ConfigMap or a Secret."""
        return self._resolve(self._references[kind, key])

    def dependants_of(self, key: Key) -> list[Kustomization]:
        return self._resolve(self._references[key])

    def claimants_of(self, cluster: str, entry_id: str) -> Iterator[Key]:
        return self._holdings[_claim(cluster, entry_id)]

    def holders_in(self, cluster: str, container: str | tuple[str, str]) -> Iterator[Key]:
        """Those whose inventory has objects in a namespace, or of a group and kind."""
        return self._holdings[cluster, container]

    def ancestors_of(self, ks: Kustomization) -> Iterator[Kustomization]:
        """The Kustomization that applies this one, and so on upwards."""
        seen = {ks.key}
        while labels := ks.metadata.labels:
            parent = self.get(Key(labels.get(OWNER_NAMESPACE, ""), labels.get(OWNER_NAME, "")))
            if parent is None or parent.key in seen:
                return
            seen.add(parent.key)
            yield (ks := parent)

    def _resolve(self, keys: Iterator[Key]) -> list[Kustomization]:
        return [ks for key in keys if (ks := self.get(key))]

    def _changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        same_spec = old is not None and new is not None and old.spec == new.spec
        if not same_spec:
            self._references.update(key, _references(old), _references(new))
        if not (same_spec and old and new and old.status.inventory == new.status.inventory):
            self._holdings.update(key, _holdings(old), _holdings(new))
        for listener in self.listeners:
            listener(key, old, new)


def _claim(cluster: str, entry_id: str) -> str:
    return f"{cluster} {entry_id}" if cluster else entry_id


def _holdings(ks: Kustomization | None) -> Iterator[Hashable]:
    if ks is None:
        return
    cluster = cluster_of(ks)
    for entry in ks.status.entries:
        yield _claim(cluster, entry.id)
        try:
            ref = ObjectRef.parse(entry.id)
        except ValueError:
            continue
        yield cluster, ref.group_kind
        if ref.namespace:
            yield cluster, ref.namespace


def _references(ks: Kustomization | None) -> Iterator[Hashable]:
    if ks is None:
        return
    spec, namespace = ks.spec, ks.metadata.namespace
    yield ks.source_key
    yield from ks.dependency_keys
    for reference in spec.post_build.substitute_from if spec.post_build else ():
        yield reference.kind, Key(namespace, reference.name)
    for kind, named in (
        ("Secret", spec.decryption and spec.decryption.secret_ref),
        ("Secret", spec.kube_config and spec.kube_config.secret_ref),
        ("ConfigMap", spec.kube_config and spec.kube_config.config_map_ref),
    ):
        if named:
            yield kind, Key(namespace, named.name)
