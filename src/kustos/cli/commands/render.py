"""`kustos render`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from kustos.cli.repository.flags import Request, options, report


@click.command("render")
@click.argument("root", type=click.Path(path_type=Path), default=".")
@click.option("--path", "entry", metavar="ENTRY", default=".", help="The cluster's entry folder, relative to ROOT.")
@options
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
def command(root: Path, entry: str, output: str, **flags: Any) -> None:
    """Render a whole Flux repository, with no cluster.

    Prints the objects of the entry folder, then those of each Kustomization found, recursively, as the controller
    would apply them. Every failure is reported, and the exit status is 1 if there was any.
    """
    from kustos.charts.releases import Release
    from kustos.diff.hiding import hide
    from kustos.diff.notices import Level
    from kustos.diff.repository.compare import for_display
    from kustos.diff.repository.notices import notices_of
    from kustos.diff.repository.unit import Unit
    from kustos.yamlio import dump

    request = Request(**flags)
    layout = request.layout(root, entry)
    with request.renderer() as render:
        units = render(layout)
    owners: list[Unit | Release] = []
    for unit in units:
        owners += [unit, *unit.releases]
    shown = [
        (owner, for_display(each) if request.show_secrets else hide(for_display(each), owner.masker))
        for owner in owners
        for each in owner.objects
    ]
    if output == "json":
        listing = {"apiVersion": "v1", "kind": "List", "items": [obj for _, obj in shown]}
        click.echo(msgspec.json.format(msgspec.json.encode(listing)))
    else:
        documents = (f"---\n# {' '.join(owner.title.splitlines())}\n{dump(obj)}" for owner, obj in shown)
        click.echo("".join(documents).encode(), nl=False)
    report(notices := notices_of(units))
    if any(each.level is Level.ERROR for each in notices):
        raise click.exceptions.Exit(1)
