"""`kustos diff ROOT --path ENTRY --base GIT_REF`: what a branch changes, with no cluster."""

import tempfile
from pathlib import Path
from typing import Any

import click

from kustos.cli.output import echo, progress
from kustos.cli.repository.flags import Request, options, report

__all__ = ["options", "run"]


def run(root: Path, entry: str, base: str, output: str, images: bool, **flags: Any) -> bool:
    """Prints the changes, and says whether there were any. `flags` are the values of `options`."""
    from kustos.diff.formats import format_changes
    from kustos.diff.notices import Level
    from kustos.diff.repository.compare import compare
    from kustos.diff.repository.notices import notices_between
    from kustos.diff.repository.releases import expand_changed
    from kustos.diff.repository.revisions import GitError, fork_point, layout_at

    request = Request(**flags)
    layout = request.layout(root, entry)
    with (
        tempfile.TemporaryDirectory(prefix="kustos-base-") as scratch,
        request.renderer(expand_releases=False) as render,
    ):
        try:
            commit, is_tip = fork_point(layout.root, base)
            earlier = layout_at(layout, commit, Path(scratch))
        except GitError as error:
            raise click.ClickException(str(error)) from None
        before = render(earlier) if (earlier.root / earlier.entry).is_dir() else []
        after = render(layout)
    if not is_tip:
        click.echo(f"note: comparing with {commit[:12]}, where this branch left {base}", err=True)
    if request.helm_releases:
        with progress("Rendering the charts that change"):
            expand_changed(before, after, request.charts())
    notices = notices_between(before, after, base)
    report(notices)
    failures = sum(each.level is Level.ERROR for each in notices)
    changes = [each for each in compare(before, after, show_secrets=request.show_secrets) if each.images or not images]
    # A comment must say what is wrong. A program must not take part of a diff for all of it.
    if not failures or output == "markdown":
        echo(format_changes(changes, output, notices, images=images), nl=False)
    if failures:
        kinds = "Kustomizations and HelmReleases" if request.helm_releases else "Kustomizations"
        raise click.ClickException(f"{failures} of the {kinds} failed to render")
    return bool(changes)
