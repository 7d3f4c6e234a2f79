"""ConfigMap and Secret generators, how their results join a set, and the hash in their names."""

import base64
import hashlib
import posixpath
from collections.abc import Iterator

from kustos.kustomize.edit import is_scalar, string, value_text
from kustos.kustomize.env_file import read_env_file
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import Folder
from kustos.kustomize.go_json import go_json
from kustos.kustomize.model import ConfigMapGenerator, GeneratorOptions, SecretGenerator
from kustos.kustomize.provenance import ORIGIN
from kustos.kustomize.resource import BEHAVIOR, BUILD_ANNOTATIONS, NEEDS_HASH, Resource, behavior_note
from kustos.kustomize.resource_set import ResourceSet
from kustos.yamlio.nodes import Node, SingleQuoted, is_repeat, text_of

_BASE64_LINE = 70
_NO_VOWELS = str.maketrans("013ae", "ghkmt")


def generate(args: ConfigMapGenerator, shared: GeneratorOptions, folder: Folder) -> Resource:
    if not args.name:
        raise BuildError("a generator needs a name")
    values: dict[str, bytes] = {}
    for key, value in _pairs(args, folder):
        if key in values:
            raise BuildError(f"the generator {args.name} repeats the key {key!r}")
        values[key] = value

    doc: dict[str, Node] = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": string(args.name)}}
    if isinstance(args, SecretGenerator):
        data = {key: _base64(values[key]) for key in sorted(values)}
        doc |= {"kind": "Secret", "type": string(args.type or "Opaque"), "data": data}
    else:
        for key, value in sorted(values.items()):
            try:
                text = value.decode()
            except UnicodeDecodeError:
                doc.setdefault("binaryData", {})[key] = _base64(value)
            else:
                doc.setdefault("data", {})[key] = string(text)
    if shared.immutable or args.options.immutable:
        doc["immutable"] = True

    folder.context.count_objects(1)
    resource = Resource(doc, folder.context, folder.name_of(folder.file_name))
    resource.set_namespace(args.namespace)
    if labels := shared.labels | args.options.labels:
        resource.metadata()["labels"] = {key: SingleQuoted(value) for key, value in labels.items()}
    annotations = shared.annotations | args.options.annotations | behavior_note(args.behavior)
    if not (shared.disable_name_suffix_hash or args.options.disable_name_suffix_hash):
        annotations[NEEDS_HASH] = "enabled"
    resource.set_annotations(annotations)
    return resource


def _pairs(args: ConfigMapGenerator, folder: Folder) -> Iterator[tuple[str, bytes]]:
    # Flux decrypts no file for the sake of a ConfigMap.
    secret = isinstance(args, SecretGenerator)
    for path in [*args.envs, args.env] if args.env else args.envs:
        yield from read_env_file(folder.read(path, "env" if secret else ""), folder.name_of(path), folder.context)
    for number, literal in enumerate(args.literals, 1):
        key, equals, value = literal.partition("=")
        if not (key and equals):
            raise BuildError(f"literal {number} of the generator {args.name} is not of the form key=value")
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        yield key, value.encode()
    for source in args.files:
        key, equals, path = source.rpartition("=")
        if equals and (not key or not path or "=" in key):
            raise BuildError(f"the file {source!r} is not of the form path or key=path")
        role = f"file:{key}" if key else "file"
        yield key or posixpath.basename(path.rstrip("/")), folder.read(path, role if secret else "")


def _base64(value: bytes) -> Node:
    text = base64.b64encode(value).decode()
    if len(text) >= _BASE64_LINE:
        text = "".join(f"{text[at : at + _BASE64_LINE]}\n" for at in range(0, len(text), _BASE64_LINE))
    return string(text)


def absorb(resources: ResourceSet, new: Resource) -> None:
    """Adds a generated object, or lets it merge with or replace one that has or had its name."""
    behavior = new.annotation(BEHAVIOR)
    found = resources.ever_known_as(new.id)
    if behavior not in ("merge", "replace"):
        if found:
            raise BuildError(f"{new.id} exists as {found[0]}; the generator's behavior must be merge or replace")
        resources.add(new)
        return
    if len(found) != 1:
        matches = f"both {found[0]} and {found[1]}" if found else "no object"
        raise BuildError(f"cannot {behavior} {new.id}: it matches {matches}")

    old = found[0]
    earlier = old.annotations()
    annotations = earlier | {key: value for key, value in new.annotations().items() if key not in BUILD_ANNOTATIONS}
    if not new.annotation(NEEDS_HASH):
        annotations.pop(NEEDS_HASH, None)
    if behavior == "merge":
        if ORIGIN in earlier:
            annotations[ORIGIN] = earlier[ORIGIN]
        for field in ("data", "binaryData"):
            if merged := _data(old, field) | _data(new, field):
                new.doc[field] = merged
            else:
                new.doc.pop(field, None)
    new.set_labels(old.labels() | new.labels())
    new.set_annotations(annotations)
    new.rename(old.name)
    new.set_namespace(old.namespace)
    old.doc = new.doc


def _data(resource: Resource, field: str) -> dict[str, Node]:
    data = resource.doc.get(field)
    if not isinstance(data, dict):
        return {}
    return {str(key): string(value_text(value)) for key, value in data.items() if not is_repeat(key)}


def add_hashes(resources: ResourceSet) -> None:
    for resource in resources:
        if resource.annotation(NEEDS_HASH) == "enabled":
            suffix = _content_hash(resource)
            resource.remember()
            resource.rename(f"{resource.name}-{suffix}")
            resources.notice(resource)


def _content_hash(resource: Resource) -> str:
    if resource.kind not in ("ConfigMap", "Secret"):
        raise resource.error("only a ConfigMap or a Secret can have a hash added to its name")
    plain = resource.plain()
    content = {"kind": resource.kind, "name": ""}
    always, if_present = (("data", "type"), "stringData") if resource.kind == "Secret" else (("data",), "binaryData")
    for field in always:
        node = resource.doc.get(field)
        content[field] = text_of(node) if is_scalar(node) else plain[field]
    if isinstance(plain.get(if_present), dict):
        content[if_present] = plain[if_present]
    return hashlib.sha256(go_json(content).encode()).hexdigest()[:10].translate(_NO_VOWELS)
