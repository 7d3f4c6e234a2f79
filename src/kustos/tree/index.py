"""Content hashes of a whole tree, by which a past read can be checked without opening a file."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

# What a look at a path answered: one of these marks, and a hash if the content was read too.
FILE, FOLDER, ABSENT = b"f", b"d", b"-"


def listing_answer(names: Iterable[str]) -> bytes:
    return FOLDER + hashlib.sha256("/".join(sorted(names)).encode(errors="surrogateescape")).digest()


def listings(files: Iterable[str], folders: Iterable[str]) -> dict[str, set[str]]:
    """Returns the names in each folder, including folders that are only implied by a path."""
    names: dict[str, set[str]] = {folder: set() for folder in ("", *folders)}
    for child in (*files, *names):
        while child:
            child, _, name = child.rpartition("/")
            siblings = names.setdefault(child, set())
            if name in siblings:
                break
            siblings.add(name)
    return names


@dataclass(frozen=True, slots=True)
class Observations:
    """`Reads`, made small enough to keep."""

    hashed: tuple[str, ...]
    probed: tuple[str, ...]
    fingerprint: bytes


@dataclass(slots=True)
class Reads:
    """What a result depends on: the answer for each path that was read or listed, or only looked for."""

    hashed: dict[str, bytes] = field(default_factory=dict)
    probed: dict[str, bytes] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        return [path for path, answer in self.hashed.items() if answer.startswith(FILE)]

    def observations(self) -> Observations:
        probed = {path: answer for path, answer in self.probed.items() if path not in self.hashed}
        fingerprint = hashlib.sha256(b"".join((*self.hashed.values(), *probed.values()))).digest()
        return Observations(tuple(self.hashed), tuple(probed), fingerprint)


class Index:
    """The hash of each file, and the hash of each folder's names, in a tree with no links."""

    __slots__ = ("_answers", "damaged")

    def __init__(self, files: Mapping[str, bytes], folders: Iterable[str] = ()) -> None:
        """Indexes a tree. `files` gives the SHA-256 of each file's content; `folders` adds the empty ones."""
        self._answers = {path: FILE + digest for path, digest in files.items()}
        for folder, names in listings(files, folders).items():
            self._answers[folder] = listing_answer(names)
        # Set by a reader who found that the stored tree no longer agrees, so that its owner replaces it.
        self.damaged = False

    def confirms(self, seen: Observations) -> bool:
        """Whether the same reads would get the same answers from this tree."""
        answer = self._answers.get
        answers = [answer(path, ABSENT) for path in seen.hashed] + [answer(path, ABSENT)[:1] for path in seen.probed]
        return hashlib.sha256(b"".join(answers)).digest() == seen.fingerprint
