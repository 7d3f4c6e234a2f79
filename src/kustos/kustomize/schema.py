"""Which lists merge by key, and which kinds have no namespace: from Kubernetes 1.21's schema, or the user's."""

from collections import ChainMap
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from kustos.api.pointer import parts_of
from kustos.kustomize.errors import BuildError
from kustos.yamlio.reader import load_first_yaml11, load_json

Definition: TypeAlias = dict[str, Any]

BUILTIN_VERSION = "v1.21.2"
_KINDS = "x-kubernetes-group-version-kind"
_MAX_REFERENCE_HOPS = 100


class _Table(msgspec.Struct):
    """Kinds are keyed as "apps/v1 Deployment", and name their definition."""

    namespaced: dict[str, bool] = {}
    kinds: dict[str, str] = {}
    definitions: dict[str, Definition] = {}


@cache
def _builtin() -> _Table:
    return msgspec.json.decode(Path(__file__).with_name("schema.json").read_bytes(), type=_Table)


class Schema:
    """The first `openapi` field that a build meets holds for all of it.

    A user's schema hides the built-in one unless that was needed before: by a merge, in which case the user's
    definitions win, or to find the scope of an unknown kind, in which case the built-in ones do.
    """

    def __init__(self, *, keep_builtin: bool) -> None:
        self._builtin = _builtin()
        self._custom = _Table()
        self.chosen = False
        self._merged = keep_builtin
        self._met_unknown_kind = False
        self._layers = [self._builtin]
        self._definitions = ChainMap(self._builtin.definitions)

    def choose(self, version: str | None, document: bytes | None, name: str) -> None:
        if self.chosen or (not version and document is None):
            return
        self.chosen = True
        if document is None:
            if version != BUILTIN_VERSION:
                raise BuildError(f"openapi version {version} is not built in; {BUILTIN_VERSION} is")
            return
        if version is not None:
            raise BuildError("openapi takes a version or a path, not both")
        self._custom = _read_table(document, name)
        if self._merged:
            self._layers = [self._custom, self._builtin]
        else:
            self._layers = [self._builtin, self._custom] if self._met_unknown_kind else [self._custom]
        self._definitions = ChainMap(*(layer.definitions for layer in self._layers))

    def is_cluster_scoped(self, api_version: str, kind: str) -> bool:
        key = f"{api_version} {kind}"
        namespaced = self._builtin.namespaced.get(key)
        if namespaced is None:
            self._met_unknown_kind = True
            namespaced = self._custom.namespaced.get(key, True)
        return not namespaced

    def of_kind(self, api_version: str, kind: str) -> Definition | None:
        self._merged = True
        for layer in self._layers:
            if name := layer.kinds.get(f"{api_version} {kind}"):
                return layer.definitions[name]
        return None

    def of_field(self, parent: Definition | None, name: str) -> Definition | None:
        if not parent:
            return None
        properties = parent.get("properties")
        found = properties.get(name) if type(properties) is dict else None
        return self._follow(parent.get("additionalProperties") if found is None else found)

    def of_items(self, parent: Definition) -> Definition | None:
        return self._follow(parent.get("items")) if parent.get("type") in ("array", ["array"]) else None

    def _follow(self, definition: Any) -> Definition | None:
        for _ in range(_MAX_REFERENCE_HOPS):
            if type(definition) is not dict:
                return None
            if not definition.get("$ref"):
                return definition
            steps = parts_of("/" + str(definition["$ref"]).partition("#/definitions/")[2])
            definition = self._definitions
            for step in steps:
                definition = definition.get(step) if isinstance(definition, (dict, ChainMap)) else None
        raise BuildError("the openapi schema has a $ref that leads back to itself")


def merge_keys(definition: Definition | None) -> list[str] | None:
    """Returns the keys by which a list merges: none for a set of scalars, and None if a patch replaces the list."""
    if not definition or "merge" not in str(definition.get("x-kubernetes-patch-strategy")).split(","):
        return None
    keys = definition.get("x-kubernetes-list-map-keys")
    if type(keys) is list:
        return [str(key) for key in keys]
    key = definition.get("x-kubernetes-patch-merge-key")
    return [] if key is None else [str(key)]


def read_json_or_yaml(data: bytes, name: str) -> Any:
    return load_json(data, name) if data.startswith(b"{") else load_first_yaml11(data, name)


def _read_table(data: bytes, name: str) -> _Table:
    document = read_json_or_yaml(data, name) or {}
    table = _Table()
    try:
        for title, definition in (document.get("definitions") or {}).items():
            table.definitions[title] = definition = definition or {}
            kinds = definition.get(_KINDS)
            for gvk in kinds if type(kinds) is list else ():
                if type(gvk) is dict:
                    table.kinds[_kind_key(gvk)] = title
        for path, item in (document.get("paths") or {}).items():
            gvk = ((item or {}).get("get") or {}).get(_KINDS) if path.startswith("/") else None
            if type(gvk) is dict:
                key = _kind_key(gvk)
                table.namespaced[key] = table.namespaced.get(key, False) or "namespaces/{namespace}" in path
    except (AttributeError, KeyError):
        raise BuildError(f"{name}: not an OpenAPI 2 document") from None
    return table


def _kind_key(gvk: dict[str, Any]) -> str:
    return f"{gvk.get('group') or ''}/{gvk['version']} {gvk['kind']}".removeprefix("/")
