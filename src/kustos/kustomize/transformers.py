"""The transformers that write one value into the fields that their specs name."""

import posixpath
from typing import Any

from kustos.kustomize.edit import describe, is_absent, is_scalar, overwrite, settle, string, value_text, write_text
from kustos.kustomize.errors import BuildError
from kustos.kustomize.fields import SpecsByKind, edit_each, find, split_path
from kustos.kustomize.model import FieldSpec, Replicas
from kustos.kustomize.paths import look_up
from kustos.kustomize.resource import CLUSTER, FROM_HELM, Resource
from kustos.kustomize.resource_set import ResourceSet
from kustos.yamlio.nodes import Null, Shared, style_of, text_of
from kustos.yamlio.scalars import Tag

_BINDINGS = ("RoleBinding", "ClusterRoleBinding")
_OWN_NAMESPACE = FieldSpec(path="metadata/namespace", create=True)
# Which subjects of a binding move with it: the field to test, and its value.
_SUBJECTS = {
    "defaultOnly": ("name", "default"),
    "allServiceAccounts": ("kind", "ServiceAccount"),
    "none": None,
}


class Namespacer:
    def __init__(self, namespace: str, specs: list[FieldSpec], *, unset_only: bool = False, subjects: str = "") -> None:
        if subjects and subjects not in _SUBJECTS:
            raise BuildError(f"setRoleBindingSubjects must be one of {', '.join(_SUBJECTS)}")
        self._namespace = namespace
        self._unset_only = unset_only
        self._subjects = _SUBJECTS[subjects or "defaultOnly"]
        self._specs = SpecsByKind(
            spec
            for spec in specs
            if spec.path != _OWN_NAMESPACE.path and not (spec.kind in _BINDINGS and spec.path == "subjects/namespace")
        )

    def __call__(self, resources: ResourceSet) -> None:
        for resource in resources if self._namespace else ():
            if resource.annotation(FROM_HELM) != "true":
                resource.remember()
                self.move(resource)
                resources.notice(resource)
                resources.refuse_twins(resource)

    def move(self, resource: Resource) -> None:
        identity = resource.id
        if identity.scope != CLUSTER:
            edit_each(resource, _OWN_NAMESPACE, self._write, str)
        if identity.kind in _BINDINGS and self._subjects:
            self._move_subjects(resource, *self._subjects)
        for spec in self._specs[identity[:3]]:
            if spec.path != "metadata/name" or resource.api_version == "v1":
                edit_each(resource, spec, self._write, str)

    def _move_subjects(self, binding: Resource, field: str, wanted: str) -> None:
        subjects = binding.doc.get("subjects")
        if is_absent(subjects):
            return
        if not isinstance(subjects, list) or not all(isinstance(subject, (dict, Null)) for subject in subjects):
            raise binding.error("subjects must be a list of mappings")
        for subject in subjects:
            if isinstance(subject, dict) and text_of(subject.get(field)) == wanted:
                subject.setdefault("namespace", "")
                self._write(subject, "namespace")

    def _write(self, holder: Any, key: Any) -> None:
        if not (self._unset_only and value_text(holder[key])):
            overwrite(holder, key, self._namespace, Tag.STR)


def add_affix(resources: ResourceSet, specs: list[FieldSpec], *, prefix: str = "", suffix: str = "") -> None:
    def write(holder: Any, key: Any) -> None:
        write_text(holder, key, prefix + text_of(holder[key]) + suffix)

    by_kind = SpecsByKind(specs)
    for resource in resources:
        group, _, kind = gvk = resource.original_gvk()
        if kind in ("CustomResourceDefinition", "Namespace") or (group, kind) == (
            "apiregistration.k8s.io",
            "APIService",
        ):
            continue
        for spec in by_kind[gvk]:
            if spec.path == "metadata/name" and (prefix or suffix):
                resource.remember(prefix, suffix)
            if spec.selects(*resource.gvk):
                edit_each(resource, spec, write, str)
        resources.context.spend(len(prefix) + len(suffix))
        resources.notice(resource)


def add_entries(resources: ResourceSet, entries: dict[str, str], specs: list[FieldSpec]) -> None:
    """Sets labels or annotations.

    Kustomize puts one node in all the places of an object that lacked a key. So a later change to a label also changes
    the selector that got the label with it, and objects in clusters depend on that.
    """
    by_kind = SpecsByKind(specs)
    nodes = {key: string(value) for key, value in entries.items()}
    size = sum(len(key) + len(value) for key, value in entries.items())
    for resource in resources if entries else ():
        mappings = []
        for spec in by_kind[resource.gvk]:
            for holder, field in find(resource, spec, dict):
                if isinstance(holder[field], dict):
                    mappings.append(holder[field])
                elif type(holder[field]) is not Null:
                    raise resource.error(f"{spec.path}: expected a mapping, but found {describe(holder[field])}")
        resources.context.spend(size * len(mappings))
        for key, text in entries.items():
            shared = Shared(text, Tag.STR)
            for mapping in mappings:
                if key in mapping and is_scalar(mapping[key]):
                    shared.style = style_of(mapping[key])
                    overwrite(mapping, key, text, Tag.STR)
                else:
                    mapping[key] = settle(shared) if len(mappings) > 1 else nodes[key]


def set_replicas(resources: ResourceSet, replicas: Replicas, specs: list[FieldSpec]) -> None:
    def write(holder: Any, key: Any) -> None:
        overwrite(holder, key, str(replicas.count), Tag.INT)

    found = False
    for resource in resources.perhaps_named(replicas.name):
        for spec in specs:
            if any(each.name == replicas.name and spec.selects(*each[:3]) for each in resource.ids()):
                found = True
                if spec.selects(*resource.gvk):
                    edit_each(resource, spec, write, str)
    if not found:
        kinds = ", ".join(dict.fromkeys(spec.kind or "any kind" for spec in specs))
        raise BuildError(f"replicas: no object is named {replicas.name!r} among the kinds {kinds}")


def add_value(resource: Resource, path: str, value: str, position: int) -> None:
    """Sets a field; or, from position 1, inserts the value as a part of the file path that the field holds."""
    if path == _OWN_NAMESPACE.path:
        Namespacer(value, []).move(resource)
    elif place := look_up(resource.doc, split_path(path, "/"), create=True):
        holder, key = place
        if position:
            old = text_of(holder[key])
            parts = [part for part in old.split("/") if part]
            parts.insert(position - 1, value)
            value = posixpath.normpath("/" * old.startswith("/") + "/".join(parts))
        write_text(holder, key, value)
