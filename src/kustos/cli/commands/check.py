"""`kustos check`."""

import contextlib
import logging
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kustos.cli.output import Failure, echo, progress
from kustos.cli.repository.flags import Request, options
from kustos.cli.work_tree import enclosing_work_tree

if TYPE_CHECKING:
    from kustos.api.meta import Json
    from kustos.check.report import Report
    from kustos.diff.repository.sources import Layout

PASSED, FINDINGS, ERROR = 0, 1, 2
_FORMATS = ("text", "markdown", "github", "json")


@click.command("check")
@click.argument("root", type=click.Path(path_type=Path), default=".")
@click.argument("more_entries", metavar="", nargs=-1)
@click.option("--path", "entries", metavar="ENTRY...", multiple=True, help="Each cluster's entry folder, within ROOT.")
@click.option("--base", metavar="GIT_REF", help="Apply this revision first, and fail only for what is new since.")
@click.option(
    "--crds",
    metavar="FOLDER|URL|cluster[:CONTEXT]",
    multiple=True,
    help="Where to read the CRDs and Namespaces that the repository lacks. Repeatable.",
)
@click.option("--strict", is_flag=True, help="Fail if anything could not be checked.")
@options
@click.option("-o", "--output", type=click.Choice(_FORMATS), default="text", show_default=True)
@click.option("--markdown-file", type=click.Path(dir_okay=False, path_type=Path), help="Also write the report here.")
def command(
    root: Path,
    more_entries: tuple[str, ...],
    entries: tuple[str, ...],
    base: str | None,
    crds: tuple[str, ...],
    strict: bool,
    output: str,
    markdown_file: Path | None,
    **flags: Any,
) -> None:
    """Rehearse a whole Flux repository on a local API server.

    Exits with 0 if it would apply, 1 for findings and 2 for an error. It needs no cluster, and decrypts nothing.
    """
    from kustos.check.formats import format_report

    # The server's warnings name no object, and mostly repeat what the report says.
    logging.getLogger("KubeAPIWarningLogger").setLevel(logging.ERROR)
    try:
        if more_entries and not entries:
            raise click.UsageError(f"To check the folder {more_entries[0]} of {root}, put --path in front of it.")
        if flags["show_secrets"]:
            raise click.UsageError("A check never shows secrets, so --show-secrets does not apply.")
        report = _check(root, [*entries, *more_entries] or ["."], base, crds, Request(**flags))
        within = root.resolve().relative_to(enclosing_work_tree(root)).as_posix()
        echo(format_report(report, output, within), nl=False)
        if markdown_file:
            markdown_file.write_text(format_report(report, "markdown"), encoding="utf-8")
    except click.ClickException as error:
        error.show()
        raise click.exceptions.Exit(ERROR) from None
    except (KeyboardInterrupt, BrokenPipeError):
        raise click.exceptions.Exit(ERROR) from None
    except OSError as error:
        Failure(str(error)).show()
        raise click.exceptions.Exit(ERROR) from None
    except Exception:  # Python would exit with 1, which a pipeline takes for a finished check.
        click.echo(traceback.format_exc(), err=True, nl=False)
        raise click.exceptions.Exit(ERROR) from None
    raise click.exceptions.Exit(FINDINGS if report.findings or (strict and report.unchecked) else PASSED)


def _check(root: Path, entries: list[str], base: str | None, crds: tuple[str, ...], request: Request) -> "Report":
    from kustos.check.report import combine
    from kustos.check.run import State, check
    from kustos.diff.repository.releases import expand_as_update
    from kustos.diff.repository.revisions import GitError
    from kustos.kube.errors import KubeError
    from kustos.localcluster.errors import LocalClusterError

    layouts = {layout.entry: layout for layout in (request.layout(root, entry) for entry in entries)}
    supplies = [obj for source in crds for obj in _supplies(source)]
    reports = {}
    try:
        with contextlib.ExitStack() as stack:
            render = stack.enter_context(request.renderer(expand_releases=False))
            charts = request.charts()
            earlier = _going_back(next(iter(layouts.values())), base, stack) if base else None
            for entry, layout in layouts.items():
                head, before = State(layout.root, render(layout)), None
                if earlier:
                    then = earlier(entry)
                    before = State(then.root, render(then) if (then.root / entry).is_dir() else [])
                with progress(f"Checking {entry}"):
                    expand_as_update(before.units if before else [], head.units, charts)
                    reports[entry] = check(head, before, supplies)
    except (GitError, KubeError, LocalClusterError) as error:
        raise click.ClickException(str(error)) from None
    return combine(reports)


def _going_back(layout: "Layout", base: str, stack: contextlib.ExitStack) -> Callable[[str], "Layout"]:
    """Writes out the base once, and returns a function that gives its layout for an entry path."""
    import dataclasses

    from kustos.diff.repository.revisions import fork_point, layout_at

    commit, is_tip = fork_point(layout.root, base)
    if not is_tip:
        echo(f"note: the base is {commit[:12]}, where this branch left {base}", err=True)
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="kustos-base-"))
    earlier = layout_at(layout, commit, Path(scratch))
    return lambda entry: dataclasses.replace(earlier, entry=entry)


def _supplies(source: str) -> list["Json"]:
    from kustos.check import supplies
    from kustos.kube.errors import KubeError
    from kustos.kube.kubeconfig import load_config

    word, _, context = source.partition(":")
    try:
        if word in ("http", "https"):
            return supplies.from_url(source)
        if word == "cluster":
            return supplies.from_cluster(load_config(context=context or None))
        return supplies.from_files(Path(source))
    except (supplies.SupplyError, KubeError) as error:
        raise Failure(f"--crds: {error}") from None
