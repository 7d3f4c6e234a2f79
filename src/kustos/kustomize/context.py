"""What one build is allowed to do, and the state that it shares with no other build."""

from collections.abc import Callable
from dataclasses import dataclass

from kustos.api.objects import Site
from kustos.kustomize.errors import BuildError, BuildWarning
from kustos.kustomize.remote import RemoteLoader
from kustos.kustomize.schema import Schema
from kustos.yamlio.nodes import Node, measure
from kustos.yamlio.reader import MAX_DEPTH

MAX_INCLUDE_DEPTH = 100
MAX_INCLUDES = 20_000
MAX_OBJECTS = 200_000
MAX_BUILD_BYTES = 256 << 20
MAX_COPY_BYTES = 16 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class BuildOptions:
    remote: RemoteLoader | None = None
    """None refuses remote bases."""
    read_input: Callable[[str, bytes, str], bytes] | None = None
    """Filters each local file, as (path, data, role). Where Flux decrypts, the role is env, file, file:KEY or patch."""
    keep_builtin_schema: bool = False
    """As in Flux, `openapi.path` adds to the Kubernetes schema. In kustomize it takes that schema's place."""
    legacy_order: bool = True
    """Sort by kind where there are no `sortOptions`, as kustomize does. Flux keeps the order of the input."""
    keep_unquoted: bool = False
    """In the result, a string with a `${` that was written with no quotes is a `yamlio.nodes.Unquoted`."""
    warn: Callable[[BuildWarning], None] | None = None
    """Hears each warning once, however often its file is read."""
    note_sites: Callable[[tuple[Site, ...]], None] | None = None
    """Hears where each object of the result was written and patched, in the order of the result."""


class Context:
    def __init__(self, options: BuildOptions) -> None:
        self.options = options
        self.schema = Schema(keep_builtin=options.keep_builtin_schema)
        self._includes = 0
        self._objects = 0
        self._bytes = 0
        self._warned: set[str] = set()

    def warn(self, message: str, *, input_lost: bool = False) -> None:
        if self.options.warn and message not in self._warned:
            self._warned.add(message)
            self.options.warn(BuildWarning(message, input_lost))

    def count_include(self, depth: int) -> None:
        self._includes += 1
        if depth > MAX_INCLUDE_DEPTH:
            raise BuildError(f"kustomizations are nested deeper than the limit of {MAX_INCLUDE_DEPTH}")
        if self._includes > MAX_INCLUDES:
            raise BuildError(f"the build includes more than the limit of {MAX_INCLUDES:,} kustomizations")

    def count_objects(self, count: int) -> None:
        self._objects += count
        if self._objects > MAX_OBJECTS:
            raise BuildError(f"the build reads more than the limit of {MAX_OBJECTS:,} objects")

    def spend(self, size: int) -> None:
        """Accounts for bytes read or copied, since a few lines can ask for copies that double without end."""
        self._bytes += size
        if self._bytes > MAX_BUILD_BYTES:
            raise BuildError(f"the build reads and copies more than the limit of {MAX_BUILD_BYTES >> 20} MiB")

    def spend_on(self, node: Node, *, depth: int = 0) -> None:
        """Accounts for a copy of the node that is put `depth` levels down in an object."""
        size, height = measure(node)
        if depth + height > MAX_DEPTH:
            raise BuildError(f"the result would be nested deeper than the limit of {MAX_DEPTH} levels")
        if size > MAX_COPY_BYTES:
            raise BuildError(f"the value is larger than the limit of {MAX_COPY_BYTES >> 20} MiB for a copy")
        self.spend(size)
