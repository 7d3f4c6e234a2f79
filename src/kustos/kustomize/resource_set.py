"""The objects of a kustomization in order, indexed so that no look-up by name scans them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from kustos.kustomize.context import Context
from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import Target
from kustos.kustomize.resource import Id, Resource
from kustos.kustomize.selectors import Selector, is_literal


class ResourceSet:
    """The indexes only ever grow, and every hit is checked, so a step need only `notice` what it may have renamed."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._positions: dict[Resource, int] = {}
        self._counter = count()
        self._schema_chosen = context.schema.chosen
        self._unindexed: dict[Resource, None] = {}
        self._index: defaultdict[Id | str, dict[Resource, None]] = defaultdict(dict)

    def __iter__(self) -> Iterator[Resource]:
        return iter(list(self._positions))

    def __len__(self) -> int:
        return len(self._positions)

    def add(self, resource: Resource) -> None:
        self._positions[resource] = next(self._counter)
        self.notice(resource)
        self.refuse_twins(resource)

    def extend(self, resources: Iterable[Resource]) -> None:
        for resource in resources:
            self.add(resource)

    def remove(self, resource: Resource) -> None:
        del self._positions[resource]

    def notice(self, resource: Resource) -> None:
        self._unindexed[resource] = None

    def refuse_twins(self, resource: Resource) -> None:
        identity = resource.id
        for other in self._hits(identity):
            if other is not resource and other.id == identity:
                first, second = sorted((resource, other), key=self._positions.__getitem__)
                raise BuildError(f"{second} is already defined as {first}")

    def ever_known_as(self, identity: Id) -> list[Resource]:
        return [resource for resource in self._hits(identity) if identity in resource.ids()]

    def perhaps_named(self, name: str) -> list[Resource]:
        """Returns, in order, at least the objects that have ever had this name; or all of them for no name."""
        return sorted(self._hits(name), key=self._positions.__getitem__) if name else list(self._positions)

    def candidates(self, name_pattern: str) -> list[Resource]:
        return self.perhaps_named(name_pattern if is_literal(name_pattern) else "")

    def select(self, target: Target) -> list[Resource]:
        """Returns the objects that a target selects.

        A target's name and namespace may each be the original or the current one.
        """
        selector = Selector.of(target)
        selected = []
        for resource in self.candidates(target.name):
            if selector.matches_type(*resource.gvk):
                ids = resource.ids()
                if (
                    (selector.name(ids[0].name) or selector.name(ids[-1].name))
                    and (selector.namespace(ids[0].scope) or selector.namespace(ids[-1].scope))
                    and (
                        not selector.reads_metadata
                        or selector.matches_metadata(resource.labels(), resource.annotations())
                    )
                ):
                    selected.append(resource)
        return selected

    def _hits(self, key: Id | str) -> list[Resource]:
        if self._schema_chosen != self.context.schema.chosen:  # it may have changed the scope of a kind
            self._schema_chosen = True
            self._unindexed = dict.fromkeys(self._positions)
        for resource in self._unindexed:
            for identity in resource.ids():
                self._index[identity][resource] = self._index[identity.name][resource] = None
        self._unindexed.clear()
        return [resource for resource in self._index.get(key, ()) if resource in self._positions]
