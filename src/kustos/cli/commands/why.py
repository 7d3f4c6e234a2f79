"""`kustos why`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import coloured, echo, echo_data, one_line, plain, progress

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session
    from kustos.diagnose.findings import Explanation, Finding

DEEPEST_INDENT = 12
MOST_LINES = 12
MOST_CAUSES = 10


@click.command("why")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@output_option("text", "json", "yaml")
def command(target: ConnectionFlags, name: str, output: str) -> None:
    """Follow sources, dependencies and unhealthy objects down to the root cause, and say what to do."""
    from kustos.diagnose.why import explain

    async def read(session: "Session") -> "Explanation":
        with progress("Looking for the cause"):
            return await explain(session.reader(), await session.kustomization(name))

    explanation = target.run(read)
    if output == "text":
        echo("\n".join(_lines(explanation)))
    else:
        echo_data(explanation, output)


def _lines(explanation: "Explanation") -> Iterator[str]:
    for finding in explanation.chain:
        indent = "   " * min(finding.depth, DEEPEST_INDENT)
        yield f"{indent[3:]}{'└─ ' if finding.depth else ''}{_headline(finding)}"
        yield from _indented(finding.message, f"{indent}  ")
    for finding in explanation.root_causes[:MOST_CAUSES]:
        yield f"\n{click.style('Root cause:', bold=True)} {_headline(finding)}"
        yield from _indented(finding.advice, "  ")
    if (more := len(explanation.root_causes) - MOST_CAUSES) > 0:
        yield f"\nAnd {more} more root causes; -o yaml lists them all."
    for note in explanation.notes:
        yield "\n" + click.style(one_line(note.title), fg="yellow" if note.warning else None, bold=True)
        yield from _indented(note.message, "  ")


def _headline(finding: "Finding") -> str:
    reason = f" ({one_line(finding.reason)})" if finding.reason not in ("", finding.state) else ""
    return f"{click.style(one_line(finding.subject), bold=True)} is {coloured(finding.state)}{reason}"


def _indented(text: str, indent: str) -> Iterator[str]:
    from kustos.diagnose.summary import short_revision

    lines = plain(short_revision(text)).splitlines()
    if len(lines) > MOST_LINES + 1:
        lines[MOST_LINES:] = [f"... and {len(lines) - MOST_LINES} more lines; -o yaml has them all"]
    return (indent + line for line in lines)
