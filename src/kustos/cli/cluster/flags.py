"""kubectl's options, and the connection that they describe. Importing this loads no HTTP stack."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kustos.cli.cluster.selection import Selection
from kustos.cli.output import Failure

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session

T = TypeVar("T")
Command = Callable[..., Any]

COMPLETION_TIMEOUT = 3.0
INTERRUPTED = 130


@dataclass(frozen=True)
class ConnectionFlags(Selection):
    def run(self, work: Callable[["Session"], Awaitable[T]], *, read_only: bool = False) -> T:
        """Connects, does the work, and turns what the cluster refuses into one line."""
        import asyncio

        from kustos.cli.cluster.session import explain_error, open_session
        from kustos.kube.errors import KubeError

        async def connected() -> T:
            async with open_session(self, read_only=read_only) as session:
                return await work(session)

        try:
            return asyncio.run(connected())
        except KubeError as error:
            raise Failure(explain_error(error)) from None
        except KeyboardInterrupt:
            raise click.exceptions.Exit(INTERRUPTED) from None


def cluster_options(*, many: bool = False) -> Callable[[Command], Command]:
    """Hands the command a `target`. With `many`, it can span namespaces and select by label."""
    options = [
        click.option(
            "-n", "--namespace", shell_complete=_complete_namespace, help="The namespace, if not the context's."
        ),
        *(_MANY if many else ()),
        click.option("--context", shell_complete=_complete_context, help="The kubeconfig context to use."),
        click.option("--kubeconfig", type=click.Path(dir_okay=False, path_type=Path), help="The kubeconfig to use."),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_target(**params: Any) -> Any:
            target = _target_of(params)
            rest = {name: value for name, value in params.items() if name not in ConnectionFlags.__dataclass_fields__}
            return command(target=target, **rest)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), with_target)

    return decorate


_MANY = (
    click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace."),
    click.option("-l", "--selector", default="", help="Only Kustomizations that match this label selector."),
)


def output_option(*formats: str) -> Callable[[Command], Command]:
    """Returns the decorator that adds `-o`. The first format is the default."""
    return click.option(
        "-o", "--output", type=click.Choice(formats), default=formats[0], show_default=True, help="The output format."
    )


def _target_of(params: dict[str, Any]) -> ConnectionFlags:
    return ConnectionFlags(**{name: params[name] for name in ConnectionFlags.__dataclass_fields__ if params.get(name)})


def complete_name(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    async def names(session: "Session") -> list[str]:
        from kustos.kube.resource import KUSTOMIZATIONS

        namespace, slash, _ = prefix.rpartition("/")
        found = await session.names_of(KUSTOMIZATIONS, namespace or session.namespace)
        return [f"{namespace}{slash}{name}" for name in found]

    return _completions(ctx, prefix, names)


def _complete_namespace(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    from kustos.kube.resource import NAMESPACES

    return _completions(ctx, prefix, lambda session: session.names_of(NAMESPACES, ""))


def _completions(ctx: click.Context, prefix: str, ask: Callable[["Session"], Awaitable[list[str]]]) -> list[str]:
    """Asks the cluster for completions.

    A cluster that is slow or absent must neither hang the shell nor write to it.
    """
    import asyncio

    async def ask_briefly(session: "Session") -> list[str]:
        async with asyncio.timeout(COMPLETION_TIMEOUT):
            return await ask(session)

    try:
        found = _target_of(ctx.params).run(ask_briefly)
    except (click.ClickException, TimeoutError):
        return []
    return [name for name in found if name.startswith(prefix)]


def _complete_context(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    import contextlib
    import os

    from kustos.kube.kubeconfig_file import KubeconfigError, read

    listed = ctx.params.get("kubeconfig") or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config"
    names: set[str] = set()
    for path in filter(None, str(listed).split(os.pathsep)):
        with contextlib.suppress(KubeconfigError):
            names |= {context.name for context in read(Path(path)).contexts or ()}
    return sorted(name for name in names if name.startswith(prefix))
