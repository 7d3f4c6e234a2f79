"""`vars`: `$(NAME)` in certain fields becomes the final value of another object's field."""

import re
from typing import Any

from kustos.kustomize.edit import is_scalar, overwrite
from kustos.kustomize.errors import BuildError
from kustos.kustomize.fields import SpecsByKind, edit_each
from kustos.kustomize.model import FieldSpec, Var
from kustos.kustomize.paths import look_up, split_field_path
from kustos.kustomize.resource import Id, Resource, split_api_version
from kustos.kustomize.resource_set import ResourceSet
from kustos.yamlio.nodes import Node, Unquoted, tag_of, text_of
from kustos.yamlio.scalars import Tag, format_float

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*+)\)")
_TRAILING_INDEX = re.compile(r"(.*)\[([0-9]+)\]")

Value = str | int | float | bool


def bind(resources: ResourceSet, var: Var) -> None:
    """Ties a var to its object now, while the name in the var still means one object."""
    ref = var.objref
    group, version = split_api_version(ref.api_version) if ref.api_version else ("", ref.version)
    wanted = Id(group or ref.group, version, ref.kind, ref.name, ref.namespace)
    length = 5 if ref.namespace else 4
    found = [
        resource
        for resource in resources.perhaps_named(ref.name)
        if any(each[:length] == wanted[:length] for each in resource.ids())
    ]
    if len(found) > 1:
        raise BuildError(f"the var {var.name} matches both {found[0]} and {found[1]}")
    for resource in found:
        resource.var_names += (var.name,)


def expand_vars(resources: ResourceSet, variables: dict[str, Var], specs: list[FieldSpec]) -> None:
    owners = {name: resource for resource in resources for name in resource.var_names}
    values: dict[str, Value] = {}
    for name, var in variables.items():
        if name not in owners:
            raise BuildError(f"the var {name} refers to {var.objref.kind} {var.objref.name}, which is not in the build")
        if (value := _value(owners[name], var)) is not None:
            values[name] = value

    def substitute(found: re.Match[str]) -> str:
        if found[1] is None:
            return "$"
        text = _text(values.get(found[1], found[0]))
        resources.context.spend(len(text))
        return text

    def expand_scalar(holder: Any, key: Any) -> None:
        text = text_of(holder[key])
        if type(text) is Unquoted and "$(" not in text and "$$" not in text:
            return
        value = values.get(text[2:-1]) if text.startswith("$(") and text.find(")") == len(text) - 1 else None
        if value is None or isinstance(value, str):
            # No reference ends after the last bracket, and leaving that part out keeps the search linear.
            end = text.rfind(")") + 1
            text = _REFERENCE.sub(substitute, text[:end]) + text[end:].replace("$$", "$")
            overwrite(holder, key, text, Tag.STR, "")
        else:
            overwrite(holder, key, _text(value), Tag.FLOAT if isinstance(value, float) else tag_of(value), "")

    def expand(holder: Any, key: Any) -> None:
        node = holder[key]
        if isinstance(node, list):
            if not all(map(_is_string, node)):
                raise BuildError("vars can be used only in a list of strings")
            for index in range(len(node)):
                expand_scalar(node, index)
        elif isinstance(node, dict):
            for field in node:
                if _is_string(node[field]):
                    expand_scalar(node, field)
        elif _is_string(node):
            expand_scalar(holder, key)

    by_kind = SpecsByKind(specs)
    for resource in resources:
        for spec in by_kind[resource.gvk]:
            edit_each(resource, spec, expand)
        resources.notice(resource)


def _is_string(node: Node) -> bool:
    return is_scalar(node) and tag_of(node) in (Tag.STR, Tag.NONE)


def _text(value: Value) -> str:
    return format_float(value, exponent_from=21) if isinstance(value, float) else text_of(value)


def _value(owner: Resource, var: Var) -> Value | None:
    """Returns a var's value. It is None for a mapping or a list, whose references stay as they are."""
    path = var.fieldref.field_path or "metadata.name"
    steps: list[str] = []
    for step in split_field_path(path):
        steps += indexed.groups() if (indexed := _TRAILING_INDEX.fullmatch(step)) else [step]
    try:
        if (place := look_up(owner.doc, steps)) is None:
            raise BuildError("no such field")
        node = place[0][place[1]]
        text, tag = str(text_of(node)), tag_of(node)
        if not is_scalar(node):
            return None
        if tag is Tag.BOOL:
            return text.lower() == "true"
        return int(text) if tag is Tag.INT else float(text) if tag is Tag.FLOAT else text
    except ValueError:
        raise owner.error(f"the var {var.name} reads {path}, which is not a decimal number") from None
    except BuildError as error:
        raise owner.error(f"the var {var.name} reads {path}: {error}") from None
