"""The options of the commands that build a kept revision in order to show it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import Command

if TYPE_CHECKING:
    from kustos.actions.history import Builder


def _plugins(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if not all(name and path for name, _, path in pairs):
        raise click.BadParameter("expected NAME=PATH")
    return {name: path for name, _, path in pairs}


def build_options(command: Command) -> Command:
    helm = click.option("--enable-helm", is_flag=True, help="Inflate `helmCharts` for the diff, with helm on PATH.")
    plugins = click.option(
        "--allow-kustomize-plugin",
        "plugins",
        multiple=True,
        callback=_plugins,
        metavar="NAME=PATH",
        help="Let the diff run this exec function.",
    )
    remote = click.option("--no-remote-bases", is_flag=True, help="Fetch no remote base for the diff.")
    return helm(plugins(remote(command)))


@contextlib.contextmanager
def builder_for(enable_helm: bool, plugins: Mapping[str, str], no_remote_bases: bool) -> Iterator["Builder"]:
    from kustos.actions.history import Builder
    from kustos.kustomize.remote.loader import NetworkLoader

    with NetworkLoader() as remote:
        yield Builder(None if no_remote_bases else remote, plugins, enable_helm)
