"""Acts on the Kustomizations that a command names, and prints the results."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import click

from kustos.actions.runs import ActionFailed, Runner
from kustos.api.kustomization import Kustomization
from kustos.cli.cluster.session import Session, explain_error
from kustos.cli.output import Failure, coloured, echo, one_line, progress
from kustos.diagnose.reader import as_kustomization
from kustos.diagnose.summary import Phase
from kustos.kube.errors import KubeError


class Runs(Runner):
    """Acts on several Kustomizations at once. One that fails does not stop the others."""

    def __init__(self, session: Session, timeout: float | None = None) -> None:
        super().__init__(session.access, timeout)
        self._session = session

    def describe(self, phase: Phase, message: str) -> str:
        return f"is {coloured(phase)}: {one_line(message)}"

    async def for_selected(self, selected: Sequence[str], act: Callable[[Kustomization], Awaitable[str]]) -> None:
        found = [as_kustomization(obj) for obj in await self._session.select(selected)]
        if not found:
            raise Failure(self._session.nothing_found)
        await self.for_each(found, act)

    async def for_each(self, found: Sequence[Kustomization], act: Callable[[Kustomization], Awaitable[str]]) -> None:
        """Prints the line that `act` returns for each. Exits with 1 if any failed."""

        async def attempt(ks: Kustomization) -> str | Failure:
            try:
                return f"{ks.key} {await act(ks)}"
            except (ActionFailed, Failure) as failure:
                return Failure(f"{ks.key}: {failure}")
            except KubeError as error:
                return Failure(f"{ks.key}: {explain_error(error)}")

        with progress("Waiting for the controller" if self._timeout else "Updating") as self._report:
            results = await asyncio.gather(*map(attempt, found))
        for result in results:
            result.show() if isinstance(result, Failure) else echo(result)
        if any(isinstance(result, Failure) for result in results):
            raise click.exceptions.Exit(1)
