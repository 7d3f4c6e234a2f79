"""One job, as a worker does it."""

import contextlib
import dataclasses
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import is_remote
from kustos.render.files_digest import files_digest
from kustos.render.messages import Abandon, Answer, Done, Job, Question, RemoteFile, RemoteRepository
from kustos.render.model import Rendered
from kustos.render.pipeline import render
from kustos.tree import FileTree, TreeError
from kustos.tree.pack import PackedTree


class _Abandoned(BaseException):
    """Ends a job that has been given up. It is not an Exception, which the engine would take for a failed fetch."""


class _Controller:
    """The remote loader and the key service of a worker, which has no network of its own."""

    def __init__(self, ask: Callable[[Question], Answer | Abandon]) -> None:
        self._ask = ask
        self._trees: dict[Path, FileTree] = {}

    def is_remote(self, ref: str) -> bool:
        return is_remote(ref)

    def file(self, url: str) -> bytes:
        return bytes(self.answer(RemoteFile(url)))

    def repository(self, url: str) -> tuple[FileTree, str]:
        root, folder = self.answer(RemoteRepository(url))
        return self._trees.setdefault(root, FileTree(root)), folder

    def answer(self, question: Question) -> Any:
        answer = self._ask(question)
        if isinstance(answer, Abandon):
            raise _Abandoned
        if answer.problem is not None:
            raise RemoteError(answer.problem)
        return answer.value


def perform(job: Job, ask: Callable[[Question], Answer | Abandon]) -> Done:
    with contextlib.ExitStack() as stack:
        try:
            tree = FileTree(job.root) if job.root.is_dir() else stack.enter_context(PackedTree(job.root))
        except TreeError:
            return Done(None)
        result = _outcome(tree, job, _Controller(ask))
        return Done(result, tree.reads.observations())


def _outcome(tree: FileTree, job: Job, controller: _Controller) -> Rendered | ReconcileError | None:
    try:
        digest = files_digest(tree, job.inputs.spec)  # First, since a render lays files over the tree.
        if job.only_files_digest:
            return Rendered("", [], files_digest=digest)
        rendered = render(tree, job.inputs, remote=controller, unwrap=controller.answer)
        return dataclasses.replace(rendered, files_digest=digest)
    except _Abandoned:
        return None
    except ReconcileError as error:
        return error
    except (MemoryError, EOFError, BrokenPipeError):
        raise
    except Exception as error:
        # Its message is left out, since nothing has masked it.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        return BuildFailed(f"kustomize build failed: internal error in kustos: {type(error).__name__} at {where}")
