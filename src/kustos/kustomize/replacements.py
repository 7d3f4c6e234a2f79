"""`replacements`: copy one field's value into other fields."""

from collections.abc import Callable, Iterator
from typing import Any

from kustos.kustomize.context import Context
from kustos.kustomize.decode import decode_file
from kustos.kustomize.edit import is_empty, is_scalar, overwrite, value_text
from kustos.kustomize.errors import BuildError
from kustos.kustomize.fields import Place
from kustos.kustomize.folder import Folder
from kustos.kustomize.go_json import go_json
from kustos.kustomize.model import FieldOptions, Replacement, ReplacementSource, ReplacementTarget
from kustos.kustomize.paths import Discarded, look_up, match_all, split_field_path, untyped
from kustos.kustomize.resource import Id, Resource
from kustos.kustomize.resource_set import ResourceSet
from kustos.kustomize.selectors import Selector
from kustos.yamlio import YamlError
from kustos.yamlio.layout import parse_embedded, reprint
from kustos.yamlio.nodes import Node, Null, copy, scalar, style_of, tag_of, text_of, to_plain
from kustos.yamlio.reader import load_first_yaml11

_DEFAULT_PATH = "metadata.name"
_NOT_WRITTEN = (
    "kustomize finds the field but does not write the value; check that the value has the field's type, "
    "and that the path has no empty step and no * on its way into a string"
)


def apply_replacements(resources: ResourceSet, entry: Replacement, folder: Folder) -> None:
    """Applies an entry of `replacements`, which is one replacement, or names a file with one or a list of them."""
    replacements = [entry]
    if entry.path:
        if entry.source or entry.targets:
            raise BuildError("a replacement takes a path, or a source and targets, not both")
        data, name = folder.read(entry.path), folder.name_of(entry.path)
        if isinstance(load_first_yaml11(data, name), list):
            replacements = decode_file(data, name, list[Replacement])
        else:
            replacements = [decode_file(data, name, Replacement)]
    for replacement in replacements:
        # Kustomize loses an empty list of targets on the way from the kustomization file, but not from a file.
        if replacement.targets is None or not (replacement.targets or entry.path):
            raise BuildError("a replacement needs at least one target")
        source = _source(resources, replacement)
        for target in replacement.targets:
            for resource in _selected(resources, target):
                for path in target.field_paths or [_DEFAULT_PATH]:
                    try:
                        written = _replace(resource, split_field_path(path), source, target.options, resources.context)
                    except (BuildError, YamlError) as error:
                        raise resource.error(f"replacing {path}: {error}") from None
                    if not written:
                        resources.context.warn(f"{resource}: replacing {path}: {_NOT_WRITTEN}")
                resources.notice(resource)


def _identities(resource: Resource) -> list[Id]:
    """Replacements see the current namespace as it is written, even if it is empty."""
    *earlier, current = resource.ids()
    return [*earlier, current._replace(scope=resource.namespace)]


def _source(resources: ResourceSet, replacement: Replacement) -> Place:
    """Returns the source field. It is a place and not a value, since one target may change what the next one copies."""
    source = replacement.source
    if (source is None) == (replacement.source_value is None):
        raise BuildError("a replacement needs either source or sourceValue, and not both")
    if source is None:
        return [untyped(replacement.source_value or "")], 0
    resource, path = _source_object(resources, source), source.field_path or _DEFAULT_PATH
    try:
        place = look_up(resource.doc, split_field_path(path))
    except BuildError as error:
        raise resource.error(f"reading {path}: {error}") from None
    if place is None or is_empty(node := place[0][place[1]]):
        raise resource.error(f"the replacement's source field {path} is missing or empty")
    if not source.options.delimiter:
        return place
    parts = _split(node, source.options.delimiter)
    if not 0 <= source.options.index < len(parts):
        raise resource.error(f"{path} has {len(parts)} parts, and so no index {source.options.index}")
    return [scalar(parts[source.options.index], tag_of(node), style_of(node))], 0


def _source_object(resources: ResourceSet, source: ReplacementSource) -> Resource:
    found = [
        resource
        for resource in resources.perhaps_named(source.name)
        if any(
            source.selects(*each[:3])
            and source.name in ("", each.name)
            and source.namespace in ("", each.scope or "default")
            for each in _identities(resource)
        )
    ]
    if len(found) != 1:
        fields = ("group", "version", "kind", "namespace", "name")
        wanted = ", ".join(f"{field} {getattr(source, field)}" for field in fields if getattr(source, field))
        matches = f"both {found[0]} and {found[1]}" if found else "no object"
        raise BuildError(f"the replacement's source ({wanted}) matches {matches}")
    return found[0]


def _selected(resources: ResourceSet, target: ReplacementTarget) -> Iterator[Resource]:
    if target.select is None:
        raise BuildError("a replacement's target needs select")
    select, rejects = Selector.of(target.select), [Selector.of(each) for each in target.reject]

    def by_identity(selector: Selector, resource: Resource) -> bool:
        return any(
            selector.matches_type(*each[:3]) and selector.name(each.name) and selector.namespace(each.scope)
            for each in _identities(resource)
        )

    def by_metadata(selector: Selector, resource: Resource) -> bool:
        return selector.matches_metadata(resource.labels(), resource.annotations())

    for resource in resources.candidates(target.select.name):
        if (not select.reads_metadata or by_metadata(select, resource)) and by_identity(select, resource):
            # Either half of a rejection is enough.
            rejected = (
                (each.reads_identity and by_identity(each, resource))
                or (each.reads_metadata and by_metadata(each, resource))
                for each in rejects
            )
            if not any(rejected):
                yield resource


def _replace(resource: Resource, steps: list[str], source: Place, options: FieldOptions, context: Context) -> bool:
    """Writes the source's value to each field at the path. Returns whether all the writes reached the object."""
    value = source[0][source[1]]
    blank: Callable[[], Node] | None = None
    if options.create:
        blank = untyped if is_scalar(value) else type(value)
    if (written := _replace_in_string(resource.doc, steps, value, blank, context)) is not None:
        return written
    places = match_all([resource.doc], 0, steps, blank)
    if not places:
        raise BuildError("no such field" + ("" if options.create else "; set options.create to make it"))
    for holder, key in places:
        value = source[0][source[1]]
        if options.delimiter:
            parts = _split(holder[key], options.delimiter)
            start = max(options.index, 0)
            parts[start : start + (options.index >= 0)] = [value_text(value)]
            value = untyped(options.delimiter.join(parts))
        context.spend_on(value, depth=len(steps))
        _write(holder, key, value)
    return _all_real(places)


def _all_real(places: list[Place]) -> bool:
    return not any(type(holder) is Discarded for holder, _ in places)


def _split(node: Node, delimiter: str) -> list[str]:
    if not is_scalar(node):
        raise BuildError("a delimiter can be used only with a scalar")
    return text_of(node).split(delimiter)


def _write(holder: Any, key: Any, value: Node) -> None:
    """Writes a value to a target field. A scalar takes the value's text and keeps its own type."""
    old = holder[key]
    if is_scalar(old):
        overwrite(holder, key, text_of(value), tag_of(old))
    else:
        holder[key] = copy(value)


def _replace_in_string(
    doc: Node, steps: list[str], value: Node, blank: Callable[[], Node] | None, context: Context
) -> bool | None:
    """Edits a string of JSON or YAML into which the path runs on. Delimiters do not apply there.

    Returns what `_replace` does, or None where the path must be followed in the ordinary way.
    """
    for length in range(1, len(steps)):
        try:
            place = look_up(doc, steps[:length])
        except BuildError:
            return None
        if place is None:
            return None
        holder, key = place
        if is_scalar(holder[key]):
            break
    else:
        return None
    text = str(text_of(holder[key]))
    if type(holder[key]) is Null:
        return False if blank and text else None  # kustomize reports success, and creates nothing
    if not (text or steps[length]):
        return None
    root = [parse_embedded(text)]
    places = match_all(root, 0, steps[length:], blank)
    for inner_holder, inner_key in places:
        context.spend_on(value, depth=len(steps))
        _write(inner_holder, inner_key, value)
    if not places:
        return None
    if text.lstrip().startswith(("{", "[")):
        try:
            edited = go_json(to_plain(root[0]), indent="\n" in text and "  " in text)
        except YamlError:
            return None  # Such as text in the place of a number. The ordinary route then finds the field, in vain.
    else:
        edited = reprint(root[0], text).strip()
    overwrite(holder, key, edited, tag_of(holder[key]))
    return _all_real(places)
