"""`kustos build`: what `kustomize build` prints."""

from pathlib import Path

import click

from kustos.cli.work_tree import enclosing_work_tree
from kustos.kustomize.errors import BuildWarning

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PLUGIN_SECONDS = 300


def _programs(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    programs = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not (name and path):
            raise click.BadParameter(f"{pair!r} is not of the form NAME=PATH")
        programs[name] = path
    return programs


def _print_warning(warning: BuildWarning) -> None:
    click.echo(f"warning: {warning.message}", err=True)


@click.command()
@click.argument("folder", type=FOLDER, default=".")
@click.option("--root", type=FOLDER, help="Files may be anywhere under this folder. [default: the Git work tree]")
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
@click.option("--no-remote-bases", is_flag=True, help="Refuse URLs, and fetch nothing.")
@click.option("--enable-helm", is_flag=True, help="Run helm for helmCharts.")
@click.option(
    "--allow-kustomize-plugin",
    "allowed",
    multiple=True,
    metavar="NAME=PATH",
    callback=_programs,
    help="Run PATH for an exec function whose path is NAME. May be repeated.",
)
def command(
    folder: Path, root: Path | None, output: str, no_remote_bases: bool, enable_helm: bool, allowed: dict[str, str]
) -> None:
    """Build the kustomization in FOLDER, as `kustomize build` does. JSON output is an array of the objects."""
    import msgspec

    from kustos.kustomize import BuildError
    from kustos.kustomize.engine import build_folder
    from kustos.yamlio import dump

    plugins = None
    if enable_helm or allowed:
        from kustos.kustomize.external import ExternalPlugins

        plugins = ExternalPlugins(allowed, enable_helm, PLUGIN_SECONDS)
    try:
        root = root or enclosing_work_tree(folder)
        objects = build_folder(folder, root, remote_bases=not no_remote_bases, plugins=plugins, warn=_print_warning)
    except BuildError as error:
        advice = f" ({root}); see --root" if error.problem.endswith("outside the root") else ""
        raise click.ClickException(f"{error}{advice}") from None
    if output == "json":
        text = msgspec.json.format(msgspec.json.encode(objects, order="sorted"), indent=2) + b"\n"
    else:
        text = "---\n".join(map(dump, objects)).encode()
    click.echo(text, nl=False)
