"""The options and the reporting that `kustos render` and the offline `kustos diff` share."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kustos.api.sources import SOURCE_PLURALS
from kustos.cli.output import plain

if TYPE_CHECKING:
    from kustos.charts.releases import Charts
    from kustos.diff.notices import Notice
    from kustos.diff.repository.sources import Layout
    from kustos.diff.repository.walk import Unit

Command = TypeVar("Command", bound=Callable[..., Any])

_KINDS = {kind.lower(): kind for kind in SOURCE_PLURALS}


def _pairs(_: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all(re.match("[^=]+=", value) for value in values):
        raise click.BadParameter(f"expected {parameter.metavar}")
    return dict(value.split("=", 1) for value in values)


def _variables(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    variables = _pairs(context, parameter, values)
    for name in variables:
        if not (name.isascii() and name.isidentifier()):
            raise click.BadParameter(f"{name!r} is not the name of a variable")
    return variables


def _sources(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, Path]:
    sources = {}
    for source, folder in _pairs(context, parameter, values).items():
        kind, _, name = source.partition("/")
        if kind.lower() not in _KINDS or not re.fullmatch("[^/]+(/[^/]+)?", name):
            raise click.BadParameter(f"{source!r} is not KIND/NAME, with one of the kinds {', '.join(SOURCE_PLURALS)}")
        if not folder or not (path := Path(folder).expanduser()).is_dir():
            raise click.BadParameter(f"{folder!r} is not a folder")
        sources[f"{_KINDS[kind.lower()]}/{name}"] = path
    return sources


def _version(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value and not re.fullmatch(r"v?[0-9]+\.[0-9]+(\.[0-9]+([-+][\w.+-]+)?)?", value):
        raise click.BadParameter("expected a version such as 1.34.0")
    return value


source_option = click.option(
    "--source",
    "sources",
    metavar="KIND/NAME=FOLDER",
    multiple=True,
    callback=_sources,
    help="The folder of another source. Repeatable.",
)


def options(command: Command) -> Command:
    """Adds the fields of `Request`."""

    def pairs(flag: str, name: str, metavar: str, callback: Callable[..., Any], text: str) -> Any:
        return click.option(flag, name, metavar=metavar, multiple=True, callback=callback, help=text)

    for option in reversed(
        [
            source_option,
            pairs("--var", "variables", "NAME=VALUE", _variables, "A variable that the cluster holds. Repeatable."),
            click.option("--no-strict", is_flag=True, help="Take an unset variable as empty, instead of failing."),
            click.option("--no-remote-bases", is_flag=True, help="Refuse remote bases, instead of fetching them."),
            pairs("--allow-kustomize-plugin", "plugins", "NAME=PATH", _pairs, "An exec function that may run."),
            click.option("--enable-helm", is_flag=True, help="Inflate helmCharts with the helm on PATH."),
            click.option("--helm-releases", is_flag=True, help="Expand each HelmRelease into its chart's objects."),
            click.option(
                "--kube-version", metavar="VERSION", callback=_version, help="The Kubernetes version that charts see."
            ),
            click.option("--show-secrets", is_flag=True, help="Show the values of Secrets, instead of masking them."),
        ]
    ):
        command = option(command)
    return command


@dataclass(frozen=True, slots=True)
class Request:
    sources: dict[str, Path]
    variables: dict[str, str]
    no_strict: bool
    no_remote_bases: bool
    plugins: dict[str, str]
    enable_helm: bool
    show_secrets: bool
    helm_releases: bool = False
    kube_version: str | None = None

    def layout(self, root: Path, entry: str) -> "Layout":
        from kustos.diff.repository.sources import Layout

        if not root.is_dir():
            raise click.ClickException(f"{root} is not a folder")
        top, folder = root.resolve(), Path(entry)
        # As in `spec.path`, a leading slash may also stand for the root.
        if not (folder.is_absolute() and folder.resolve().is_relative_to(top)):
            folder = top / entry.lstrip("/")
        if not folder.resolve().is_relative_to(top):
            raise click.ClickException(f"--path {entry} is outside {root}")
        if not folder.is_dir():
            raise click.ClickException(f"--path {entry} is not a folder in {root}")
        return Layout(top, folder.resolve().relative_to(top).as_posix(), self.sources)

    def charts(self) -> "Charts":
        from kustos.charts.releases import Charts
        from kustos.localcluster.errors import LocalClusterError
        from kustos.localcluster.programs import HELM, KUBERNETES_VERSION, cache_folder, ensure_programs

        def helm() -> Path:
            try:
                return ensure_programs({"helm": HELM})["helm"]
            except LocalClusterError as error:
                raise click.ClickException(str(error)) from None

        return Charts(helm, self.kube_version or KUBERNETES_VERSION, cache_folder() / "charts")

    @contextlib.contextmanager
    def renderer(self, *, expand_releases: bool = True) -> Iterator[Callable[["Layout"], list["Unit"]]]:
        """Renders that are made through one of these fetch a remote repository or a chart once.

        With `--helm-releases`, each unit has its `releases`. A caller that expands only some turns that off here.
        """
        import gc

        from kustos.diff.repository.releases import expand
        from kustos.diff.repository.walk import Options, render_repository
        from kustos.kustomize.remote.loader import NetworkLoader

        # A build makes millions of containers and hardly any cycles.
        thresholds = gc.get_threshold()
        gc.set_threshold(200_000)
        with NetworkLoader() as loader:
            remote = None if self.no_remote_bases else loader
            chosen = Options(
                self.variables, not self.no_strict, remote, self.plugins, self.enable_helm, self.helm_releases
            )
            charts = self.charts()

            def render(layout: "Layout") -> list["Unit"]:
                units = render_repository(layout, chosen, _show_progress)
                if self.helm_releases and expand_releases:
                    _show_progress("charts")
                    expand(units, charts)
                return units

            try:
                yield render
            finally:
                _show_progress("")
                gc.set_threshold(*thresholds)


def _show_progress(title: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{f'rendering {title}'[:78] if title else ''}", err=True, nl=False)


def report(notices: Iterable["Notice"]) -> None:
    for each in notices:
        click.echo(plain(f"{each.level}: {each}"), err=True)
