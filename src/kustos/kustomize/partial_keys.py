"""Merging a list in which some items lack a merge key, as a port often lacks its protocol, or the patch repeats one.

These are kustomize's results, each of which has a case in tests/differential/kustomize/test_partial_keys.py:

1. An item is known by the merge keys that it states. One that lacks a key borrows it from an item, in either list,
   that agrees with it on the others.
2. An item of the patch reaches the first original that states those keys. So a patch misses a port unless both
   give the protocol, or no item with that number does.
3. A deletion removes only originals that have every key, so it misses a port that has no protocol.
4. An original displaces each item before it that agrees on the keys that the original has. With several keys the
   patch's new items come first, and then the originals. With one key, it takes the place of what it displaces.
5. An original that has no key at all displaces everything before it. Where the schema gives one key, such an item in
   either list also counts as a deletion of every original that has the key.
"""

from collections.abc import Callable
from typing import TypeAlias

from kustos.kustomize.edit import is_absent, is_scalar, value_text
from kustos.kustomize.errors import MergeConflict
from kustos.yamlio.nodes import Node, text_of

Row: TypeAlias = tuple[str, ...]
"""The values of an item's merge keys; "" where it has none."""


def row_of(item: Node, keys: list[str]) -> Row:
    return tuple([value_text(item.get(key)) if isinstance(item, dict) else "" for key in keys])


def keys_in_use(items: list[Node], declared: list[str]) -> list[str]:
    """Returns the merge keys that count.

    A merge key that no item has does not count, unless that is true of them all.
    """
    mappings = [item for item in items if isinstance(item, dict)]
    return [key for key in declared if any(value_text(item.get(key)) for item in mappings)] or declared


def merge_with_partial_keys(
    originals: list[Node], patches: list[Node], declared: list[str], merge: Callable[[Node, Node], Node]
) -> list[Node]:
    """Merges lists in which some items lack a merge key.

    `merge` joins an original and a patch item, either of which may be None. It gives None for a deletion.
    """
    keys = keys_in_use(patches + originals, declared)
    rows = list(dict.fromkeys(row_of(item, declared) for item in (*patches, *originals)))
    merged: list[Node] = []
    for row in _with_borrowed_keys(rows):
        identity = {key: value for key, value in zip(declared, row, strict=True) if key in keys}
        if item := merge(_known_as(identity, originals), _known_as(identity, patches)):
            merged = _in_place_of(identity, merged, item)
        else:
            originals = [each for each in originals if not is_blank(each) and not _agrees(each, identity)]
    return _arranged(merged, originals, keys)


def _with_borrowed_keys(rows: list[Row]) -> list[Row]:
    """Fills in the keys that rows lack.

    Each row in turn swaps keys with its relatives, so the last relative decides unless an earlier one has.
    """
    if len(rows[0]) == 1:
        return rows
    for at in range(len(rows)):
        relatives = {index: both for index, other in enumerate(rows) if (both := _combined(rows[at], other))}
        if relatives:
            relatives[at] = relatives[max(relatives)]
        rows = [relatives.get(index, row) for index, row in enumerate(rows)]
    return rows


def _combined(a: Row, b: Row) -> Row | None:
    """Returns the keys of both rows, if they are equal in some place and conflict in none."""
    places = [{x, y} for x, y in zip(a, b, strict=True)]
    if all(len(each) == 2 for each in places) or any(len(each - {""}) == 2 for each in places):
        return None
    return tuple(map(max, places))


def _known_as(identity: dict[str, str], items: list[Node]) -> Node:
    stated = {key: value for key, value in identity.items() if value} or identity
    return next((item for item in items if stated.items() <= _keys_of(item, list(stated)).items()), None)


def _arranged(merged: list[Node], originals: list[Node], keys: list[str]) -> list[Node]:
    """Orders the result, in which each original has the last word on its keys."""
    result = merged
    for original in originals:
        own = _keys_of(original, keys)
        if not own:
            if is_scalar(original) and not is_absent(original):
                raise MergeConflict("expected a list of mappings, but found a scalar in it")
            result = [] if is_absent(original) else [original]
            continue
        result = [item for item in result if not is_blank(item)]
        # Across a gap, a value is taken for the key before its own. The item then fails to displace even itself.
        identity = dict(zip(keys, own.values(), strict=False))
        if len(keys) == 1:
            result = _in_place_of(identity, result, original)
        else:
            result = [item for item in result if not _agrees(item, identity)]
            result += [original] if _agrees(original, identity) else [original, original]
    return result


def _in_place_of(identity: dict[str, str], items: list[Node], new: Node) -> list[Node]:
    displaced = {index for index, item in enumerate(items) if _agrees(item, identity)}
    return [new if index in displaced else item for index, item in enumerate(items)] if displaced else [*items, new]


def _keys_of(item: Node, keys: list[str]) -> dict[str, str]:
    return {key: text_of(item[key]) for key in keys if key in item} if isinstance(item, dict) else {}


def _agrees(item: Node, identity: dict[str, str]) -> bool:
    """Whether the item has all these keys. An empty value stands for any."""
    if not isinstance(item, dict) and not next(iter(identity.values())):
        raise MergeConflict("expected a list of mappings, but found something else in it")
    own = _keys_of(item, list(identity))
    return len(own) == len(identity) and all(value in ("", own[key]) for key, value in identity.items())


def is_blank(item: Node) -> bool:
    return is_absent(item) or item == {}
