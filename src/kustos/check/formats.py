"""A report as text, as a comment, as GitHub's annotations and as JSON."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click
import msgspec

from kustos.api.meta import Json
from kustos.check.report import Remark, Report

# A comment on GitHub holds 65,536 characters.
_MARKDOWN_BUDGET = 60_000
_LONGEST_MESSAGE = 1000
# A file's text must not be able to move the cursor, reorder a line, or start a workflow command on a new one.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def format_report(report: Report, output: str, root: str = "") -> str:
    """Returns the report in one of the output formats.

    Text is coloured; `click.echo` strips that where there is no terminal.

    `root` is the checked folder within its checkout, from whose top GitHub's annotations must name their files.
    """
    if output == "json":
        parts = ("findings", "unchecked", "preexisting", "effects", "warnings")
        document = {"checked": report.checked} | {part: list(map(_record, getattr(report, part))) for part in parts}
        return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"
    lines = _annotations(report, root) if output == "github" else {"text": _text, "markdown": _markdown}[output](report)
    return "".join(f"{line}\n" for line in lines)


def summary(report: Report) -> str:
    objects = sum(1 for each in report.unchecked if each.is_about_object)
    parts = [_count(len(report.findings), "finding") if report.findings else "No findings"]
    parts += [f"{len(report.preexisting)} already in the base"] if report.preexisting else []
    effects = Counter(each.code for each in report.effects)
    parts += [f"{effects[code]} to {code}" for code in ("prune", "recreate") if effects[code]]
    counts = f"{_count(report.checked, 'object')} checked, {objects} not"
    if others := len(report.unchecked) - objects:
        counts += f", and {_count(others, 'other part')} not"
    return f"{', '.join(parts)}. {counts}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _record(remark: Remark) -> Json:
    record = {"code": remark.code, "message": remark.message, "file": remark.file, "line": remark.line}
    about = remark.ref._asdict() if remark.ref else {}
    return (
        record | about | {"kustomization": remark.kustomization, "helmRelease": remark.release, "paths": remark.entries}
    )


def _sections(report: Report) -> Iterator[tuple[str, Sequence[Remark]]]:
    """Yields each heading with its remarks, the most important first."""
    sections = {
        "Findings": report.findings,
        "What a merge would prune, recreate or keep": report.effects,
        "Already in the base": report.preexisting,
        "Warnings": report.warnings,
        "Not checked": report.unchecked,
    }
    return ((title, remarks) for title, remarks in sections.items() if remarks)


def _one_line(text: str) -> str:
    text = _CONTROL.sub("\ufffd", " ".join(text.split()))
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."


def _place(remark: Remark) -> str:
    return f"{remark.file}:{remark.line}" if remark.file else ""


def _subject(remark: Remark, report: Report) -> str:
    owner = f"Kustomization {remark.kustomization}" if remark.kustomization else ""
    context = [f"HelmRelease {remark.release}" if remark.release else owner] if remark.ref else []
    context += remark.entries if len(report.entries) > 1 else ()
    details = ", ".join(filter(None, context))
    return f"{remark.ref or owner or 'The entry folder'}{f' ({details})' if details else ''}"


def _heading(remark: Remark, report: Report) -> list[str]:
    return [_one_line(each) for each in (_place(remark), _subject(remark, report)) if each]


def _by_reason(remarks: Sequence[Remark]) -> dict[str, list[Remark]]:
    groups = defaultdict(list)
    for remark in remarks:
        groups[remark.message].append(remark)
    return dict(sorted(groups.items()))


def _text(report: Report) -> Iterator[str]:
    # What matters most stands last, where a terminal leaves it in sight.
    for title, remarks in reversed(list(_sections(report))):
        yield click.style(f"{title}:", bold=True, fg="red" if remarks is report.findings else None)
        if remarks is report.unchecked:
            for reason, group in _by_reason(remarks).items():
                yield f"  {_one_line(reason)}"
                yield from (f"    {': '.join(_heading(each, report))}" for each in group)
        else:
            for each in remarks:
                yield f"  {': '.join(_heading(each, report))}"
                yield f"    {_one_line(each.message)}"
        yield ""
    yield summary(report)


def _code(text: str) -> str:
    """Returns the text as a code span, in which nothing is a link, a mention or markup."""
    text = _one_line(text)
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _markdown(report: Report) -> Iterator[str]:
    room = _MARKDOWN_BUDGET

    def where(remark: Remark) -> str:
        return " ".join(map(_code, _heading(remark, report)))

    yield f"**{summary(report)}**"
    for title, remarks in _sections(report):
        if remarks is report.unchecked:
            groups = [(f"- {_code(why)}: {len(group)}", group) for why, group in _by_reason(remarks).items()]
            bullets = ["\n  - ".join([reason, *map(where, group)]) for reason, group in groups]
            if sum(map(len, bullets)) >= room:
                bullets = [reason for reason, _ in groups]
        else:
            bullets = [f"- {where(each)}<br>{_code(each.message)}" for each in remarks]
        is_open = remarks is report.findings or remarks is report.effects
        yield f"\n### {title}\n" if is_open else f"\n<details><summary>{title} ({len(remarks)})</summary>\n"
        for index, bullet in enumerate(bullets):
            if len(bullet) >= room:
                yield f"- There is no room for {len(bullets) - index} more. `-o text` shows them all."
                break
            room -= len(bullet) + 1
            yield bullet
        if not is_open:
            yield "\n</details>"


def _annotations(report: Report, root: str) -> Iterator[str]:

    def command(level: str, remark: Remark, text: str) -> str:
        file = posixpath.normpath(posixpath.join(root, remark.file))
        properties = {"file": file, "line": str(remark.line)} if remark.file else {}
        properties["title"] = _subject(remark, report)
        listed = ",".join(f"{name}={_escaped(value, '%:,')}" for name, value in properties.items())
        return f"::{level} {listed}::{_escaped(text, '%')}"

    yield from (command("error", each, each.message) for each in report.findings)
    yield from (command("notice", each, f"{each.code}: {each.message}") for each in report.effects)
    yield from (command("warning", each, f"Already in the base: {each.message}") for each in report.preexisting)
    yield from (command("warning", each, each.message) for each in report.warnings)
    for reason, group in _by_reason(report.unchecked).items():
        yield f"::notice title={len(group)} not checked::{_escaped(reason, '%')}"
    yield summary(report)


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(char):02X}" if char in special else char for char in _one_line(text))
