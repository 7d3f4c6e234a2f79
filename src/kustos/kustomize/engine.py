"""A whole build: the outermost kustomization, and the steps that run once at the end."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kustos.kustomize.context import BuildOptions, Context
from kustos.kustomize.errors import BuildError, BuildWarning
from kustos.kustomize.folder import INPUT_ERRORS, Folder
from kustos.kustomize.generators import add_hashes
from kustos.kustomize.layer import Layer
from kustos.kustomize.model import FieldSpec, SortOptions
from kustos.kustomize.ordering import in_order
from kustos.kustomize.plugins import NoPlugins, PluginRunner
from kustos.kustomize.provenance import ORIGIN, TRANSFORMATIONS, Origin
from kustos.kustomize.references import fix_references
from kustos.kustomize.remote.loader import NetworkLoader
from kustos.kustomize.resource import BUILD_ANNOTATIONS, LOCAL_CONFIG, Resource
from kustos.kustomize.transformers import add_entries
from kustos.kustomize.variables import expand_vars
from kustos.tree import FileTree

__all__ = ["BuildOptions", "build_folder", "build_root", "build_tree"]

KUSTOMIZE_VERSION = "v5.8.1"


def build_folder(
    path: Path,
    root: Path,
    *,
    remote_bases: bool = True,
    plugins: PluginRunner | None = None,
    warn: Callable[[BuildWarning], None] | None = None,
) -> list[dict[str, Any]]:
    tree = FileTree(root)
    with NetworkLoader() as network:
        options = BuildOptions(remote=network if remote_bases else None, warn=warn)
        return build_tree(tree, os.path.realpath(path), options, plugins)


def build_tree(
    tree: FileTree, path: str, options: BuildOptions | None = None, plugins: PluginRunner | None = None
) -> list[dict[str, Any]]:
    """Builds a folder of a tree. Raises BuildError, and whatever `options.read_input` raises."""
    return build_root(lambda: Folder(Context(options or BuildOptions()), tree, path), plugins)


def build_root(open_root: Callable[[], Folder], plugins: PluginRunner | None = None) -> list[dict[str, Any]]:
    """Builds for a caller that has its own kind of outermost folder."""
    try:
        with _collector_paused():
            return _build(open_root(), plugins or NoPlugins())
    except INPUT_ERRORS as error:
        raise BuildError(str(error)) from None
    except RecursionError:
        raise BuildError("the objects or their kustomizations are nested too deeply") from None


def _build(folder: Folder, runner: PluginRunner) -> list[dict[str, Any]]:
    spec = folder.spec
    if spec.build_metadata:
        folder.origin = Origin()
    layer = Layer(folder.context, runner)
    layer.apply(folder)

    resources = layer.resources
    add_hashes(resources)
    fix_references(resources, layer.config.name_reference)
    if layer.vars:
        expand_vars(resources, layer.vars, layer.config.var_reference)
    for resource in resources:
        resource.validate()
        if LOCAL_CONFIG in resource.annotation_nodes() and resource.annotation(LOCAL_CONFIG) != "false":
            resources.remove(resource)
    _refuse_twins(list(resources))
    if "managedByLabel" in spec.build_metadata:
        label = {"app.kubernetes.io/managed-by": f"kustomize-{KUSTOMIZE_VERSION}"}
        add_entries(resources, label, [FieldSpec(path="metadata/labels", create=True)])

    with folder.at("sortOptions"):
        default = SortOptions("legacy" if folder.context.options.legacy_order else "fifo")
        ordered = in_order(resources, spec.sort_options or default)
    hidden = set(BUILD_ANNOTATIONS)
    for option, annotation in (("originAnnotations", ORIGIN), ("transformerAnnotations", TRANSFORMATIONS)):
        if option not in spec.build_metadata:
            hidden.add(annotation)
    if note := folder.context.options.note_sites:
        for resource in ordered:
            note(resource.sites)
    return [_finish(resource, hidden, folder.context.options) for resource in ordered]


def _refuse_twins(resources: list[Resource]) -> None:
    seen: dict[object, Resource] = {}
    for resource in resources:
        if (first := seen.setdefault(resource.id, resource)) is not resource:
            raise BuildError(f"{resource} ends up with the same name as {first}")


def _finish(resource: Resource, hidden: set[str], options: BuildOptions) -> dict[str, Any]:
    """Annotations come out as the text that was written, whatever its type."""
    if annotations := {key: value for key, value in resource.annotations().items() if key not in hidden}:
        resource.metadata()["annotations"] = annotations
    elif "metadata" in resource.doc:
        resource.metadata().pop("annotations", None)
    return resource.plain(keep_unquoted=options.keep_unquoted)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses Python's cycle collector.

    A build makes a great many containers and no cycles, so the cycle collector would only waste a third of it.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
