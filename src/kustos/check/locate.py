"""Finds the file and the line in which a field of a rendered object was written."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml.cyaml import CBaseLoader

from kustos.api.objects import DesiredObject, Site
from kustos.api.pointer import parts_of
from kustos.check.fields import Trail, value_at
from kustos.yamlio import YamlError
from kustos.yamlio.reader import to_utf8

_FILE_AND_LINE = re.compile(r"([^\s:(]+):(\d+)")


class Location(NamedTuple):
    file: str = ""
    line: int = 0


class Locator:
    """Files are read only once there is something to say about them. They are named relative to `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lines = functools.cache(_lines)
        self._documents = functools.cache(lambda file: _documents("\n".join(self._lines(file))))

    def of_field(self, obj: DesiredObject, trail: Trail, above: Sequence[DesiredObject]) -> Location:
        return self.of_sites(obj.sites, trail, obj.decode(), above)

    def of_sites(self, sites: Sequence[Site], trail: Trail, body: Any, above: Sequence[DesiredObject]) -> Location:
        """Returns the last patch that sets the field, or else the nearest place in the object's manifest.

        `above` has the Kustomizations that lead to the object, whose specs may hold patches.
        """
        if not sites:
            return Location()
        manifest, *patches = sites
        holders = [site.file for each in above for site in each.sites]
        for patch in reversed(patches if trail else ()):
            if found := self._in_patch(patch, trail, body, holders):
                return self._named(*found)
        document = self._document(manifest)
        if not manifest.line:
            return self._named(manifest.file, _generator_line(document, value_at(body, ("metadata", "name")) or ""))
        if _child(document, "kind") == "List":
            name = value_at(body, ("metadata", "name"))
            listed = (each for each in _child(document, "items") or () if _name_of(each) == name)
            document = next(listed, document)
        return self._named(manifest.file, _follow(document, trail, body)[1] if document else manifest.line)

    def of_message(self, message: str, folders: Sequence[Path]) -> Location:
        """Returns the last place that a build's message names, which is the one nearest to the cause."""
        named = reversed(_FILE_AND_LINE.findall(message))
        places = (self._named(str(folder / name), int(line)) for name, line in named for folder in folders)
        return next((each for each in places if each.file), Location())

    def _named(self, file: str, line: int) -> Location:
        return Location(os.path.relpath(file, self._root), line) if self._lines(file) else Location()

    def _document(self, site: Site) -> yaml.Node | None:
        documents = self._documents(site.file)
        return min(documents, key=lambda each: abs(each.start_mark.line + 1 - site.line), default=None)

    def _in_patch(self, patch: Site, trail: Trail, body: Any, holders: Sequence[str]) -> tuple[str, int] | None:
        if not patch.inline:
            line = _line_setting(self._document(patch), trail, body)
            return (patch.file, line) if line else None
        lines = (_line_setting(each, trail, body) for each in _documents(patch.inline))
        if not (line := next(filter(None, lines), 0)):
            return None
        block = [each.strip() for each in patch.inline.splitlines()]
        for file in (patch.file, *holders):
            text = [each.strip() for each in self._lines(file)]
            for start in range(len(text)):
                if text[start : start + len(block)] == block:
                    return file, start + line
        return None


def _lines(file: str) -> list[str]:
    try:
        if not Path(file).is_file():
            return []  # It is in a remote base, or was made up by the build.
        return re.split(r"\r\n?|\n", to_utf8(Path(file).read_bytes(), file).decode())
    except (OSError, ValueError, YamlError):
        return []


def _documents(text: str) -> list[yaml.Node]:
    try:
        return [each for each in yaml.compose_all(text, CBaseLoader) if isinstance(each, yaml.CollectionNode)]
    except yaml.YAMLError:
        return []


def _entries(node: yaml.Node | None) -> Iterator[tuple[Any, yaml.Node]]:
    return iter(node.value if isinstance(node, yaml.MappingNode) else ())


def _child(node: yaml.Node | None, name: str) -> Any:
    """Returns a field's text, or the nodes of its items."""
    return next((value.value for key, value in _entries(node) if key.value == name), None)


def _name_of(manifest: yaml.Node) -> Any:
    return next((_child(value, "name") for key, value in _entries(manifest) if key.value == "metadata"), None)


def _follow(node: yaml.Node, trail: Trail, body: Any) -> tuple[int, int]:
    """Returns how many steps of the trail a document has, and the line of the last."""
    line = node.start_mark.line
    for depth, step in enumerate(trail):
        body = value_at(body, (step,))
        found: tuple[yaml.Node, yaml.Node] | None
        if isinstance(step, str):
            names = (step, "stringData") if (depth, step) == (0, "data") else (step,)
            found = next(((key, value) for key, value in _entries(node) if key.value in names), None)
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            # Patches add and reorder items, so a name says more than a position.
            name = value_at(body, ("name",))
            alike = [each for each in items if name and _child(each, "name") == name]
            there = [each for each in items[step : step + 1] if not name or _child(each, "name") in (name, None)]
            found = next(((each, each) for each in (*there, *alike)), None)
        if found is None:
            return depth, line + 1
        line, node = found[0].start_mark.line, found[1]
    return len(trail), line + 1


def _line_setting(patch: yaml.Node | None, trail: Trail, body: Any) -> int:
    """Returns the line in which a patch of either type sets a field, or 0."""
    if isinstance(patch, yaml.SequenceNode):
        wanted = tuple(map(str, trail))
        for operation in reversed(patch.value):
            steps = parts_of(str(_child(operation, "path")))
            if steps and steps == wanted[: len(steps)] and _child(operation, "op") != "test":
                return int(operation.start_mark.line) + 1
        return 0
    # Every patch has a name and a kind, and most have a spec, with no bearing on what is wrong there.
    if patch is None or len(trail) < 2 or trail in (("metadata", "name"), ("metadata", "namespace")):
        return 0
    depth, line = _follow(patch, trail, body)
    return line if depth == len(trail) else 0


def _generator_line(kustomization: yaml.Node | None, name: str) -> int:
    """Returns the line of the generator whose name, with affixes and a hash, became this one."""
    entries = [
        (len(own), int(entry.start_mark.line) + 1)
        for field in ("configMapGenerator", "secretGenerator")
        for entry in _child(kustomization, field) or ()
        if isinstance(own := _child(entry, "name"), str) and own in name
    ]
    return max(entries, default=(0, 1))[1]
