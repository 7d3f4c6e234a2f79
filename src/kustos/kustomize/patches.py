"""The three fields that hold patches: `patches`, `patchesStrategicMerge` and `patchesJson6902`."""

from typing import Any

from kustos.api.objects import Site
from kustos.kustomize.edit import write_text
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import Folder
from kustos.kustomize.json_patch import apply_operations, read_operations
from kustos.kustomize.merge import strategic_merge
from kustos.kustomize.model import Patch, PatchOptions
from kustos.kustomize.resource import (
    ALLOW_KIND_CHANGE,
    ALLOW_NAME_CHANGE,
    FILE_POSITION,
    INTERNAL,
    Resource,
    read_resources,
)
from kustos.kustomize.resource_set import ResourceSet
from kustos.yamlio import YamlError
from kustos.yamlio.nodes import copy, from_plain
from kustos.yamlio.reader import load_nodes

_INLINE = "inline patch"


def apply_patch(resources: ResourceSet, entry: Patch, folder: Folder) -> None:
    """Applies an entry of `patches`, which may be of either type."""
    text, name = _read(entry.patch.strip(), entry.path, folder, "patch")
    try:
        patches = read_resources(text, name, folder.context)
    except (BuildError, YamlError) as not_objects:
        try:
            operations = read_operations(text, name)
        except (BuildError, YamlError) as not_operations:
            raise (not_operations if _is_list(text) else not_objects) from None
        if operations and entry.target is None:
            raise BuildError(f"{name}: a JSON patch needs a target") from None
        for resource in resources.select(entry.target) if operations and entry.target else ():
            resource.remember()
            resource.patches += (_site(entry, folder),)
            _apply_operations(resources, resource, operations)
        return
    if entry.target is not None and len(patches) > 1:
        raise BuildError(f"{name}: a patch with a target must be a single document")
    for patch in patches:
        # Kustomize notes the options in the patch, from where they are merged into the object.
        allowed = {
            ALLOW_NAME_CHANGE: entry.options.allow_name_change,
            ALLOW_KIND_CHANGE: entry.options.allow_kind_change,
        }
        if notes := {key: "enabled" for key, is_set in allowed.items() if is_set}:
            patch.set_annotations(patch.annotations() | notes)
        targets = [_named_by(patch, resources)] if entry.target is None else resources.select(entry.target)
        site = _site(entry, folder, patch.line or 0)
        for target in targets:
            target.patches += (site,)
        if entry.target is None:
            _merge(resources, targets[0], patch.doc, entry.options)
        else:
            _merge_into_each(resources, targets, patch, entry.options)


def _site(entry: Patch, folder: Folder, line: int = 0) -> Site:
    return Site(folder.name_of(entry.path or folder.file_name), line, entry.patch.strip())


def read_merge_patches(path_or_text: str, folder: Folder) -> list[Resource]:
    """Reads an entry of `patchesStrategicMerge`."""
    try:
        return read_resources(path_or_text, _INLINE, folder.context)
    except (BuildError, YamlError):
        if "\n" in path_or_text.strip():
            raise
    return read_resources(folder.read(path_or_text), folder.name_of(path_or_text), folder.context)


def apply_merge_patches(resources: ResourceSet, patches: list[Resource]) -> None:
    for patch in patches:
        target = _named_by(patch, resources)
        target.patches += patch.sites
        _merge_into_each(resources, [target], patch, PatchOptions())


def apply_json_patch(resources: ResourceSet, entry: Patch, folder: Folder) -> None:
    """Applies an entry of `patchesJson6902`. Unlike one of `patches`, it leaves no record of a name that it changes."""
    if entry.target is None or not entry.target.name:
        raise BuildError("a patch under patchesJson6902 needs a target with a name")
    text, name = _read(entry.patch, entry.path, folder, "")
    operations = read_operations(text, name)
    if not operations:
        raise BuildError(f"{name}: the patch is empty")
    for resource in resources.select(entry.target):
        resource.patches += (_site(entry, folder),)
        _apply_operations(resources, resource, operations)


def _read(inline: str, path: str, folder: Folder, role: str) -> tuple[bytes, str]:
    if bool(inline) == bool(path):
        raise BuildError("a patch needs either path or patch, and not both")
    return (inline.encode(), _INLINE) if inline else (folder.read(path, role), folder.name_of(path))


def _is_list(text: bytes) -> bool:
    try:
        return any(isinstance(node, list) for _, node in load_nodes(text, ""))
    except YamlError:
        return text.startswith(b"[")


def _named_by(patch: Resource, resources: ResourceSet) -> Resource:
    found = resources.ever_known_as(patch.id)
    if len(found) > 1:
        raise BuildError(f"the patch for {patch} matches both {found[0]} and {found[1]}")
    if not found:
        alike = [each for each in resources.perhaps_named(patch.name) if each.kind == patch.kind]
        hint = f"; check its apiVersion and namespace against {alike[0].api_version} {alike[0]}" if alike else ""
        raise BuildError(f"the patch for {patch} matches no object{hint}")
    return found[0]


def _merge_into_each(resources: ResourceSet, targets: list[Resource], patch: Resource, options: PatchOptions) -> None:
    # On this route kustomize turns a patch's labels and annotations into strings: even null, into "null".
    patch.set_labels(patch.labels())
    patch.set_annotations(patch.annotations())
    kept = []
    for target in targets:
        doc = copy(patch.doc)
        resources.context.spend_on(doc)
        write_text(doc, "apiVersion", target.api_version)
        if _merge(resources, target, doc, options):
            kept.append(target)
    for target in kept:
        resources.refuse_twins(target)


def _merge(resources: ResourceSet, target: Resource, patch: dict[str, Any], options: PatchOptions) -> bool:
    """Whether the target is still there."""
    kind, name, namespace = target.kind, target.name, target.namespace
    if options.allow_name_change or options.allow_kind_change:
        target.remember()
    try:
        merged = strategic_merge(target.doc, patch, resources.context.schema)
    except BuildError as error:
        raise BuildError(f"patching {kind} {name}: {error}") from None
    if not merged:
        resources.remove(target)
        return False
    # A merge works in place, but for `$patch: replace` on the whole object, whose result kustomize throws away.
    if not options.allow_kind_change:
        write_text(target.doc, "kind", kind)
    if not options.allow_name_change:
        target.rename(name)
    target.set_namespace(namespace)
    resources.notice(target)
    return True


def _apply_operations(resources: ResourceSet, target: Resource, operations: list[dict[str, Any]]) -> None:
    internal = {
        key: value for key, value in target.annotations().items() if key.startswith(INTERNAL) or key in FILE_POSITION
    }
    document = target.plain(keep_unquoted=True)
    try:
        document = apply_operations(document, operations, resources.context)
    except BuildError as error:
        raise target.error(error) from None
    if type(document) is not dict:
        raise target.error("the patch leaves something that is not an object")
    target.doc = from_plain(document, all_floats=True)
    target.set_annotations(target.annotations() | internal)
    resources.notice(target)
