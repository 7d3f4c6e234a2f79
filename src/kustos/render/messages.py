"""What the controller and a worker say to each other: pickles, each after its length.

The worker says Ready. Then for each Job it asks any number of questions, each of which gets an Answer or Abandon,
and ends with Done.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kustos.api.errors import ReconcileError
from kustos.render.model import Rendered, RenderInputs
from kustos.sops.keys import WrappedKey
from kustos.tree import Observations

LENGTH_BYTES = 8
OUT_OF_MEMORY = 12  # a worker's exit status


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(LENGTH_BYTES) + data


@dataclass(frozen=True, slots=True)
class Ready:
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Job:
    root: Path
    inputs: RenderInputs
    only_files_digest: bool = False
    """Nothing is built, and the result has no objects."""


@dataclass(frozen=True, slots=True)
class RemoteFile:
    url: str


@dataclass(frozen=True, slots=True)
class RemoteRepository:
    url: str


Question = RemoteFile | RemoteRepository | WrappedKey


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    value: Any = None
    problem: str | None = None


class Abandon:
    """The answer is slow and the worker is wanted elsewhere. The job will be sent again."""


@dataclass(frozen=True, slots=True)
class Done:
    result: Rendered | ReconcileError | None
    """None if the job was abandoned."""
    seen: Observations | None = None
    """None if the tree could not be opened."""
