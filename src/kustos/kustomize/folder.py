"""A folder with a kustomization file: how it reads its files, and how it reaches other folders."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kustos.kustomize.context import Context
from kustos.kustomize.decode import Mismatch, decode, located
from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import KUSTOMIZATION_FILES, Kustomization
from kustos.kustomize.provenance import Origin
from kustos.kustomize.remote import RemoteError, RemoteLoader
from kustos.kustomize.remote.urls import is_http, is_remote, redact
from kustos.tree import FileTree, TreeError
from kustos.yamlio import YamlError
from kustos.yamlio.positions import line_of
from kustos.yamlio.reader import load_first_yaml11

INPUT_ERRORS = (TreeError, YamlError, RemoteError)

_API_VERSIONS = {"Kustomization": "kustomize.config.k8s.io/v1beta1", "Component": "kustomize.config.k8s.io/v1alpha1"}
_FOLDED_INTO_OTHERS = ("bases", "imagetags", "helmchartinflationgenerator")


class Folder:
    def __init__(self, context: Context, tree: FileTree, path: str, parent: "Folder | None" = None, url: str = ""):
        """Opens a folder of a tree. `url` is that of the remote base through which the tree was reached, if it was."""
        self.context = context
        self.tree = tree
        self.path = tree.resolve(path)
        self.parent = parent
        self.url = url
        self.origin: Origin | None = None
        self.depth: int = parent.depth + 1 if parent else 0
        context.count_include(self.depth)
        self._refuse_cycle()
        self.file_name = self._find_file()
        self._text = self.read(self.file_name)
        self.spec = self._decode()
        if self.spec.openapi:
            with self.at("openapi"):
                file = self.spec.openapi.get("path")
                document = None if file is None else self.read(file)
                context.schema.choose(self.spec.openapi.get("version"), document, self.name_of(file or ""))

    @contextmanager
    def at(self, *trail: str | int) -> Iterator[None]:
        """Adds this entry of the kustomization file to the chain of any error."""
        try:
            yield
        except (BuildError, *INPUT_ERRORS) as fault:
            error = fault if isinstance(fault, BuildError) else BuildError(str(fault))
            error.chain.insert(0, f"{self.name_of(self.file_name)}:{line_of(self._text, trail)}")
            raise error from None

    def name_of(self, ref: str) -> str:
        """Returns what an error calls a file."""
        if is_http(ref):
            return redact(ref)
        name = posixpath.normpath(self.join(ref))
        return f"{name} in {redact(self.url)}" if self.url else name

    def join(self, ref: str) -> str:
        return ref if ref.startswith("/") or not self.path else f"{self.path}/{ref}"

    def read(self, ref: str, role: str = "") -> bytes:
        """Returns the content of a file or URL. A role says that this is a use for which Flux decrypts the file."""
        if is_http(ref):
            data = self._remote(ref).file(ref)
        else:
            path = self.join(ref)
            if self.url and self.path and not self.tree.resolve(path).startswith(self.path + "/"):
                raise BuildError(f"{self.name_of(ref)}: a remote base may read only files in or below its folder")
            data = self.tree.read(path)
            if not self.url and (read_input := self.context.options.read_input):
                data = read_input(self.tree.resolve(path), data, role)
        self.context.spend(len(data))
        return data

    def is_file(self, ref: str) -> bool:
        try:
            return self.tree.kind(self.join(ref)) == "file"
        except TreeError:
            if is_remote(ref):
                return False
            raise

    def enter(self, ref: str, *, component: bool = False) -> "Folder":
        if is_remote(ref):
            tree, path = self._remote(ref).repository(ref)
            child = Folder(self.context, tree, path, self, ref)
        elif not ref or ref.startswith("/"):
            raise BuildError(f"a folder must be named by a relative path, not {ref!r}")
        else:
            child = Folder(self.context, self.tree, self.join(ref), self, self.url)
        if (child.spec.kind == "Component") != component:
            advice = "is not of kind Component" if component else "is a Component: list it under components"
            raise BuildError(f"{child.name_of(child.file_name)} {advice}")
        child.origin = self.origin and self.origin.below(ref)
        return child

    def inherited_namespace(self) -> str:
        return self.spec.namespace or (self.parent.inherited_namespace() if self.parent else "")

    def _remote(self, ref: str) -> RemoteLoader:
        if self.context.options.remote is None:
            raise BuildError(f"{redact(ref)}: remote bases are turned off")
        return self.context.options.remote

    def _refuse_cycle(self) -> None:
        """Raises if this folder holds one of its includers, which kustomize takes for a cycle."""
        above = self.parent
        while above:
            if above.tree is self.tree and (not self.path or f"{above.path}/".startswith(f"{self.path}/")):
                raise BuildError(f"cycle: {self.name_of('.')} is or holds {above.name_of('.')}, which includes it")
            above = above.parent

    def _find_file(self) -> str:
        if (kind := self.tree.kind(self.path)) != "dir":
            raise BuildError(f"{self.name_of('.')}: {'not a directory' if kind else 'no such file or directory'}")
        names = [name for name in KUSTOMIZATION_FILES if self.tree.kind(self.join(name)) == "file"]
        if not names:
            raise BuildError(f"{self.name_of('.')}: no kustomization.yaml, kustomization.yml or Kustomization file")
        if len(names) > 1:
            raise BuildError(f"{self.name_of('.')}: more than one kustomization file: {' and '.join(names)}")
        return names[0]

    def _decode(self) -> Kustomization:
        name = self.name_of(self.file_name)
        document = load_first_yaml11(self._text, name)
        try:
            spec = decode(document, Kustomization, known_fields=True, coerce=False)
            version = _API_VERSIONS.get(spec.kind or "Kustomization")
            if version is None:
                raise Mismatch(("kind",), "must be Kustomization or Component")
            if spec.api_version not in ("", version):
                raise Mismatch(("apiVersion",), f"must be {version}")
        except Mismatch as error:
            raise located(error, self._text, name) from None
        if not any(_says_something(key.lower(), value) for key, value in (document or {}).items()):
            raise BuildError(f"{name} is empty; write 'resources: []' to build nothing")
        return spec


def _says_something(key: str, value: Any) -> bool:
    if key in ("apiversion", "kind"):
        return False
    return bool(value) if key in _FOLDED_INTO_OTHERS else value not in (None, "")
