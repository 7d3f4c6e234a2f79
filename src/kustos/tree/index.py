"""Content hashes of a whole tree, by which two trees can be compared without opening a file."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kustos.tree.files import Reads

_FILE, _DIR = b"f", b"d"


@dataclass(frozen=True, slots=True)
class Observations:
    """What some reads saw in one tree."""

    hashed: tuple[str, ...]
    probed: tuple[str, ...]
    fingerprint: bytes


class Index:
    """For a tree with no links: each file's hash, and the hash of each folder's names."""

    __slots__ = ("_entries",)

    def __init__(self, files: Mapping[str, bytes], folders: Iterable[str] = ()) -> None:
        """`files` gives a collision-resistant hash of each file's content; `folders` adds the empty ones."""
        names: dict[str, set[str]] = {folder: set() for folder in ("", *folders)}
        for child in (*files, *names):
            while child:
                child, _, name = child.rpartition("/")
                siblings = names.setdefault(child, set())
                if name in siblings:
                    break
                siblings.add(name)
        self._entries = {path: _FILE + digest for path, digest in files.items()}
        for folder, children in names.items():
            listing = "/".join(sorted(children)).encode(errors="surrogateescape")
            self._entries[folder] = _DIR + hashlib.sha256(listing).digest()

    def __len__(self) -> int:
        return len(self._entries)

    def observe(self, reads: Reads) -> Observations:
        hashed = reads.files | reads.listings
        paths = tuple(hashed), tuple(reads.probed - hashed)
        return Observations(*paths, self._fingerprint(*paths))

    def confirms(self, seen: Observations) -> bool:
        """Whether the same reads would get the same answers from this tree."""
        return self._fingerprint(seen.hashed, seen.probed) == seen.fingerprint

    def _fingerprint(self, hashed: tuple[str, ...], probed: tuple[str, ...]) -> bytes:
        entry = self._entries.get
        answers = [entry(path, b"-") for path in hashed] + [entry(path, b"-")[:1] for path in probed]
        return hashlib.sha256(b"".join(answers)).digest()
