"""Running the Kustomize engine as Flux runs kustomize."""

from collections.abc import Callable
from dataclasses import dataclass

from kustos.api.errors import BuildFailed
from kustos.api.meta import Json
from kustos.kustomize.context import BuildOptions, Context
from kustos.kustomize.engine import _build
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import INPUT_ERRORS
from kustos.kustomize.remote import RemoteLoader
from kustos.render.model import RenderInputs
from kustos.render.root import RootFolder
from kustos.tree import FileTree


@dataclass(frozen=True, slots=True)
class Built:
    objects: list[Json]
    unquoted: dict[int, str]
    """The strings with a variable that were written without quotes, by their `id`."""
    warnings: list[str]
    ran_programs: bool


def build_folder(
    tree: FileTree,
    path: str,
    inputs: RenderInputs,
    remote: RemoteLoader | None,
    read_input: Callable[[str, bytes, str], bytes] | None,
) -> Built:
    options = BuildOptions(remote=remote, read_input=read_input, keep_builtin_schema=True, legacy_order=False)
    unquoted: dict[int, str] = {}
    try:
        root = RootFolder(Context(options), tree, path, inputs.spec)
        objects = _build(root)
    except (BuildError, *INPUT_ERRORS) as error:
        raise BuildFailed(f"kustomize build failed: {error}") from None
    if root.unknown_field and not objects:
        # Upstream would take a misspelt `resources` for an empty list, and prune everything.
        raise BuildFailed(f"kustomize build failed: {root.unknown_field}")
    return Built(objects, unquoted, [root.unknown_field] if root.unknown_field else [], False)
