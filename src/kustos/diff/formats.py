"""How a diff is shown: as text, as a comment, or as data."""

import html
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import click
import msgspec

from kustos.api.meta import Json
from kustos.diff.changes import Action, Change
from kustos.diff.images import ImageChange
from kustos.diff.notices import Level, Notice
from kustos.yamlio import dump

# A comment on GitHub holds 65,536 characters.
MARKDOWN_BUDGET = 60_000
_LINES_EACH = 400
_LONGEST_NOTICE = 1_000

_COLOURS = dict(zip(Action, ("red", "red", "yellow", "green", "cyan"), strict=True))
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_HEADINGS = dict(zip(Level, ("Errors", "Problems", "Not compared", "Warnings"), strict=True))
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

_Images = dict[ImageChange, list[Change]]


def format_changes(
    changes: Iterable[Change], output: str, notices: Sequence[Notice] = (), *, images: bool = False
) -> str:
    """Returns a diff, or with `images` a list of the images that change.

    Text is coloured, which `click.echo` strips where there is no terminal. It only counts the notices, since the caller
    prints those to standard error.
    """
    ordered = sorted(changes, key=lambda change: (list(Action).index(change.action), change.owner, str(change.ref)))
    listed = _images(ordered) if images else None
    headline = _headline(ordered, listed, notices)
    if output == "text":
        body = _text(ordered) if listed is None else [_one_line(f"{each} in {_users(listed[each])}") for each in listed]
        return "\n".join([*body, headline]) + "\n"
    if output == "markdown":
        return _markdown(headline, ordered, listed, notices)
    records: Json = {"changes": [_record(change) for change in ordered]}
    if notices:
        records["notices"] = [
            {"level": each.level.value, "subject": each.subject, "message": each.message} for each in notices
        ]
    if listed is not None:
        records["images"] = [
            image._asdict() | {"objects": [each.ref._asdict() for each in users]} for image, users in listed.items()
        ]
    return dump(records) if output == "yaml" else msgspec.json.format(msgspec.json.encode(records)).decode() + "\n"


def _images(changes: list[Change]) -> _Images:
    found: _Images = defaultdict(list)
    for change in changes:
        for image in change.images:
            found[image].append(change)
    return dict(sorted(found.items(), key=lambda item: str(item[0])))


def _users(changes: list[Change]) -> str:
    return ", ".join(str(each.ref) for each in changes)


def _headline(changes: list[Change], images: _Images | None, notices: Sequence[Notice]) -> str:
    if images is None:
        counts = Counter(change.action for change in changes)
        found = ", ".join(f"{counts[action]} to {action}" for action in Action if counts[action]) or "No changes"
    else:
        found = _counted(len(images), "image change") if images else "No image changes"
    levels = Counter(each.level for each in notices)
    if (levels[Level.SKIPPED] or levels[Level.ERROR]) and found.startswith("No "):
        found += " in what could be compared"
    caveats = [_counted(levels[level], level) for level in (Level.ERROR, Level.PROBLEM) if levels[level]]
    caveats += [f"{levels[Level.SKIPPED]} not compared"] if levels[Level.SKIPPED] else []
    return f"{found}. {', '.join(caveats)}." if caveats else f"{found}."


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _record(change: Change) -> Json:
    optional = {"kustomization": change.owner, "helmRelease": change.release, "note": change.note}
    present = {name: value for name, value in optional.items() if value}
    return {"action": change.action.value, **change.ref._asdict(), **present, "diff": change.diff}


def _remarks(change: Change) -> str:
    owner = f"HelmRelease {change.release}" if change.release else change.owner and f"Kustomization {change.owner}"
    return _one_line("; ".join(filter(None, (owner, change.note))))


def _text(changes: list[Change]) -> list[str]:
    lines = []
    for change in changes:
        title = click.style(f"{change.action} {_one_line(str(change.ref))}", fg=_COLOURS[change.action], bold=True)
        lines.append(f"{title} ({remarks})" if (remarks := _remarks(change)) else title)
        for line in change.diff.splitlines():
            lines.append(click.style(line, fg=_LINE_COLOURS[line[0]]) if line[:1] in _LINE_COLOURS else line)
        lines.append("")
    return lines


def _markdown(headline: str, changes: list[Change], images: _Images | None, notices: Sequence[Notice]) -> str:
    """Returns the changes as a comment.

    The lists come first, and the diffs follow for as long as a comment has room.
    """
    told = {
        _HEADINGS[level]: [f"- {_code(str(each)[:_LONGEST_NOTICE])}\n" for each in notices if each.level is level]
        for level in Level
    }
    if images is None:
        lists = {f"To {action}": [_bullet(each) for each in changes if each.action is action] for action in Action}
    else:
        lists = {"Images": [f"- {_code(str(image))} in {_code(_users(users))}\n" for image, users in images.items()]}
    warnings = {_HEADINGS[Level.WARNING]: told.pop(_HEADINGS[Level.WARNING])}
    parts = [f"**{headline}**\n", *_sections(told | lists | warnings)]
    room, left_out = MARKDOWN_BUDGET - sum(map(len, parts)), 0
    for change in changes if images is None else ():
        details = _details(change) if change.diff else ""
        if details and len(details) > room:
            left_out += 1
        elif details:
            parts.append(details)
            room -= len(details) + 1
    if left_out:
        parts.append(f"There is no room for the diffs of {left_out} more. `-o text` shows them all.\n")
    return "\n".join(parts)


def _sections(lists: dict[str, list[str]]) -> list[str]:
    """Shares a comment's room among lists, so that a long one cannot crowd out another."""
    sections, room = {}, MARKDOWN_BUDGET
    shortest_first = sorted(filter(lists.get, lists), key=lambda heading: sum(map(len, lists[heading])))
    for index, heading in enumerate(shortest_first):
        share, items = room // (len(shortest_first) - index), lists[heading]
        fitting = sum(size <= share for size in itertools.accumulate(map(len, items)))
        rest = f"- and {len(items) - fitting} more, which `-o text` lists\n" if fitting < len(items) else ""
        sections[heading] = f"### {heading}\n\n{''.join(items[:fitting])}{rest}"
        room -= len(sections[heading])
    return [sections[heading] for heading in lists if heading in sections]


def _code(text: str) -> str:
    text = _one_line(text)
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _bullet(change: Change) -> str:
    remarks = re.sub(r"([\\`*_\[\]<>@&])", r"\\\1", _remarks(change))
    return f"- {_code(str(change.ref).replace('`', '?'))}" + (f" ({remarks})\n" if remarks else "\n")


def _details(change: Change) -> str:
    lines = change.diff.splitlines()
    if len(lines) > _LINES_EACH:
        lines[_LINES_EACH:] = [f"@@ {len(lines) - _LINES_EACH} more lines @@"]
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    title = html.escape(_one_line(str(change.ref)), quote=False)
    return f"<details><summary>{change.action} {title}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n"


def _one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)
