"""Exec KRM functions: a ResourceList goes in, and objects come out."""

from typing import Any

from msgspec import Struct, field

from kustos.kustomize.decode import decode_file
from kustos.kustomize.external.process import Program
from kustos.kustomize.folder import Folder
from kustos.kustomize.resource import INTERNAL, LOCAL_CONFIG, NEEDS_HASH, Resource, behavior_note, read_resources
from kustos.kustomize.resource_set import ResourceSet
from kustos.yamlio import dump

_FUNCTION = ("config.kubernetes.io/function", "config.k8s.io/function")
_ASKS_BEHAVIOR = "kustomize.config.k8s.io/behavior"
_ASKS_HASH = "kustomize.config.k8s.io/needs-hash"
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)


class _Exec(Struct):
    path: str = ""
    args: list[str] = []
    envs: list[str] = []


class _Function(Struct):
    exec: _Exec = field(default_factory=_Exec)
    container: dict[str, Any] = {}
    defer_failure: bool = False


def command_of(config: Resource) -> tuple[str, list[str]]:
    text = next(filter(None, map(config.annotation, _FUNCTION)), "")
    function = decode_file(text.encode(), _FUNCTION[0], _Function, known_fields=True)
    if function.container or not function.exec.path:
        raise config.error("only exec functions can run, not containers or plugins from a plugin folder")
    if function.exec.envs:
        # Through LD_PRELOAD and its like, they could run code from the repository.
        raise config.error("a function may not be given envs")
    return function.exec.path, function.exec.args


def generate(program: Program, config: Resource, folder: Folder) -> list[Resource]:
    generated = _call(program, [_function_config(config)], config, folder)
    for resource in generated:
        annotations = resource.annotations()
        annotations |= behavior_note(annotations.pop(_ASKS_BEHAVIOR, ""))
        needs_hash = _BOOLEANS.get(annotations.pop(_ASKS_HASH, "false"))
        if needs_hash is None:
            raise resource.error(f"{_ASKS_HASH} must be true or false")
        resource.set_annotations(annotations | ({NEEDS_HASH: "enabled"} if needs_hash else {}))
    return generated


def transform(program: Program, resources: ResourceSet, config: Resource, folder: Folder) -> None:
    """Passes the objects through a function.

    An object that keeps its name keeps its place; one that keeps its annotations keeps its history.
    """
    originals = {resource.id: resource for resource in resources}
    items = [_annotated(resource, {}) for resource in resources]
    results = ResourceSet(folder.context)
    results.extend(_call(program, items, config, folder))
    for result in results:
        result.set_annotations(result.annotations())
        if original := originals.pop(result.id, None):
            original.doc = result.doc
            resources.notice(original)
        else:
            resources.add(result)
    for dropped in originals.values():
        resources.remove(dropped)


def _annotated(resource: Resource, more: dict[str, str]) -> dict[str, Any]:
    plain = resource.plain()
    plain["metadata"] = plain.get("metadata") or {}
    plain["metadata"]["annotations"] = resource.annotations() | more
    return plain


def _function_config(config: Resource) -> dict[str, Any]:
    return _annotated(config, {LOCAL_CONFIG: "true"})


def _call(program: Program, items: list[dict[str, Any]], config: Resource, folder: Folder) -> list[Resource]:
    for index, item in enumerate(items):
        item["metadata"]["annotations"] |= dict.fromkeys((INTERNAL + "index", "config.kubernetes.io/index"), str(index))
        item["metadata"]["annotations"] |= dict.fromkeys((INTERNAL + "id", "config.k8s.io/id"), str(index + 1))
    request = {
        "apiVersion": "config.kubernetes.io/v1",
        "kind": "ResourceList",
        "items": items,
        "functionConfig": _function_config(config),
    }
    output = program.run(folder=folder.tree.root / folder.path, stdin=dump(request).encode())
    folder.context.spend(len(output))
    return read_resources(output, f"the output of {program.name}", folder.context)
