"""What a render needs from the network. The controller fetches it, so that no worker has to wait."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from kustos.api.errors import describe
from kustos.render.messages import Answer, Question, RemoteFile, RemoteRepository
from kustos.sops.keys import WrappedKey

if TYPE_CHECKING:
    from kustos.kustomize.remote.loader import NetworkLoader

AsyncUnwrap = Callable[[WrappedKey], Awaitable[bytes]]


class Outside:
    """One render's questions. Each is answered once, however often the build is started again."""

    def __init__(self, unwrap: AsyncUnwrap | None) -> None:
        self._unwrap = unwrap
        self._answers: dict[Question, asyncio.Task[Answer]] = {}
        self._remote: tuple[NetworkLoader, ThreadPoolExecutor] | None = None

    @property
    def used_remote_bases(self) -> bool:
        return self._remote is not None

    @property
    def used_key_services(self) -> bool:
        return any(isinstance(question, WrappedKey) for question in self._answers)

    @property
    def pending(self) -> Question | None:
        return next((question for question, answer in self._answers.items() if not answer.done()), None)

    def ask(self, question: Question) -> asyncio.Task[Answer]:
        if question not in self._answers:
            self._answers[question] = asyncio.create_task(self._answer(question))
        return self._answers[question]

    async def close(self) -> None:
        for answer in self._answers.values():
            answer.cancel()
        if self._remote:
            loader, thread = self._remote
            thread.shutdown(wait=False, cancel_futures=True)
            await asyncio.to_thread(loader.close)

    async def _answer(self, question: Question) -> Answer:
        try:
            if not isinstance(question, WrappedKey):
                return Answer(await self._fetch(question))
            if self._unwrap is None:
                return Answer(problem="no key service is configured")
            return Answer(await self._unwrap(question))
        except Exception as error:
            return Answer(problem=describe(error))

    def _fetch(self, question: RemoteFile | RemoteRepository) -> Awaitable[object]:
        from kustos.kustomize.remote.loader import NetworkLoader

        # A thread of its own: in a shared pool, slow servers would take them all.
        self._remote = self._remote or (NetworkLoader(), ThreadPoolExecutor(1, thread_name_prefix="remote-base"))
        loader, thread = self._remote

        def fetch() -> object:
            if isinstance(question, RemoteFile):
                return loader.file(question.url)
            tree, folder = loader.repository(question.url)
            return tree.root, folder

        return asyncio.get_running_loop().run_in_executor(thread, fetch)
