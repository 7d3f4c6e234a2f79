"""The `images` transformer."""

import re

from kustos.kustomize.edit import describe, is_scalar, overwrite
from kustos.kustomize.fields import Place, SpecsByKind, find
from kustos.kustomize.model import FieldSpec, Image
from kustos.kustomize.resource import Resource
from kustos.kustomize.resource_set import ResourceSet
from kustos.kustomize.selectors import is_literal, searcher
from kustos.yamlio.nodes import Node, Null, text_of
from kustos.yamlio.scalars import Tag

_TAG_AND_DIGEST = r"(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?"
_REFERENCE = re.compile(r"((?:[^/]+/)?[^:@]*)(?::([^@]*))?(?:@(.*))?", re.DOTALL)


class ImageFields:
    """Every image field of a set, found once for all the entries of `images`, and grouped by its text.

    A field may be both in a list of containers and under a spec. It is then edited twice, as kustomize does, which
    shows when a `tagSuffix` is added twice.
    """

    def __init__(self, resources: ResourceSet, specs: list[FieldSpec]) -> None:
        self._by_text: dict[str, list[Place]] = {}
        by_kind = SpecsByKind(specs)
        for resource in resources:
            if resource.kind == "CustomResourceDefinition":
                continue
            places = _in_containers(resource)
            for spec in by_kind[resource.gvk]:
                places += find(resource, spec)
            for holder, key in places:
                if not is_scalar(holder[key]):
                    raise resource.error(f"{key} must be a string, not {describe(holder[key])}")
                self._by_text.setdefault(text_of(holder[key]), []).append((holder, key))

    def update(self, image: Image) -> None:
        # A name is a regular expression, but most have only dots, and their pieces rule most texts out cheaply.
        piece = max(image.name.split("."), key=len) if is_literal(image.name.replace(".", "")) else ""
        texts = [text for text in self._by_text if piece in text]
        if not texts:
            return
        matches = searcher(f"^{image.name}{_TAG_AND_DIGEST}$")
        places = [place for text in texts if matches(text) for place in self._by_text.pop(text)]
        for holder, key in places:
            if matches(text := text_of(holder[key])):
                overwrite(holder, key, _updated(text, image), Tag.NONE)
        for holder, key in places:
            self._by_text.setdefault(text_of(holder[key]), []).append((holder, key))


def _in_containers(resource: Resource) -> list[Place]:
    places = []
    pending: list[Node] = [resource.doc]
    for node in pending:
        if isinstance(node, dict):
            for field in ("containers", "initContainers"):
                containers = node.get(field)
                for container in containers if isinstance(containers, list) else ():
                    if not isinstance(container, (dict, Null)):
                        raise resource.error(f"{field} must be a list of mappings")
                    if isinstance(container, dict) and "image" in container:
                        places.append((container, "image"))
            node = node.values()
        pending += [child for child in node if isinstance(child, (dict, list))]
    return places


def _updated(text: str, image: Image) -> str:
    parts = _REFERENCE.fullmatch(text)
    assert parts
    name, tag, digest = parts.groups("")
    if image.new_tag or image.digest:
        tag, digest = image.new_tag, image.digest
    elif image.tag_suffix:
        tag, digest = tag + image.tag_suffix, ""
    return (image.new_name or name) + (tag and f":{tag}") + (digest and f"@{digest}")
