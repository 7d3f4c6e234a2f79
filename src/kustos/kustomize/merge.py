"""Strategic merge, as kustomize does it rather than as Kubernetes does.

A merge visits all of the target, not only what the patch names. On its way it drops fields that have no value at
all (`key:`), and items of merged lists that repeat a key. `None` stands for an absent node, in and out.
"""

from kustos.kustomize.edit import describe, is_absent, is_scalar, overwrite, settle, value_text
from kustos.kustomize.errors import BuildError, MergeConflict
from kustos.kustomize.partial_keys import Row, is_blank, keys_in_use, merge_with_partial_keys, row_of
from kustos.kustomize.schema import Definition, Schema, merge_keys
from kustos.yamlio.nodes import FLOW_TYPES, FlowList, FlowMapping, Node, Null, is_repeat, tag_of, text_of

_DIRECTIVE = "$patch"
_DIRECTIVES = ("delete", "replace", "merge")


def strategic_merge(target: Node, patch: Node, schema: Schema) -> Node:
    """Uses up both the target and the patch. None if the patch deletes the target."""
    try:
        return _Merger(schema).merge(target, patch, None)
    except MergeConflict as error:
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
            raise MergeConflict(f"the patch has {describe(patch)} where the object has {describe(target)}")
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
                raise MergeConflict(f"{_DIRECTIVE} must be one of {', '.join(_DIRECTIVES)}")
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
                except MergeConflict as error:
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
        """Returns the schema of the node's kind.

        An object embedded in a custom resource is merged by its own kind's rules.
        """
        if node and "kind" in node and "apiVersion" in node:
            return self.schema.of_kind(value_text(node["apiVersion"]), value_text(node["kind"]))
        return None

    def merge_list(self, target: Node, patch: Node, declared: list[str], definition: Definition | None) -> Node:
        directive = _take_list_directive(patch) if target is not None and patch else ""
        if directive == "delete":
            return None
        if target is None or directive == "replace":
            target = patch
        if not declared:
            _take_list_directive(patch or [])
            return _union(patch or [], target)
        keys = keys_in_use([*target, *(patch or ())], declared)
        target_rows = [row_of(item, keys) for item in target]
        patch_rows = [row_of(item, keys) for item in patch or ()]
        if not all(all(row) for row in (*target_rows, *patch_rows)) or len(set(patch_rows)) < len(patch_rows):
            return merge_with_partial_keys(
                target, patch or [], declared, lambda old, new: self.merge(old, new, definition)
            )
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


def _styled_as(model: Node, collection: Node) -> Node:
    """Returns the collection in the model's style.

    A collection keeps the braces, or the lack of them, of the one that it replaces, unless that was empty.
    """
    plain, flow = (dict, FlowMapping) if isinstance(collection, dict) else (list, FlowList)
    wanted = flow if isinstance(model, FLOW_TYPES) else plain
    return collection if type(collection) is wanted else wanted(collection)


def _take_list_directive(patch: list[Node]) -> str:
    """Removes a list's directive, and returns it.

    A directive for the whole list is an item that holds nothing else, and comes before any other directive.
    """
    first = next((item for item in patch if isinstance(item, dict) and _DIRECTIVE in item), None)
    if first is None or len(first) > 1:
        return ""
    directive = text_of(first[_DIRECTIVE])
    if directive not in _DIRECTIVES:
        raise MergeConflict(f"{_DIRECTIVE} must be one of {', '.join(_DIRECTIVES)}")
    patch[:] = [item for item in patch if not (is_blank(item) or row_of(item, [_DIRECTIVE]) == (directive,))]
    return directive


def _union(patch: list[Node], target: list[Node]) -> list[Node]:
    if not all(is_scalar(item) for item in (*patch, *target)):
        raise MergeConflict("this list merges as a set of scalars, but has a mapping or a list in it")
    removed = {text_of(item) for item in patch if type(item) is Null}
    items = {text_of(item): item for item in (*patch, *target) if type(item) is not Null}
    return [item for text, item in items.items() if text not in removed]
