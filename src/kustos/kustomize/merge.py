"""Strategic merge, as kustomize does it rather than as Kubernetes does.

A merge visits all of the target, not only what the patch names. On its way it drops fields that have no value at
all (`key:`), and items of merged lists that repeat a key. `None` stands for an absent node, in and out.
"""

from typing import TypeAlias

from kustos.kustomize.edit import describe, is_absent, is_scalar, overwrite, settle, value_text
from kustos.kustomize.errors import BuildError
from kustos.kustomize.schema import Definition, Schema, merge_keys
from kustos.yamlio.nodes import FLOW_TYPES, FlowList, FlowMapping, Node, Null, Scalar, is_repeat, tag_of, text_of
from kustos.yamlio.scalars import Tag

Row: TypeAlias = tuple[str, ...]
"""The values of an item's merge keys; "" where it has none."""

_DIRECTIVE = "$patch"
_DIRECTIVES = ("delete", "replace", "merge")


class _Conflict(BuildError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.fields: list[str] = []


def strategic_merge(target: Node, patch: Node, schema: Schema) -> Node:
    """Uses up both the target and the patch. None if the patch deletes the target."""
    try:
        return _Merger(schema).merge(target, patch, None)
    except _Conflict as error:
        raise BuildError(f"{'.'.join(reversed(error.fields)) or 'the object'}: {error.problem}") from None


class _Merger:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def merge(self, target: Node, patch: Node, definition: Definition | None) -> Node:
        if type(patch) is Null:
            return None
        if is_absent(target):
            if patch is None:
                return target if text_of(target) else None
            target = None
        elif patch is not None and describe(target) != describe(patch):
            raise _Conflict(f"the patch has {describe(patch)} where the object has {describe(target)}")
        either = target if patch is None else patch
        if isinstance(either, dict):
            return self.merge_mapping(target, patch, definition)
        if isinstance(either, list) and definition and (keys := merge_keys(definition)) is not None:
            return self.merge_list(target, patch, keys, self.schema.of_items(definition))
        return either

    def merge_mapping(self, target: Node, patch: Node, definition: Definition | None) -> Node:
        if definition is None:
            definition = self.definition_of(target)
            definition = self.definition_of(patch) if definition is None else definition
        if patch and _DIRECTIVE in patch:
            directive = text_of(patch[_DIRECTIVE])
            if directive in _DIRECTIVES:
                del patch[_DIRECTIVE]
            elif target is not None:
                raise _Conflict(f"{_DIRECTIVE} must be one of {', '.join(_DIRECTIVES)}")
            if directive == "delete":
                return None
            if directive == "replace":
                target = None
        if target is None:
            target = patch  # merged with itself, which applies its nulls and directives
        for key in list(target | patch if patch else target):
            old, new = target.get(key), patch.get(key) if patch else None
            if new is None and type(old) is str:
                target[key] = settle(old)
            elif type(key) is str or not is_repeat(key):
                model = new if (new and not old and not is_scalar(old)) else old
                try:
                    merged = self.merge(old, new, self.schema.of_field(definition, key))
                except _Conflict as error:
                    error.fields.append(str(key))
                    raise
                if merged is None:
                    target.pop(key, None)
                elif not is_scalar(merged):
                    target[key] = merged if old is None else _styled_as(model, merged)
                elif old is None or (merged is old and (new is None or target is patch)):
                    target[key] = settle(merged)
                else:
                    overwrite(target, key, text_of(merged), tag_of(merged))
        return target

    def definition_of(self, node: Node) -> Definition | None:
        """An object embedded in a custom resource is merged by its own kind's rules."""
        if node and "kind" in node and "apiVersion" in node:
            return self.schema.of_kind(value_text(node["apiVersion"]), value_text(node["kind"]))
        return None

    def merge_list(self, target: Node, patch: Node, keys: list[str], definition: Definition | None) -> Node:
        directive = _take_list_directive(patch) if target is not None and patch else ""
        if directive == "delete":
            return None
        if target is None or directive == "replace":
            target = patch
        if not keys:
            _take_list_directive(patch or [])
            return _union(patch or [], target)
        items = [item for item in (*target, *(patch or ())) if isinstance(item, dict)]
        keys = [key for key in keys if any(value_text(item.get(key)) for item in items)] or keys
        target_rows = [_row(item, keys) for item in target]
        patch_rows = [_row(item, keys) for item in patch or ()]
        if not all(all(row) for row in (*target_rows, *patch_rows)) or len(set(patch_rows)) < len(patch_rows):
            return self.merge_irregular(target, patch, keys, definition, list(dict.fromkeys(patch_rows + target_rows)))
        patches = dict(zip(patch_rows, patch or (), strict=True))
        originals: dict[Row, list[Node]] = {}
        for row, item in zip(target_rows, target, strict=True):
            originals.setdefault(row, []).append(item)
        merged = []
        for row in patches | originals:
            twins = originals.get(row, [None])
            if item := self.merge(twins[0], patches.get(row), definition):
                # The first of equal items takes the patch and the last survives; `$patch: replace` is lost likewise.
                merged.append((row, twins[-1] or item))
        if len(keys) > 1:
            kept = dict(merged)
            last = dict.fromkeys(reversed(target_rows))
            return [kept[row] for row in (*(row for row in patches if row not in last), *reversed(last)) if row in kept]
        return [item for _, item in merged]

    def merge_irregular(
        self, target: list[Node], patch: Node, keys: list[str], definition: Definition | None, rows: list[Row]
    ) -> list[Node]:
        """Some item lacks a key, as a port often lacks its protocol.

        Kustomize then finds an item by the keys that it has, but replaces by a looser match, and may lose items.
        """
        if len(keys) > 1:
            rows = _completed(rows)
        merged: list[Node] = []
        for row in rows:
            wanted = dict(zip(keys, row, strict=True))
            stated = {key: value for key, value in wanted.items() if value} or wanted
            item = self.merge(_first(target, stated), _first(patch or [], stated), definition)
            if item:
                for key, value in stated.items():
                    if value and key not in item:
                        item[key] = settle(Scalar(value, Tag.NONE))
                _put(merged, wanted, item)
            else:
                _put(target, wanted, None)
        for item in target:
            if is_scalar(item) and not is_absent(item):
                raise _Conflict("expected a list of mappings, but found a scalar in it")
            values = [text_of(item[key]) for key in keys if isinstance(item, dict) and key in item]
            if not values:
                merged = [item] if type(item) is not Null else []
                continue
            wanted = dict(zip(keys, values, strict=False))
            if len(keys) > 1:
                _put(merged, wanted, None)
            if len(values) < len(keys) and not _loosely_matches(item, wanted):
                merged.append(item)
            _put(merged, wanted, item)
        return merged


def _styled_as(model: Node, collection: Node) -> Node:
    """A collection keeps the braces, or the lack of them, of the one that it replaces, unless that was empty."""
    plain, flow = (dict, FlowMapping) if isinstance(collection, dict) else (list, FlowList)
    wanted = flow if isinstance(model, FLOW_TYPES) else plain
    return collection if type(collection) is wanted else wanted(collection)


def _row(item: Node, keys: list[str]) -> Row:
    return tuple([value_text(item.get(key)) if isinstance(item, dict) else "" for key in keys])


def _take_list_directive(patch: list[Node]) -> str:
    """A directive for the whole list is an item that holds nothing else, and comes before any other directive."""
    first = next((item for item in patch if isinstance(item, dict) and _DIRECTIVE in item), None)
    if first is None or len(first) > 1:
        return ""
    directive = text_of(first[_DIRECTIVE])
    if directive not in _DIRECTIVES:
        raise _Conflict(f"{_DIRECTIVE} must be one of {', '.join(_DIRECTIVES)}")
    _put(patch, {_DIRECTIVE: directive}, None)
    return directive


def _union(patch: list[Node], target: list[Node]) -> list[Node]:
    if not all(is_scalar(item) for item in (*patch, *target)):
        raise _Conflict("this list merges as a set of scalars, but has a mapping or a list in it")
    removed = {text_of(item) for item in patch if type(item) is Null}
    items = {text_of(item): item for item in (*patch, *target) if type(item) is not Null}
    return [item for text, item in items.items() if text not in removed]


def _completed(rows: list[Row]) -> list[Row]:
    """Rows that agree on a key and differ only by gaps fill each other's gaps."""
    for index in range(len(rows)):
        own = rows[index]
        for other_index, other in enumerate(rows):
            if own[0] and other[0] and own[0] != other[0]:
                continue
            pairs = list(zip(own, other, strict=True))
            if any(a == b for a, b in pairs) and all(a == b or not (a and b) for a, b in pairs):
                rows[index] = rows[other_index] = tuple(a or b for a, b in pairs)
    return rows


def _first(items: list[Node], wanted: dict[str, str]) -> Node:
    for item in items:
        if isinstance(item, dict) and all(key in item and text_of(item[key]) == text for key, text in wanted.items()):
            return item
    return None


def _loosely_matches(item: Node, wanted: dict[str, str]) -> bool:
    """An empty wanted value matches any value."""
    if not isinstance(item, dict):
        if next(iter(wanted.values())):
            return False
        raise _Conflict(f"expected a list of mappings, but found {describe(item)} in it")
    return all(key in item and text in ("", text_of(item[key])) for key, text in wanted.items())


def _put(items: list[Node], wanted: dict[str, str], new: Node) -> None:
    """Put an item in the place of each match, or else at the end; None removes the matches."""
    items[:] = [item for item in items if type(item) is not Null and item != {}]
    matches = [_loosely_matches(item, wanted) for item in items]
    replaced = [new if match else item for item, match in zip(items, matches, strict=True)]
    items[:] = [item for item in (replaced if any(matches) else [*items, new]) if item is not None]
