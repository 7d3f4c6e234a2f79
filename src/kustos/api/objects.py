"""A rendered object, ready to apply."""

import enum
import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from kustos.api.meta import Json, Key, split_api_version
from kustos.api.names import GROUP, OWNER_NAME, OWNER_NAMESPACE
from kustos.api.refs import ObjectRef


class Mark(enum.IntFlag):
    """What an object's labels and annotations ask of the controller."""

    NONE = 0
    IGNORE = enum.auto()
    IF_NOT_PRESENT = enum.auto()
    MERGE = enum.auto()
    FORCE = enum.auto()
    KEEP = enum.auto()
    NO_FORCE = enum.auto()


# An object with one of these is never pruned.
OPTED_OUT = Mark.KEEP | Mark.IGNORE


_MARKS = (
    (f"{GROUP}/reconcile", "disabled", Mark.IGNORE),
    (f"{GROUP}/ssa", "ignore", Mark.IGNORE),
    (f"{GROUP}/ssa", "ifnotpresent", Mark.IF_NOT_PRESENT),
    (f"{GROUP}/ssa", "merge", Mark.MERGE),
    (f"{GROUP}/force", "enabled", Mark.FORCE),
    (f"{GROUP}/force", "disabled", Mark.NO_FORCE),
    (f"{GROUP}/prune", "disabled", Mark.KEEP),
)


def marks_of(obj: Json) -> Mark:
    marks = Mark.NONE
    for part in ("labels", "annotations"):
        values = obj["metadata"].get(part)
        if isinstance(values, dict):
            for key, word, mark in _MARKS:
                if key in values and str(values[key]).lower() == word:
                    marks |= mark
    return marks


def owner_of(labels: Mapping[str, str] | None) -> Key | None:
    """Returns the Kustomization that an object's labels name as its owner."""
    return Key(labels.get(OWNER_NAMESPACE, ""), labels[OWNER_NAME]) if labels and OWNER_NAME in labels else None


class Site(NamedTuple):
    """A document that went into an object: its manifest, its generator or a patch."""

    file: str
    # Where the document starts. It is 0 for a generator, and for a JSON patch.
    line: int = 0
    # The text of a patch that is written inside another file.
    inline: str = ""


class DesiredObject(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The body stays encoded: it is compact, and most runs never look inside."""

    ref: ObjectRef
    version: str
    body: bytes
    digest: bytes
    marks: Mark = Mark.NONE
    ignored_paths: tuple[str, ...] = ()
    # The manifest and then its patches, by their paths on disk. Only a render with no cluster records them.
    sites: tuple[Site, ...] = ()

    @classmethod
    def of(cls, obj: Json, ignored_paths: Iterable[str] = ()) -> "DesiredObject":
        """Makes one from a rendered object.

        `ignored_paths` are the JSON pointers of the `spec.ignore` rules that select the object.
        """
        body = msgspec.json.encode(obj, order="deterministic")
        paths = tuple(ignored_paths)
        digest = hashlib.blake2b(body + "\0".join(paths).encode(), digest_size=16).digest()
        return cls(ObjectRef.of(obj), split_api_version(obj["apiVersion"])[1], body, digest, marks_of(obj), paths)

    def decode(self) -> Json:
        obj: Json = msgspec.json.decode(self.body)
        return obj

    def __repr__(self) -> str:
        return f"DesiredObject({self.ref})"  # The body may hold secrets.
