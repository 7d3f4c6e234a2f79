"""A Kustomization's variables, as far as the repository and the command line tell them."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field

from kustos.api.kustomization import Kustomization
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef

_ENCRYPTED = "ENC[AES256_GCM,"

Holders = Mapping[ObjectRef, DesiredObject]


@dataclass(slots=True)
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    secret: list[str] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)
    """The names whose values are encrypted."""
    absent: list[str] = field(default_factory=list)
    """The ConfigMaps and Secrets that are not in the repository, and so might hold anything."""
    given: bool = False
    """The command line stands in for some of the cluster's."""

    def only_the_cluster_knows(self, name: str, has_default: bool) -> bool:
        return name in self.unreadable or (bool(self.absent) and not has_default)


def is_holder(ref: ObjectRef) -> bool:
    return not ref.group and ref.kind in ("ConfigMap", "Secret")


def variables_of(kustomization: Kustomization, holders: Holders, given: Mapping[str, str]) -> Variables:
    """Returns a Kustomization's variables.

    Those `given` override `substituteFrom`. The inline ones are left to the render, and override both.
    """
    found = Variables()
    post_build = kustomization.spec.post_build
    for reference in post_build.substitute_from if post_build else ():
        holder = holders.get(ObjectRef(kustomization.metadata.namespace, reference.name, "", reference.kind))
        if holder is None:
            found.absent.append(f"{reference.kind}/{reference.name}")
            continue
        for name, value in entries_of(holder).items():
            if value is None:
                found.values.pop(name, None)
                found.unreadable.add(name)
            else:
                found.values[name] = value
                if reference.kind == "Secret":
                    found.secret.append(value)
    if post_build:
        found.values |= given
        found.given = bool(given)
    return found


def entries_of(holder: DesiredObject) -> dict[str, str | None]:
    """Returns the entries of a ConfigMap or a Secret, with None for each that is encrypted."""
    obj = holder.decode()
    values: dict[str, str | None] = {}
    for part in ("data", "stringData"):
        entries = obj.get(part)
        for name, value in entries.items() if isinstance(entries, dict) else ():
            text = _decoded(str(value)) if (holder.ref.kind, part) == ("Secret", "data") else str(value)
            values[name] = None if text is None or _ENCRYPTED in text else text
    return values


def _decoded(text: str) -> str | None:
    try:
        return base64.b64decode(text, validate=True).decode(errors="surrogateescape")
    except ValueError:
        return None
