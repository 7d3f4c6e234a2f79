"""Every Kustomization, other shards' included, indexed by what it refers to and by what its inventory has."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import islice

from kustos.api.clock import Clock
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import GROUP, KIND
from kustos.api.objects import OPTED_OUT, marks_of, owner_of
from kustos.api.refs import ObjectRef
from kustos.cache.store import Index, Store

LOCAL = ""

_DELETING, _REMOTE = "deleting", "remote"
_KUSTOMIZATION_SUFFIX = f"_{GROUP}_{KIND}"

Listener = Callable[[Key, Kustomization | None, Kustomization | None], None]


def cluster_of(ks: Kustomization) -> str:
    """Names the cluster that a Kustomization applies to, by the reference to its kubeconfig. It may have aliases."""
    config = ks.spec.kube_config
    if config is None:
        return LOCAL
    if config.secret_ref:
        return f"Secret/{ks.metadata.namespace}/{config.secret_ref.name}/{config.secret_ref.key}"
    return f"ConfigMap/{ks.metadata.namespace}/{config.config_map_ref.name if config.config_map_ref else ''}"


def child_keys(ks: Kustomization) -> Iterator[Key]:
    """Yields the Kustomizations of the controller's own cluster that an inventory has."""
    for entry in ks.status.entries if cluster_of(ks) == LOCAL else ():
        if entry.id.endswith(_KUSTOMIZATION_SUFFIX):
            namespace, _, name = entry.id.removesuffix(_KUSTOMIZATION_SUFFIX).partition("_")
            yield Key(namespace, name)


class KustomizationCache:
    def __init__(self, clock: Clock) -> None:
        self.store = Store(Kustomization, self._changed, clock)
        self.listeners: list[Listener] = []
        self._references = Index()
        self._holdings = Index()
        self._children = Index()
        self._aliases: dict[str, Collection[str]] = {}

    def get(self, key: Key) -> Kustomization | None:
        return self.store.get(key)

    def users_of(self, kind: str, key: Key) -> list[Kustomization]:
        """Returns those that refer to a source, a ConfigMap or a Secret."""
        return self._resolve(self._references[kind, key])

    def dependants_of(self, key: Key) -> list[Kustomization]:
        return self._resolve(self._references[key])

    def other_users_of_source(self, ks: Kustomization, *, at_most: int) -> list[Kustomization]:
        others = (key for key in self._references[ks.source_key] if key != ks.key)
        return self._resolve(islice(others, at_most))

    def claimants_of(self, cluster: str, entry_id: str) -> list[Kustomization]:
        """Returns those whose inventory has an entry."""
        return self._resolve(key for name in self.names_of(cluster) for key in self._holdings[_claim(name, entry_id)])

    def holders_in(self, cluster: str, container: str | tuple[str, str]) -> list[Kustomization]:
        """Returns those whose inventory has objects in a namespace, or of a group and kind."""
        return self._resolve(key for name in self.names_of(cluster) for key in self._holdings[name, container])

    def names_of(self, cluster: str) -> Collection[str]:
        """Returns all the references that are known to lead to the same cluster as this one."""
        return self._aliases.get(cluster) or (cluster,)

    def set_aliases(self, clusters: Iterable[Iterable[str]]) -> None:
        """Takes the references of some clusters. Any other that is still in use keeps its aliases."""
        in_use = {LOCAL, *self.one_for_each_kubeconfig()}
        self._aliases = {name: names for name, names in self._aliases.items() if name in in_use}
        self._aliases |= {name: names for names in (dict.fromkeys(sorted(each)) for each in clusters) for name in names}

    def one_for_each_kubeconfig(self) -> dict[str, Kustomization]:
        """Returns a user of each reference to a kubeconfig."""
        return {cluster_of(ks): ks for ks in self._resolve(self._references[_REMOTE])}

    def ancestors_of(self, ks: Kustomization) -> Iterator[Kustomization]:
        """Yields the Kustomization that applies this one, and so on upwards."""
        seen = {ks.key}
        while (key := owner_of(ks.metadata.labels)) and key not in seen and (parent := self.get(key)):
            seen.add(key)
            yield (ks := parent)

    def descendants_of(self, roots: Iterable[Kustomization]) -> list[Kustomization]:
        """Returns the roots, and every Kustomization that their deletion would delete in turn."""
        found = {each.key: each for each in roots}
        pending = list(found.values())
        for parent in pending:
            for key in child_keys(parent) if parent.deletes_on_finalization else ():
                child = self.get(key)
                if child and key not in found and _is_prunable_by(child, parent):
                    found[key] = child
                    pending.append(child)
        return pending

    def dropped_by(self, parent: Kustomization) -> list[Kustomization]:
        """Returns those that a parent may prune, and that its inventory no longer has."""
        tracked = set(child_keys(parent))
        children = self._resolve(self._children[parent.key])
        return [each for each in children if _is_prunable_by(each, parent) and each.key not in tracked]

    def deleting(self) -> list[Kustomization]:
        return self._resolve(self._references[_DELETING])

    def _resolve(self, keys: Iterator[Key]) -> list[Kustomization]:
        return [ks for key in keys if (ks := self.get(key))]

    def _changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        same_spec = old is not None and new is not None and (old.spec, old.is_deleting) == (new.spec, new.is_deleting)
        if not same_spec:
            self._references.update(key, _references(old), _references(new))
        if not (same_spec and old and new and old.status.inventory == new.status.inventory):
            self._holdings.update(key, _holdings(old), _holdings(new))
        if not (old and new and old.metadata.labels == new.metadata.labels):
            self._children.update(key, _parent(old), _parent(new))
        for listener in self.listeners:
            listener(key, old, new)


def _is_prunable_by(child: Kustomization, parent: Kustomization) -> bool:
    metadata = child.metadata
    marks = marks_of({"metadata": {"labels": metadata.labels, "annotations": metadata.annotations}})
    return owner_of(metadata.labels) == parent.key and not marks & OPTED_OUT


def _parent(ks: Kustomization | None) -> Iterator[Key]:
    if ks and (owner := owner_of(ks.metadata.labels)):
        yield owner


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
    if ks.is_deleting:
        yield _DELETING
    if spec.kube_config:
        yield _REMOTE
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
