"""The field specs in force: the defaults, and what `configurations` and `crds` add. Never changed in place."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from kustos.kustomize.decode import decode_file
from kustos.kustomize.default_fields import default_configuration
from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import Configuration, FieldSpec, Gvk, NameReference
from kustos.kustomize.ordering import kind_order
from kustos.kustomize.schema import read_json_or_yaml

_SPEC_LISTS = [name for name in Configuration.__struct_fields__ if name != "name_reference"]
_MAX_CRD_FIELDS = 200_000


@cache
def defaults() -> Configuration:
    return merge(Configuration(), _sorted(default_configuration()))


def merge_specs(specs: list[FieldSpec], more: Iterable[FieldSpec]) -> list[FieldSpec]:
    """Joins two lists of field specs.

    As in kustomize, a spec is dropped when one for the same path and a kind that it covers came first.
    """
    merged = list(specs)
    by_path: dict[str, list[FieldSpec]] = {}
    for spec in specs:
        by_path.setdefault(spec.path, []).append(spec)
    for spec in more:
        rivals = by_path.setdefault(spec.path, [])
        rival = next((each for each in rivals if spec.selects(each.group, each.version, each.kind)), None)
        if rival is None:
            rivals.append(spec)
            merged.append(spec)
        elif rival.create != spec.create:
            raise BuildError(f"two field specs for {spec.kind or 'any kind'} at {spec.path} disagree on create")
    return merged


def merge(config: Configuration, more: Configuration) -> Configuration:
    merged = Configuration()
    for name in _SPEC_LISTS:
        own, added = getattr(config, name), getattr(more, name)
        setattr(merged, name, own if own == added else merge_specs(own, added))
    references = {(each.group, each.version, each.kind): each.field_specs for each in config.name_reference}
    for each in more.name_reference:
        gvk = each.group, each.version, each.kind
        if references.setdefault(gvk, each.field_specs) is not each.field_specs:
            references[gvk] = merge_specs(references[gvk], each.field_specs)
    merged.name_reference = [NameReference(*gvk, specs) for gvk, specs in references.items()]
    return config if merged == config else _sorted(merged)


def combine(config: Configuration | None, more: Configuration) -> Configuration:
    """Merges two configurations, at no cost for the many kustomizations that add nothing."""
    if more is defaults() and (config is None or config is more):
        return more
    return merge(config or Configuration(), more)


def read_configuration(data: bytes, name: str) -> Configuration:
    return _sorted(decode_file(data, name, Configuration, known_fields=True))


def _sorted(config: Configuration) -> Configuration:
    def order(each: Gvk) -> tuple[int, str]:
        return kind_order(each.group, each.version, each.kind)

    return Configuration(**{name: sorted(getattr(config, name), key=order) for name in config.__struct_fields__})


def read_crds(data: bytes, name: str) -> Configuration:
    """Returns field specs from the `x-kubernetes-*` marks in a file of OpenAPI definitions, keyed by Go type."""
    document = read_json_or_yaml(data, name) or {}
    if not isinstance(document, dict) or not all(each is None or type(each) is dict for each in document.values()):
        raise BuildError(f"{name}: expected OpenAPI definitions keyed by type name, not a CustomResourceDefinition")
    types = {title: _child(_child(each, "schema"), "properties") for title, each in document.items()}
    config = Configuration()
    for title, properties in types.items():
        if not {"kind", "apiVersion", "metadata"} <= properties.keys():
            continue
        kind = title.rpartition(".")[2]
        for count, (path, marks) in enumerate(_marked_fields(types, (title,), "", name)):
            if count > _MAX_CRD_FIELDS:
                raise BuildError(f"{name}: {title} has more than the limit of {_MAX_CRD_FIELDS:,} fields")
            for mark, specs in (
                ("annotation", config.common_annotations),
                ("label-selector", config.common_labels),
                ("identity", config.name_prefix),
            ):
                if mark in marks:
                    specs.append(FieldSpec(kind=kind, path=path))
            if "object-ref-api-version" in marks and "object-ref-kind" in marks:
                spec = FieldSpec(kind=kind, path=f"{path}/{marks.get('object-ref-name-key', 'name')}")
                reference = NameReference("", marks["object-ref-api-version"], marks["object-ref-kind"], [spec])
                config.name_reference.append(reference)
    return config


def _marked_fields(
    types: dict[str, dict[str, Any]], within: tuple[str, ...], prefix: str, name: str
) -> Iterator[tuple[str, dict[str, str]]]:
    for field, schema in types.get(within[-1], {}).items():
        if type(schema) is not dict:
            continue
        marks = {key.removeprefix("x-kubernetes-"): value for key, value in schema.items() if type(value) is str}
        yield prefix + field, marks
        if marks.get("$ref") in within:
            raise BuildError(f"{name}: the type {marks['$ref']} holds itself")
        if "$ref" in marks:
            yield from _marked_fields(types, (*within, marks["$ref"]), f"{prefix}{field}/", name)


def _child(parent: Any, name: str) -> dict[str, Any]:
    found = next((value for key, value in (parent or {}).items() if key.lower() == name), None)
    return found if type(found) is dict else {}
