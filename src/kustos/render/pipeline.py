"""A render: build, decrypt, substitute, finish. It is a function of its arguments alone."""

import hashlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import msgspec

from kustos.api.errors import ArtifactError, BuildFailed, ReconcileError
from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject, Site
from kustos.api.refs import ObjectRef
from kustos.kustomize.context import BuildOptions
from kustos.kustomize.remote import RemoteLoader
from kustos.render.build import build_folder
from kustos.render.ciphertext import check_ciphertext
from kustos.render.decrypt import Decryptor
from kustos.render.finish import Finisher, secret_values
from kustos.render.model import Rendered, RenderInputs
from kustos.render.normalize import read_objects
from kustos.render.postbuild import Postpone, Substitution
from kustos.sops.keys import Unwrap
from kustos.tree import FileTree, TreeError
from kustos.yamlio import dump


@dataclass(slots=True)
class Offline:
    """The options of a render with no cluster.

    What is encrypted stays so, and the masker holds secret variables alone.
    """

    unknown: Postpone | None = None
    """Says which unset variables the cluster may know. They are left as written."""
    postponed: set[str] = field(default_factory=set)
    culprit: tuple[Site, ...] = ()
    """Where the object that is being worked on was written. After a failure, that is the one at fault."""

    def postpone(self, name: str, has_default: bool) -> bool:
        if self.unknown and self.unknown(name, has_default):
            self.postponed.add(name)
            return True
        return False


def build_path(path: str) -> str:
    """Returns `spec.path` relative to the root, at which `..` stops."""
    return posixpath.normpath("/" + path).lstrip("/")


def render(
    tree: FileTree,
    inputs: RenderInputs,
    *,
    remote: RemoteLoader | None = None,
    unwrap: Unwrap | None = None,
    offline: Offline | None = None,
) -> Rendered:
    """Builds, decrypts and substitutes.

    Raises ReconcileError, with secrets masked. The tree gets an overlay, and so serves one render.
    """
    steps = _Steps(tree, inputs, unwrap, offline)
    try:
        objects = steps.run(remote if inputs.remote_bases else None)
    except ReconcileError as error:
        raise type(error)(steps.masker().mask(str(error))) from None
    masker = steps.masker()
    content = steps.built_yaml() if inputs.for_comparison else b"".join(each.digest for each in objects)
    digest = hashlib.sha256(content).hexdigest()
    warnings = masker.mask("\n".join(steps.warnings)).splitlines()
    return Rendered(f"sha256:{digest}", objects, masker, warnings, steps.ran_programs)


class _Steps:
    def __init__(self, tree: FileTree, inputs: RenderInputs, unwrap: Unwrap | None, offline: Offline | None) -> None:
        self._tree = tree
        self._inputs = inputs
        self._offline = offline
        self._decryptor = None if inputs.keys is None else Decryptor(inputs.keys, unwrap, tree)
        self._substitution = Substitution(inputs, offline.postpone if offline and offline.unknown else None)
        self._secrets = set(inputs.secret_values)
        # The values of Secrets before substitution.
        self._as_written: set[str] = set()
        self._built_from: list[tuple[Site, ...]] = []
        self._sites: dict[ObjectRef, tuple[Site, ...]] = {}
        self._printed: list[str] = []
        self.warnings: list[str] = []
        self.ran_programs = False

    def run(self, remote: RemoteLoader | None) -> list[DesiredObject]:
        read_input = self._decryptor.read_input if self._decryptor else None
        options = BuildOptions(remote=remote, read_input=read_input, keep_unquoted=self._substitution.needs_quoting)
        if self._offline:
            options = replace(options, note_sites=self._built_from.append)
        again = self._decryptor.must_build_again if self._decryptor else lambda: False
        built = build_folder(self._tree, self._folder(), self._inputs, options, again)
        try:
            documents = read_objects(self._in_the_clear(built.objects))
        except ValueError as error:
            raise BuildFailed(str(error)) from None
        self._secrets.update(self._secret_values(documents))
        if repeated := _first_repeated(documents):
            if self._offline:
                self._offline.culprit = self._sites.get(repeated, ())
            raise BuildFailed(f"post build failed: {repeated} is rendered twice")
        finisher = Finisher(self._inputs)
        objects = [self._finish(finisher, each) for each in documents]
        if self._offline:
            self._offline.culprit = ()
            objects = [msgspec.structs.replace(each, sites=self._sites.get(each.ref, ())) for each in objects]
        advice = built.advice if self._offline or self._inputs.for_comparison else []
        self.warnings += [*self._substitution.warnings, *built.warnings, *advice, *finisher.warnings]
        self.ran_programs = built.ran_programs or bool(self._decryptor and self._decryptor.ran_programs)
        return objects

    def built_yaml(self) -> bytes:
        return "---\n".join(self._printed).encode(errors="replace")

    def masker(self) -> Masker:
        decrypted = self._decryptor.plaintexts if self._decryptor else ()
        written = (part for each in (*self._as_written, *decrypted) for part in self._substitution.literal_parts(each))
        return Masker((*self._secrets, *written, *self._substitution.derived_secrets))

    def _folder(self) -> str:
        path = build_path(self._inputs.spec.path)
        try:
            kind = self._tree.kind(path)
        except TreeError as error:
            raise ArtifactError(f"kustomization path not found: {error}") from None
        if kind is None:
            raise ArtifactError(f"kustomization path not found: stat {path or '.'}: no such file or directory")
        if kind == "file":
            raise BuildFailed(f"kustomization path {path} is a file, and must be a directory")
        return self._tree.resolve(path)

    def _in_the_clear(self, built: list[Json]) -> Iterator[Json]:
        self._as_written.update(self._secret_values(built))
        for index, obj in enumerate(built):
            if self._offline:
                sites = self._built_from[index - len(built)]  # Of the last build, where there were several.
                self._offline.culprit = tuple(each._replace(file=self._tree.on_disk(each.file)) for each in sites)
            if problem := _identity_problem(obj):
                raise BuildFailed(f"failed to decode Kubernetes apiVersion, kind and name: {problem}")
            clear = self._decryptor.resource(obj) if self._decryptor else obj
            result = self._substitution.apply(clear, self._was_encrypted)
            # Upstream passes over such an object, and so prunes it.
            if result is not obj and (problem := _identity_problem(result)):
                raise BuildFailed(f"post build failed for '{ObjectRef.of(obj)}': {problem}")
            if self._offline:
                self._sites[ObjectRef.of(result)], self._offline.culprit = self._offline.culprit, ()
            if self._inputs.for_comparison:
                self._printed.append(dump(result))
            yield result

    def _finish(self, finisher: Finisher, obj: Json) -> DesiredObject:
        if offline := self._offline:
            offline.culprit = self._sites.get(ObjectRef.of(obj), ())
        # The bare entry folder has no spec to say whether it is decrypted.
        decrypts = bool(self._inputs.spec.decryption or (offline and not self._inputs.name))
        if offline and decrypts and "sops" in obj:
            return finisher.finish(obj, normalized=False)
        lacks_keys = offline and decrypts and self._decryptor is None
        if not lacks_keys and (warning := check_ciphertext(obj, decrypts=decrypts)):
            self.warnings.append(warning)
        try:
            return finisher.finish(obj)
        except ReconcileError:
            # A variable that is left as written may stand where a number will.
            if offline and "${" in str(obj) and (offline.postponed or not self._inputs.name):
                return finisher.finish(obj, normalized=False)
            raise

    def _secret_values(self, objects: list[Json]) -> list[str]:
        return [] if self._offline else [value for obj in objects for value in secret_values(obj)]

    def _was_encrypted(self, text: str) -> bool:
        return self._decryptor is not None and text in self._decryptor.plaintexts


def _identity_problem(obj: Json) -> str:
    metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
    fields = {"apiVersion": obj.get("apiVersion"), "kind": obj.get("kind"), "metadata.name": metadata.get("name")}
    if metadata.get("namespace") not in (None, ""):
        fields["metadata.namespace"] = metadata["namespace"]
    for name, value in fields.items():
        if not (value and isinstance(value, str)):
            known = "/".join(str(part) for part in (obj.get("kind"), metadata.get("name")) if part) or "an object"
            return f"the {name} of {known} is {'empty' if value in (None, '') else 'not a string'}"
    return ""


def _first_repeated(objects: list[Json]) -> ObjectRef | None:
    """Returns the identity that two objects have, if any do.

    Kustomize has checked this too, but before variables were substituted.
    """
    seen = set()
    for obj in objects:
        ref = ObjectRef.of(obj)
        if (ref, obj["apiVersion"]) in seen:
            return ref
        seen.add((ref, obj["apiVersion"]))
    return None
