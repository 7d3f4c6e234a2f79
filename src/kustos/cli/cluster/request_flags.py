"""The options of the commands that change a Kustomization."""

import click

from kustos.api.duration import parse_duration
from kustos.cli.cluster.flags import Command, ConnectionFlags, complete_name


def _seconds(_: click.Context, __: click.Parameter, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds <= 0:
        raise click.BadParameter("it must be more than 0")
    return seconds


def wait_options(command: Command) -> Command:
    wait = click.option(
        "--wait/--no-wait", default=True, show_default=True, help="Wait for the reconciliation's result."
    )
    timeout = click.option(
        "--timeout", default="5m", show_default=True, callback=_seconds, metavar="DURATION", help="How long to wait."
    )
    return wait(timeout(command))


def selection_options(command: Command) -> Command:
    names = click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_name)
    everything = click.option("--all", "everything", is_flag=True, help="All in the namespace, or with -A everywhere.")
    return names(everything(command))


def require_selection(target: ConnectionFlags, names: tuple[str, ...], everything: bool) -> None:
    """Refuses a command that selects nothing, since leaving the names out must never mean all."""
    if bool(names) == (everything or bool(target.selector)):
        raise click.UsageError("Give either names, or --all or -l.")
