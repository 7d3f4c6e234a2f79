"""Printing for people and for programs. Colour and progress appear only on a terminal."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import click

# Text from a cluster must not be able to move the cursor, retitle the window or reorder a line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(("Ready", "Current"), "green"),
    **dict.fromkeys(("Progressing", "InProgress"), "blue"),
    **dict.fromkeys(("Waiting", "Deleting", "Terminating"), "yellow"),
    **dict.fromkeys(("Failed", "NotFound", "NotReady"), "red"),
}
_AGE_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))


class Failure(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return plain(" ".join(text.split()))


def first_line(text: str) -> str:
    first, _, rest = text.strip().partition("\n")
    return one_line(first) + (" ..." if rest else "")


def coloured(state: str, text: str | None = None) -> str:
    return click.style(state if text is None else text, fg=_COLOURS.get(state, "cyan"))


def echo(text: str = "", *, err: bool = False, nl: bool = True) -> None:
    no_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=err, nl=nl, color=False if no_colour else None)


def echo_data(value: Any, output: str) -> None:
    """Prints a value as JSON or YAML."""
    import msgspec

    encoded = msgspec.json.encode(value)
    if output == "json":
        click.echo(msgspec.json.format(encoded, indent=4).decode())
    else:
        from kustos.yamlio import dump

        click.echo(dump(msgspec.json.decode(encoded)), nl=False)


class Table:
    """Columns as kubectl prints them. Rows that come later keep to the widths so far."""

    def __init__(self, headers: Sequence[str]) -> None:
        self._headers = headers
        self._widths: list[int] = []

    def print(self, rows: Sequence[Sequence[str]]) -> None:
        if not self._widths:
            rows = [self._headers, *rows]
            self._widths = [0] * len(self._headers)
        lengths = [[len(click.unstyle(cell) if "\x1b" in cell else cell) for cell in row] for row in rows]
        self._widths = [max(column) for column in zip(self._widths, *lengths, strict=True)]
        lines = (
            "".join(cell + " " * (width - size + 3) for cell, size, width in zip(row, sizes, self._widths, strict=True))
            for row, sizes in zip(rows, lengths, strict=True)
        )
        echo("\n".join(line.rstrip() for line in lines))


def age(timestamp: str | None) -> str:
    if not timestamp:
        return "-"
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()))
    return next((f"{seconds // size}{unit}" for unit, size in _AGE_UNITS if seconds >= 2 * size), f"{seconds}s")


@contextlib.contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner on standard error, which leaves no trace. Yields a function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(text))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=10):
        yield lambda news: spinner.update(text=Text(first_line(news)))


def log_warnings_only() -> None:
    """Silences log lines below a warning.

    The watcher logs as the controller would, which is not for a command's standard output.
    """
    import logging

    import structlog

    structlog.configure(
        processors=[structlog.processors.LogfmtRenderer(key_order=["event"])],
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
