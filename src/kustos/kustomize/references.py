"""Name references: a field that names an object follows that object's renames."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

from kustos.kustomize.edit import describe, is_scalar, write_text
from kustos.kustomize.errors import BuildError
from kustos.kustomize.fields import find
from kustos.kustomize.model import FieldSpec, Gvk, NameReference
from kustos.kustomize.resource import CLUSTER, History, Resource
from kustos.yamlio.nodes import Null, text_of

Affixes: TypeAlias = tuple[str, ...]


class _Entry:
    """What is known of an object before any reference changes."""

    __slots__ = ("earlier", "history", "id", "namespace", "original", "resource")

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        ids = resource.ids()
        self.original, self.earlier, self.id = ids[0], ids[:-1], ids[-1]
        self.history = resource.history
        self.namespace = resource.namespace

    def was(self, gvk: Gvk) -> bool:
        return any(gvk.selects(each.group, each.version, each.kind) for each in self.earlier)


class _Rivals:
    """The objects that a reference could mean, to be told apart by the prefixes and suffixes that they got."""

    def __init__(self, entries: list[_Entry]) -> None:
        self.entries = entries
        self._exactly: defaultdict[tuple[int, Affixes], list[_Entry]] = defaultdict(list)
        self._ending_in: defaultdict[tuple[int, Affixes], list[_Entry]] = defaultdict(list)
        for entry in entries if len(entries) > 1 else ():
            for side, affixes in enumerate((entry.history.prefixes, entry.history.suffixes)):
                self._exactly[side, affixes].append(entry)
                for start in range(1, len(affixes)):
                    self._ending_in[side, affixes[start:]].append(entry)

    def closest(self, referrer: History) -> list[_Entry]:
        if len(self.entries) < 2:
            return self.entries
        groups = [[self.entries]]
        for side, affixes in enumerate((referrer.prefixes, referrer.suffixes)):
            if affixes:
                shorter = (self._exactly[side, affixes[start:]] for start in range(len(affixes) + 1))
                groups.append([self._ending_in[side, affixes], *shorter])
        fewest = min(groups, key=lambda group: sum(map(len, group)))
        found = [entry for part in fewest for entry in part if _agree(entry.history, referrer, empty_fits=True)]
        if len(found) > 1:
            found = [entry for entry in found if _agree(entry.history, referrer, empty_fits=False)]
        return found


def _agree(a: History, b: History, *, empty_fits: bool) -> bool:
    """Whether the outer overlays, which add their affixes last, are the same for both."""
    for ours, theirs in ((a.prefixes, b.prefixes), (a.suffixes, b.suffixes)):
        length = min(len(ours), len(theirs))
        if not (ours[-length:] == theirs[-length:] if length else empty_fits or ours == theirs):
            return False
    return True


class _Directory:
    """Renamed objects by each earlier name, and then by scope."""

    def __init__(self, entries: list[_Entry]) -> None:
        self.by_scope: dict[str, defaultdict[str, list[_Entry]]] = {}
        self.by_original_scope: defaultdict[tuple[str, str], list[_Entry]] = defaultdict(list)
        self.moves: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._rivals: dict[tuple[Any, ...], _Rivals] = {}
        for entry in entries:
            self.moves[entry.original.scope].add((entry.id.scope, entry.namespace))
            for name in {each.name for each in entry.earlier}:
                self.by_scope.setdefault(name, defaultdict(list))[entry.id.scope].append(entry)
                self.by_original_scope[name, entry.original.scope].append(entry)

    def rivals(
        self, name: str, namespace: str | None, kinds: tuple[Gvk, ...], scope: str, others: frozenset[str]
    ) -> _Rivals:
        """Returns the objects that a referrer in `scope` may mean.

        It may also name the ServiceAccounts of the namespaces `others`.
        """
        key = name, namespace, kinds, scope, others
        if key not in self._rivals:
            entries = [
                entry
                for entry in self._in_namespace(name, namespace, scope, others)
                if all(map(entry.was, kinds))
                and (
                    CLUSTER in (scope, entry.id.scope)
                    or entry.id.scope == scope
                    or (entry.id.kind == "ServiceAccount" and entry.namespace in others)
                )
            ]
            self._rivals[key] = _Rivals(entries)
        return self._rivals[key]

    def _in_namespace(self, name: str, namespace: str | None, scope: str, others: frozenset[str]) -> Iterable[_Entry]:
        """Returns the objects of this name in a namespace.

        A namespace in a reference is an original one if anything in sight came from there, else a current one.
        """
        by_scope = self.by_scope[name]
        in_sight = list(by_scope) if scope == CLUSTER and namespace is None else {CLUSTER, scope, *others, "default"}
        if namespace is None:
            return [entry for each in in_sight for entry in by_scope.get(each, ())]
        moved = self.moves.get(namespace)
        if not moved:
            return by_scope.get(namespace, ())
        if scope == CLUSTER:
            return self.by_original_scope.get((name, namespace), ())
        sightings = {(CLUSTER, ""), (scope, scope), (scope, ""), *((other or "default", other) for other in others)}
        if moved.isdisjoint(sightings):
            return by_scope.get(namespace, ())
        return [entry for each in in_sight for entry in by_scope.get(each, ()) if entry.original.scope == namespace]


def fix_references(resources: Iterable[Resource], references: list[NameReference]) -> None:
    entries = [_Entry(resource) for resource in resources]
    directory = _Directory(entries)
    rules: dict[tuple[str, str, str], list[tuple[Gvk, FieldSpec]]] = {}
    for entry in entries:
        gvk = entry.original[:3]
        if gvk not in rules:
            rules[gvk] = [
                (Gvk(reference.group, reference.version, reference.kind), spec)
                for reference in references
                for spec in reference.field_specs
                if spec.kind in ("", gvk[2]) and spec.selects(*gvk)
            ]
        if rules[gvk]:
            referrer = _Referrer(entry, directory)
            for target, spec in rules[gvk]:
                for holder, key in find(entry.resource, spec):
                    try:
                        referrer.follow(holder, key, target, spec)
                    except BuildError as error:
                        raise entry.resource.error(f"{spec.path}: {error}") from None


class _Referrer:
    def __init__(self, entry: _Entry, directory: _Directory) -> None:
        self.entry = entry
        self.directory = directory
        self.others = _subject_namespaces(entry.resource) if entry.id.kind == "RoleBinding" else frozenset()

    def follow(self, holder: Any, key: Any, target: Gvk, spec: FieldSpec) -> None:
        """Updates a reference to a renamed object.

        The field is a name, a mapping with a name and perhaps a namespace, or a list of those.
        """
        kinds = (target, *self._role_kind()) if spec.path.endswith("roleRef/name") else (target,)
        node = holder[key]
        for parent, at in [(node, index) for index in range(len(node))] if isinstance(node, list) else [(holder, key)]:
            item = parent[at]
            if isinstance(item, dict) and "name" in item:
                namespace = text_of(item["namespace"]) if "namespace" in item else None
                if found := self._resolve(text_of(item["name"]), namespace, kinds, with_namespace=True):
                    write_text(item, "name", found.name)
                    if found.namespace:
                        write_text(item, "namespace", found.namespace)
            elif not is_scalar(item):
                raise BuildError(f"expected a name, but found {describe(item)} with none")
            elif type(item) is not Null:
                found = self._resolve(text_of(item), None, kinds, with_namespace=False)
                if found and found.name != text_of(item):
                    write_text(parent, at, found.name)

    def _resolve(
        self, name: str, namespace: str | None, kinds: tuple[Gvk, ...], *, with_namespace: bool
    ) -> Resource | None:
        if name not in self.directory.by_scope:
            return None
        rivals = self.directory.rivals(name, namespace, kinds, self.entry.id.scope, self.others)
        found = rivals.closest(self.entry.history)
        for other in found[1:]:
            if other.id.name != found[0].id.name or (with_namespace and other.namespace != found[0].namespace):
                raise BuildError(f"{name!r} could mean {found[0].resource} or {other.resource}")
        return found[0].resource if found else None

    def _role_kind(self) -> tuple[Gvk, ...]:
        role = self.entry.resource.doc.get("roleRef")
        if isinstance(role, dict) and "apiGroup" in role and "kind" in role:
            return (Gvk(text_of(role["apiGroup"]), "", text_of(role["kind"])),)
        return ()


def _subject_namespaces(binding: Resource) -> frozenset[str]:
    subjects = binding.doc.get("subjects")
    namespaces = set()
    for subject in subjects if isinstance(subjects, list) else ():
        if isinstance(subject, dict) and "namespace" in subject and text_of(subject.get("kind")) == "ServiceAccount":
            if isinstance(subject["namespace"], (Null, int, bool, dict, list)):
                raise binding.error("the namespace of a subject must be a string")
            namespaces.add(str(text_of(subject["namespace"])))
    return frozenset(namespaces)
