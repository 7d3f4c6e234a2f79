"""`kustos diff ROOT --path ENTRY --base GIT_REF`: what a branch changes, with no cluster."""

import os
import tempfile
from pathlib import Path
from typing import Any

import click

from kustos.cli.repository.flags import Request, options, report

__all__ = ["options", "run"]


def run(root: Path, entry: str, base: str, output: str, **flags: Any) -> bool:
    """Prints the changes, and says whether there were any. `flags` are the values of `options`."""
    from kustos.diff.changes import format_changes
    from kustos.diff.repository.compare import compare
    from kustos.diff.repository.revisions import GitError, fork_point, layout_at

    request = Request(**flags)
    layout = request.layout(root, entry)
    with tempfile.TemporaryDirectory(prefix="kustos-base-") as scratch, request.renderer() as render:
        try:
            commit, is_tip = fork_point(layout.root, base)
            earlier = layout_at(layout, commit, Path(scratch))
        except GitError as error:
            raise click.ClickException(str(error)) from None
        before = render(earlier) if (earlier.root / earlier.entry).is_dir() else []
        after = render(layout)
    if not is_tip:
        click.echo(f"note: comparing with {commit[:12]}, where this branch left {base}", err=True)
    # A broken base is no fault of the branch, which may well be its fix.
    for unit in before:
        if unit.failure:
            click.echo(f"warning: at {base}, {unit.title}: {' '.join(unit.failure.splitlines())}", err=True)
    if failures := report(after):
        raise click.ClickException(f"{failures} of {len(after)} Kustomizations failed to render")
    changes = list(compare(before, after, show_secrets=request.show_secrets))
    click.echo(format_changes(changes, output), nl=False, color=False if os.environ.get("NO_COLOR") else None)
    return bool(changes)
