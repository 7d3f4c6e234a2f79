"""What a cluster is taken to have, going by all of the repository and by `--crds`."""

from collections.abc import Iterator, Sequence

from kustos.api.meta import Json
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, RBAC_GROUP, ObjectRef
from kustos.apply.contents import Container, container_of
from kustos.charts.model import RELEASE_KIND
from kustos.check.fields import value_at
from kustos.check.items import Account, Item
from kustos.check.sandbox import FLUX_ACCOUNTS, FLUX_NAMESPACE
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.repository.absences import Absences, hint_for
from kustos.kube.discovery import Discovery

ALWAYS_THERE = ("default", "kube-system", "kube-public", "kube-node-lease", FLUX_NAMESPACE)
_NAMESPACE = ("metadata", "namespace")


def provided_by(obj: Json) -> Container | None:
    """Returns the namespace or the kind that an object brings, if it is a well-formed Namespace or CRD."""
    ref = ObjectRef.of(obj)
    names = (value_at(obj, trail) for trail in (("spec", "group"), ("spec", "names", "kind")))
    if ref.group_kind == CRD_KIND and not all(isinstance(each, str) for each in names):
        return None
    return container_of(ref, obj)


class Surroundings:
    """`items` are those of one cluster."""

    def __init__(self, absences: Absences, items: Sequence[Item], supplies: Sequence[Json]) -> None:
        self._absences = absences
        provided = {provided_by(each) for each in (*(item.body for item in items), *supplies)}
        self.custom_kinds = {each for each in provided if isinstance(each, tuple)}
        self._namespaces = {each for each in provided if isinstance(each, str)} | set(ALWAYS_THERE)
        self._namespaces.update(
            str(value_at(item.body, ("spec", "targetNamespace")))
            for item in items
            if item.ref.group_kind == RELEASE_KIND and value_at(item.body, ("spec", "install", "createNamespace"))
        )
        self._namespaces.update(
            ref.name for item in items if item.release for ref in item.release.roles if ref.group_kind == NAMESPACE_KIND
        )
        self._own_namespaces = {item.ref.name for item in items if item.ref.group_kind == NAMESPACE_KIND}
        self._bound = {(FLUX_NAMESPACE, name) for name in FLUX_ACCOUNTS}
        self._bound.update(account for item in items for account in _accounts_bound_by(item))

    def knows_rights(self, account: Account) -> bool:
        """Whether it is the repository that gives this account whatever rights it has."""
        namespace, name = account
        is_own = self._absences.is_complete and namespace in self._own_namespaces
        return not name or account in self._bound or is_own

    def user_of(self, item: Item) -> str:
        """Returns who applies an object. Its controller stands in for an account whose rights are not known."""
        namespace, name = item.account
        if not (name and self.knows_rights(item.account)):
            namespace, name = FLUX_NAMESPACE, "helm-controller" if item.release else "kustomize-controller"
        return f"system:serviceaccount:{namespace}:{name}"

    def missing_namespaces(self, items: Sequence[Item], discovery: Discovery) -> Iterator[tuple[Item, Verdict]]:
        """Yields a verdict for each namespace that nothing creates, with the first object in it."""
        refused: dict[str, Item] = {}
        doubtful: dict[str, Item] = {}
        for item in items:
            name = item.ref.namespace
            if name and name not in self._namespaces and not item.is_ignored and _NAMESPACE not in item.unknowns.places:
                resource = discovery.known(*item.ref.group_kind)
                if resource is None or resource.namespaced:
                    (refused if resource else doubtful).setdefault(name, item)
        for name, item in (doubtful | refused).items():
            hint = hint_for(name, sorted(self._namespaces))
            certain = self._absences.is_complete and (name in refused or bool(hint))
            certain |= self._absences.is_mistake(item.cluster, ObjectRef("", name, *NAMESPACE_KIND), hint)
            outcome = Outcome.FINDING if certain else Outcome.WARNING
            yield item, Verdict(outcome, "missing-namespace", f"nothing creates the namespace {name}{hint}", _NAMESPACE)


def _accounts_bound_by(item: Item) -> Iterator[Account]:
    subjects = item.body.get("subjects") if item.ref.group == RBAC_GROUP else None
    for subject in subjects if isinstance(subjects, list) else ():
        if value_at(subject, ("kind",)) == "ServiceAccount":
            yield str(subject.get("namespace") or item.ref.namespace), str(subject.get("name"))
