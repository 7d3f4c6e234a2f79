"""The objects of a repository and of its charts, in dependency order, each with who would apply it."""

import graphlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import ObjectRef
from kustos.charts.install import Role
from kustos.charts.releases import Release
from kustos.check.fields import strings, value_at
from kustos.check.sandbox import FLUX_NAMESPACE
from kustos.check.stand_ins import Unknowns, replace_unknowns
from kustos.diff.repository.unit import Place, Unit
from kustos.render.finish import secret_values

# The namespace and the name of a ServiceAccount. The name is empty where a controller acts as itself.
Account = tuple[str, str]

# In a cluster, a chart can look such a value up and keep it.
_GENERATED = "a value that the chart makes up on each render"


@dataclass(slots=True, eq=False)
class Item:
    unit: Unit
    rendered: DesiredObject
    # What is sent: the rendered object with its stand-ins, less the unknown fields that have been reported.
    body: Json
    unknowns: Unknowns
    masker: Masker
    account: Account
    # Set for an object of a chart.
    release: Release | None = None

    @property
    def ref(self) -> ObjectRef:
        return self.rendered.ref

    @property
    def cluster(self) -> str:
        return self.release.cluster if self.release else self.unit.target_cluster

    @property
    def role(self) -> Role | None:
        return self.release.roles[self.ref] if self.release else None

    @property
    def is_ignored(self) -> bool:
        return bool(self.rendered.marks & Mark.IGNORE) and not self.release


def items_of(units: Sequence[Unit]) -> list[Item]:
    """Returns the Kustomizations' own objects, and then those of their charts."""
    ordered = _in_dependency_order(units)
    flux, helm = (_default_account(units, name) for name in ("kustomize-controller", "helm-controller"))
    own = [item for unit in ordered for item in _own_items(unit, flux)]
    return own + [item for unit in ordered for each in unit.releases for item in _chart_items(unit, each, helm)]


def object_in(unit: Unit, ref: ObjectRef) -> DesiredObject | None:
    return next((each for each in unit.objects if each.ref == ref), None)


def needs_of(units: Sequence[Unit]) -> dict[Unit, list[Unit]]:
    """Returns what must be applied before each Kustomization: its dependencies and its parent."""
    by_place = {unit.place: unit for unit in units}

    def needs(unit: Unit) -> list[Unit]:
        places = [Place(unit.cluster, key) for key in unit.kustomization.dependency_keys]
        return [by_place[place] for place in places if place in by_place] + ([unit.parent] if unit.parent else [])

    return {unit: needs(unit) for unit in units}


def _in_dependency_order(units: Sequence[Unit]) -> list[Unit]:
    """Sorts Kustomizations after their dependencies. With a cycle, they stay as they were found."""
    try:
        return list(graphlib.TopologicalSorter(needs_of(units)).static_order())
    except graphlib.CycleError:
        return list(units)


def _default_account(units: Sequence[Unit], controller: str) -> str:
    """Returns a controller's `--default-service-account`, if the repository has its Deployment."""
    found = (object_in(unit, ObjectRef(FLUX_NAMESPACE, controller, "apps", "Deployment")) for unit in units)
    arguments = " ".join(text for each in found if each for _, text in strings(each.decode()))
    match = re.search(r"--default-service-account[= ](\S+)", arguments)
    return match[1] if match else ""


def _own_items(unit: Unit, default_account: str) -> Iterator[Item]:
    ks = unit.kustomization
    # The bare entry folder has no spec to say whether it is decrypted, or has variables.
    is_bare = not ks.metadata.name
    decrypts = is_bare or ks.spec.decryption is not None
    has_open_variables = is_bare or bool(unit.variables.absent or unit.variables.unreadable)
    account = ks.metadata.namespace, "" if is_bare else ks.account(default_account)
    for rendered in unit.objects:
        body = rendered.decode()
        unknowns = replace_unknowns(body, decrypts=decrypts, has_open_variables=has_open_variables)
        yield Item(unit, rendered, body, unknowns, unit.masker | Masker(secret_values(body)), account)


def _chart_items(unit: Unit, release: Release, default_account: str) -> Iterator[Item]:
    manifest = object_in(unit, release.ref)
    name = manifest and value_at(manifest.decode(), ("spec", "serviceAccountName"))
    account = release.ref.namespace, str(name or default_account)
    for rendered in release.objects:
        # Helm creates that namespace only where there is none, so there is nothing in it to refuse.
        if release.roles[rendered.ref] is not Role.NAMESPACE:
            body = rendered.decode()
            again = release.second_render.get(rendered.ref)
            differing = (trail for trail, text in strings(again) if value_at(body, trail) != text)
            generated = {("data", *at[1:]) if at[0] == "stringData" else at: _GENERATED for at in differing}
            unknowns = Unknowns(generated, "values that only the cluster knows" if release.guessed else "")
            yield Item(unit, rendered, body, unknowns, release.masker | Masker(secret_values(body)), account, release)
