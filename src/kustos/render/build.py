"""Running the Kustomize engine as Flux runs kustomize."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from kustos.api.errors import BuildFailed
from kustos.api.meta import Json
from kustos.kustomize.context import BuildOptions, Context
from kustos.kustomize.engine import build_root
from kustos.kustomize.errors import BuildError, BuildWarning
from kustos.render.model import RenderInputs
from kustos.render.root import RootFolder
from kustos.render.scan import kustomization_files, scan
from kustos.tree import FileTree

# For each run of a plugin or helm. In the controller, `spec.timeout` bounds the whole build as well.
PROGRAM_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Built:
    objects: list[Json]
    warnings: list[str]
    ran_programs: bool
    advice: list[str]
    """Warnings about input of which nothing was lost. They are for an author, and would be noise as alerts."""


def build_folder(
    tree: FileTree, path: str, inputs: RenderInputs, options: BuildOptions, again: Callable[[], bool]
) -> Built:
    """Builds the folder, and does so anew for as long as `again` says that a build read outdated input."""
    # Scanned once, since a build leaves a generated kustomization file in the tree.
    scanned = functools.cache(lambda: None if kustomization_files(tree, path) else list(scan(tree, path)))
    while True:
        try:
            built = _build(lambda context: RootFolder(context, tree, path, inputs.spec, scanned()), inputs, options)
        except BuildFailed:
            if not again():
                raise
        else:
            if not again():
                return built


def _build(new_root: Callable[[Context], RootFolder], inputs: RenderInputs, options: BuildOptions) -> Built:
    plugins = None
    if inputs.plugins or inputs.helm:
        from kustos.kustomize.external import ExternalPlugins

        plugins = ExternalPlugins(inputs.plugins, inputs.helm, PROGRAM_SECONDS)
    heard: list[BuildWarning] = []
    options = replace(options, keep_builtin_schema=True, legacy_order=False, warn=heard.append)
    open_root = functools.cache(lambda: new_root(Context(options)))
    try:
        objects = build_root(open_root, plugins)
    except BuildError as error:
        raise BuildFailed(f"kustomize build failed: {error}") from None
    root = open_root()
    if root.unknown_field and not objects:
        # Upstream would take a misspelt `resources` for an empty list, and prune everything.
        raise BuildFailed(f"kustomize build failed: {root.unknown_field}")
    warnings = [root.unknown_field] if root.unknown_field else []
    warnings += [each.message for each in heard if each.input_lost]
    advice = [each.message for each in heard if not each.input_lost]
    return Built(objects, warnings, plugins is not None and plugins.used, advice)
