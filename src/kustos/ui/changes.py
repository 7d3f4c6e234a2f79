"""The diffs that the page shows. They are built from kept revisions, and fetch and run nothing."""

import click
import msgspec

from kustos.actions.history import Builder, diff_of
from kustos.actions.runs import ActionFailed
from kustos.api.change_log import change_log
from kustos.api.kustomization import Kustomization
from kustos.diff.changes import Change
from kustos.diff.formats import format_changes
from kustos.kube.client import BaseClient

MOST_LINES = 5000


class ChangeId(msgspec.Struct, frozen=True):
    time: str
    digest: str


async def diff_of_change(client: BaseClient, ks: Kustomization, change: ChangeId) -> list[str]:
    """Returns what one change of the timeline did. Raises ActionFailed where that cannot be shown."""
    for entry in change_log(ks).entries:
        if ChangeId(entry.time, entry.digest) == change:
            return diff_lines(await diff_of(client, ks, entry, Builder()))
    raise ActionFailed("this change is no longer in the history")


def diff_lines(changes: list[Change]) -> list[str]:
    """Returns the lines that the commands print. Deletions come first, so a cut loses them last."""
    lines = click.unstyle(format_changes(changes, "text")).splitlines()
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 1 : -1] = [f"... and {len(lines) - MOST_LINES} more lines"]
    return lines
