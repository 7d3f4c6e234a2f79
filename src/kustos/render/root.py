"""The outermost kustomization as Flux makes it: the folder's own or a generated one, with the spec merged in."""

import contextlib
import posixpath
import re
from collections.abc import Iterator

import msgspec

from kustos.api.kustomization import Image, KustomizationSpec
from kustos.kustomize import model
from kustos.kustomize.context import Context
from kustos.kustomize.decode import Mismatch, decode, decode_file, located
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import Folder
from kustos.kustomize.remote.urls import redact
from kustos.tree import FileTree, TreeError
from kustos.yamlio.reader import load_first_yaml11

_NOT_LOCAL = re.compile(r"/|file:///|(?:git::|gh:|ssh://|https?://|git@|github\.com[:/]).", re.IGNORECASE)
_API_VERSIONS = {"Kustomization": "kustomize.config.k8s.io/v1beta1", "Component": "kustomize.config.k8s.io/v1alpha1"}

Trail = tuple[str | int, ...]


class RootFolder(Folder):
    def __init__(
        self, context: Context, tree: FileTree, path: str, spec: KustomizationSpec, scanned: list[str] | None
    ) -> None:
        """Opens the folder that `spec.path` names.

        `scanned` has the resources of a folder with no kustomization file, and is None for any other.
        """
        self._flux = spec
        self._generated = scanned is not None
        self._scanned = list(scanned or ())
        # What an error calls each entry that came from the spec.
        self._from_spec: dict[Trail, str] = {}
        self.unknown_field = ""
        if self._generated:
            tree.overlay(posixpath.join(path, model.KUSTOMIZATION_FILES[0]), b"")
        super().__init__(context, tree, path)

    @contextlib.contextmanager
    def at(self, *trail: str | int) -> Iterator[None]:
        try:
            with super().at(*trail):
                yield
        except BuildError as error:
            if trail in self._from_spec:
                error.chain[0] = self._from_spec[trail]
            elif self._generated:
                del error.chain[0]
            raise

    def _decode(self) -> model.Kustomization:
        file = model.Kustomization(resources=self._scanned) if self._generated else self._read_leniently()
        if not self._generated and not file.resources:
            # Upstream sets this to get an empty file past kustomize, and generated objects then carry it.
            file.build_metadata = ["originAnnotations"]
        self._merge(file)
        return file

    def _read_leniently(self) -> model.Kustomization:
        """Reads the outermost kustomization file.

        Unlike kustomize, Flux passes over unknown fields here, and takes a number for a string.
        """
        name = self.name_of(self.file_name)
        try:
            file = decode(load_first_yaml11(self._text, name), model.Kustomization, known_fields=True)
        except Mismatch as error:
            file = decode_file(self._text, name, model.Kustomization)
            self.unknown_field = str(located(error, self._text, name))
        version = _API_VERSIONS.get(file.kind or "Kustomization")
        if version is None:
            raise located(Mismatch(("kind",), "must be Kustomization or Component"), self._text, name)
        if file.api_version not in ("", version):
            raise located(Mismatch(("apiVersion",), f"must be {version}"), self._text, name)
        return file

    def _merge(self, file: model.Kustomization) -> None:
        spec = self._flux
        if spec.target_namespace:
            file.namespace, self._from_spec["namespace",] = spec.target_namespace, "spec.targetNamespace"
        if spec.name_prefix:
            file.name_prefix, self._from_spec["namePrefix",] = spec.name_prefix, "spec.namePrefix"
        if spec.name_suffix:
            file.name_suffix, self._from_spec["nameSuffix",] = spec.name_suffix, "spec.nameSuffix"
        if spec.build_metadata:
            file.build_metadata = list(spec.build_metadata)
        for index, patch in enumerate(spec.patches):
            self._from_spec["patches", len(file.patches)] = f"spec.patches[{index}]"
            target = model.Target(**msgspec.structs.asdict(patch.target)) if patch.target else None
            file.patches.append(model.Patch(patch=patch.patch, target=target))
        for index, component in enumerate(spec.components):
            if _NOT_LOCAL.match(component):
                raise BuildError(f"component path '{redact(component)}' must be local and relative")
            if not spec.ignore_missing_components or self._exists(component):
                self._from_spec["components", len(file.components)] = f"spec.components[{index}]"
                file.components.append(component)
        for index, image in enumerate(spec.images):
            self._from_spec["images", _merge_image(file.images, image)] = f"spec.images[{index}]"

    def _exists(self, ref: str) -> bool:
        try:
            return self.tree.kind(self.join(ref)) is not None
        except TreeError:
            return False


def _merge_image(images: list[model.Image], override: Image) -> int:
    """Returns its position. A tag and a digest both choose the version, so either replaces both."""
    position = next((at for at, each in enumerate(images) if each.name == override.name), len(images))
    if position == len(images):
        images.append(model.Image(name=override.name))
    image = images[position]
    image.new_name = override.new_name or image.new_name
    if override.new_tag or override.digest:
        image.new_tag, image.digest = override.new_tag, override.digest
    return position
