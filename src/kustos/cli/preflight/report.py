"""A preflight's result as text, Markdown and JSON."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from kustos.api.meta import Json
from kustos.cli.output import one_line, plain
from kustos.cli.preflight.controllers import RunningController
from kustos.controller.comparison.findings import Category, Comparison, Effect, Finding

DIFFERENCES_PAGE = "docs/differences.md"
MOST_DIFF_LINES = 60

_TITLES = {
    Category.DIFFERENCE: "Differences: kustos would come to another result",
    Category.UNCHECKED: "Unchecked: this could not be found out from here",
    Category.PENDING: "Pending: upstream has the same work ahead of it",
    Category.DRIFT: "Drift: the cluster has changed, and either controller would react alike",
    Category.NOTE: "Notes",
}
_COLOURS = dict(zip(Category, ("red", "yellow", "cyan", "cyan", None), strict=True))
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_EFFECTS = {
    Effect.CREATE: "would be created",
    Effect.CHANGE: "would be changed",
    Effect.RECREATE: "would be recreated",
    Effect.PRUNE: "would be pruned",
    Effect.KEEP: "would be kept",
    Effect.TRACK: "would enter the inventory",
    Effect.UNTRACK: "would leave the inventory",
    Effect.FAIL: "would not be Ready",
    Effect.SUCCEED: "would become Ready",
}


@dataclass(frozen=True)
class Report:
    controllers: Sequence[RunningController]
    results: Sequence[Comparison]

    @property
    def exit_code(self) -> int:
        counts = self._counts
        return 2 if counts[Category.UNCHECKED] else 1 if counts[Category.DIFFERENCE] else 0

    @property
    def summary(self) -> str:
        counts, objects = self._counts, sum(each.objects for each in self.results)
        verdict = _count(counts[Category.DIFFERENCE], "difference") if counts[Category.DIFFERENCE] else "no difference"
        if unchecked := counts[Category.UNCHECKED]:
            verdict += f"{'' if counts[Category.DIFFERENCE] else ' found'}, {unchecked:,} unchecked"
        asides = {"pending": counts[Category.PENDING], "drifted": counts[Category.DRIFT], **self._not_compared}
        aside = ", ".join(f"{number:,} {word}" for word, number in asides.items() if number)
        totals = f"{_count(len(self.results), 'Kustomization')}, {_count(objects, 'object')}"
        return f"{totals}: {verdict}" + (f" ({aside})" if aside else "")

    def as_text(self) -> str:
        lines = []
        for category, subjects in self._sections():
            lines += [click.style(_TITLES[category], fg=_COLOURS[category], bold=True), ""]
            for subject, findings in subjects:
                lines.append(click.style(f"  {one_line(subject)}", bold=True))
                for finding in findings:
                    row = f" [{DIFFERENCES_PAGE}#{finding.row}]" if finding.row else ""
                    lines.append(f"    {_sentence(finding)}{row}")
                    lines += (f"      {click.style(each, fg=_LINE_COLOURS.get(each[:1]))}" for each in _diff(finding))
                lines.append("")
        return "\n".join([*lines, self.summary])

    def as_markdown(self) -> str:
        lines = []
        for category, subjects in self._sections():
            lines += [f"### {_TITLES[category]}", ""]
            for subject, findings in subjects:
                lines += [f"**{_escaped(subject)}**", ""]
                for finding in findings:
                    row = f" (`{DIFFERENCES_PAGE}#{finding.row}`)" if finding.row else ""
                    lines.append(f"- {_escaped(_sentence(finding))}{row}")
                    if diff := _diff(finding):
                        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(diff)))])
                        lines += (f"  {each}" for each in (f"{fence}diff", *diff, fence))
                lines.append("")
        return "\n".join([*lines, f"**{self.summary}**"])

    def as_data(self) -> Json:
        totals = {
            "kustomizations": len(self.results),
            "objects": sum(each.objects for each in self.results),
            **self._not_compared,
        }
        return {
            "controllers": [
                {"deployment": each.name, "version": each.version, "findings": list(map(_record, each.findings))}
                for each in self.controllers
            ],
            "kustomizations": [
                {
                    **each.key._asdict(),
                    "revision": each.revision,
                    "objects": each.objects,
                    "suspended": each.suspended,
                    "failing": each.failing,
                    "findings": list(map(_record, each.findings)),
                }
                for each in self.results
            ],
            "counts": totals | {str(category): self._counts[category] for category in Category},
            "summary": self.summary,
        }

    @property
    def _counts(self) -> Counter[Category]:
        return Counter(finding.category for _, findings in self._subjects() for finding in findings)

    @property
    def _not_compared(self) -> dict[str, int]:
        return {
            "failing": sum(each.failing for each in self.results),
            "suspended": sum(each.suspended for each in self.results),
        }

    def _subjects(self) -> Iterator[tuple[str, Sequence[Finding]]]:
        for each in self.controllers:
            version = f", version {each.version}" if each.version else ""
            yield f"Deployment {each.name}{version}" if each.name else "The controller", each.findings
        for result in self.results:
            yield f"Kustomization {result.key}", result.findings

    def _sections(self) -> Iterator[tuple[Category, list[tuple[str, list[Finding]]]]]:
        """Yields the findings by category.

        The gravest come last, next to the summary, where a terminal leaves them in view.
        """
        for category in reversed(Category):
            found = (
                (name, [each for each in findings if each.category is category]) for name, findings in self._subjects()
            )
            if subjects := [(name, findings) for name, findings in found if findings]:
                yield category, subjects


def _sentence(finding: Finding) -> str:
    if finding.effect in (Effect.FAIL, Effect.SUCCEED):
        about = f"{finding.ref}: " if finding.ref and str(finding.ref) not in finding.message else ""
        return one_line(f"It {_EFFECTS[finding.effect]}: {about}{finding.message}")
    if finding.effect:
        return one_line(f"{finding.ref} {_EFFECTS[finding.effect]}: {finding.message}")
    about = f"{finding.ref}: " if finding.ref and str(finding.ref) not in finding.message else ""
    return one_line(about + finding.message)


def _diff(finding: Finding) -> list[str]:
    """Returns the lines of a finding's diff. What upstream is about to do anyway is only named."""
    lines = plain(finding.diff).splitlines() if finding.category is not Category.PENDING else []
    if len(lines) > MOST_DIFF_LINES:
        lines[MOST_DIFF_LINES:] = [f"@@ {len(lines) - MOST_DIFF_LINES} more lines; -o json has them all @@"]
    return lines


def _record(finding: Finding) -> Json:
    optional = {
        "effect": finding.effect,
        "object": finding.ref and finding.ref._asdict(),
        "row": finding.row,
        "diff": finding.diff,
    }
    present = {name: value for name, value in optional.items() if value}
    return {"category": finding.category, "message": plain(finding.message), **present}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>@&#~|])", r"\\\1", one_line(text))
