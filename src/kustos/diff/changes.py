"""Changes to objects, with secrets hidden, and how they are shown."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import click
import msgspec

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.diff.hiding import hide_pair
from kustos.yamlio import dump

FORMATS = ("text", "markdown", "json", "yaml")
# A comment on GitHub holds 65,536 characters.
MARKDOWN_BUDGET = 60_000
_LINES_EACH = 400


class Action(StrEnum):
    """In the order shown: what destroys comes first."""

    DELETE = "delete"
    RECREATE = "recreate"
    CHANGE = "change"
    CREATE = "create"
    # Gone from the files, but not to be deleted.
    KEEP = "keep"


_COLOURS = dict(zip(Action, ("red", "red", "yellow", "green", "cyan"), strict=True))
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Change:
    action: Action
    ref: ObjectRef
    diff: str
    """Unified, with secrets hidden."""
    owner: str = ""
    """The Kustomization, where several are shown together."""
    note: str = ""

    @classmethod
    def of(
        cls,
        ref: ObjectRef,
        before: Json | None,
        after: Json | None,
        masker: Masker | None,
        *,
        action: Action | None = None,
        owner: str = "",
        note: str = "",
    ) -> "Change":
        """The values of a Secret are hidden, and the masker's in any object. With no masker, nothing is."""
        action = action or (Action.CREATE if before is None else Action.DELETE if after is None else Action.CHANGE)
        sides = (before, after) if masker is None else hide_pair(before, after, masker)
        old, new = (dump(side).splitlines() if side else [] for side in sides)
        lines = list(difflib.unified_diff(old, new, lineterm=""))[2:]
        return cls(action, ref, "\n".join(lines if old and new else lines[1:]), owner, note)

    @property
    def remarks(self) -> str:
        remarks = "; ".join(filter(None, (self.owner and f"Kustomization {self.owner}", self.note)))
        return _one_line(remarks)


def format_changes(changes: Iterable[Change], output: str) -> str:
    """Text is coloured; `click.echo` strips that where there is no terminal."""
    ordered = sorted(changes, key=lambda change: (list(Action).index(change.action), change.owner, str(change.ref)))
    if output == "text":
        return _text(ordered)
    if output == "markdown":
        return _markdown(ordered)
    records = {"changes": [_record(change) for change in ordered]}
    return dump(records) if output == "yaml" else msgspec.json.format(msgspec.json.encode(records)).decode() + "\n"


def summary(changes: list[Change]) -> str:
    counts = Counter(change.action for change in changes)
    return (", ".join(f"{counts[action]} to {action}" for action in Action if counts[action]) or "No changes") + "."


def _record(change: Change) -> Json:
    optional = {"kustomization": change.owner, "note": change.note}
    present = {name: value for name, value in optional.items() if value}
    return {"action": change.action.value, **change.ref._asdict(), **present, "diff": change.diff}


def _text(changes: list[Change]) -> str:
    lines = []
    for change in changes:
        title = click.style(f"{change.action} {_one_line(str(change.ref))}", fg=_COLOURS[change.action], bold=True)
        lines.append(f"{title} ({change.remarks})" if change.remarks else title)
        for line in change.diff.splitlines():
            lines.append(click.style(line, fg=_LINE_COLOURS[line[0]]) if line[0] in _LINE_COLOURS else line)
        lines.append("")
    return "\n".join([*lines, summary(changes)]) + "\n"


def _markdown(changes: list[Change]) -> str:
    """Every change is listed; the diffs follow for as long as a comment has room."""
    parts = [f"**{summary(changes)}**\n"]
    for action in Action:
        if items := [_bullet(change) for change in changes if change.action is action]:
            parts.append(f"### To {action}\n\n" + "".join(items))
    room, left_out = MARKDOWN_BUDGET - sum(map(len, parts)), 0
    for change in changes:
        details = _details(change) if change.diff else ""
        if len(details) > room:
            left_out += 1
        elif details:
            parts.append(details)
            room -= len(details) + 1
    if left_out:
        parts.append(f"There is no room for the diffs of {left_out} more. `-o text` shows them all.\n")
    return "\n".join(parts)


def _bullet(change: Change) -> str:
    remarks = re.sub(r"([\\`*_\[\]<>@&])", r"\\\1", change.remarks)
    return f"- `{_one_line(str(change.ref)).replace('`', '?')}`" + (f" ({remarks})\n" if remarks else "\n")


def _details(change: Change) -> str:
    lines = change.diff.splitlines()
    if len(lines) > _LINES_EACH:
        lines[_LINES_EACH:] = [f"@@ {len(lines) - _LINES_EACH} more lines @@"]
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    title = _one_line(str(change.ref)).replace("&", "&amp;").replace("<", "&lt;")
    return f"<details><summary>{change.action} {title}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n"


def _one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)
