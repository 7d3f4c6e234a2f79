"""Prints readings, and the medians of several runs."""

import statistics

from benchmarks.meter import Reading

COLUMNS = {
    "seconds": "wall s",
    "requests": "requests",
    "server_cpu": "API CPU s",
    "controller_cpu": "own CPU s",
    "peak_mib": "peak MiB",
}
RATIOS = (("peer", "kustos"), ("kustos", "floor"), ("kustos", "careful"), ("peer", "floor"))


def row(title, who, cells, notes=""):
    print(f"{title:<42}{who:<16}{''.join(f'{cell:>11}' for cell in cells)}  {notes}".rstrip(), flush=True)


def print_reading(title, who, reading):
    cells = [_figure(getattr(reading, column)) for column in COLUMNS]
    row(title, who, cells, "; ".join(f"{name}: {value}" for name, value in reading.notes.items()))


def print_summary(title, runs_by_contender):
    """Prints each contender's medians, if there were several runs, and the ratios between the medians."""
    medians = {who: _median(runs) for who, runs in runs_by_contender.items()}
    for who, runs in runs_by_contender.items():
        if len(runs) > 1:
            print_reading(title, f"{who}, median", medians[who])
    for above, below in RATIOS:
        if above in medians and below in medians:
            pairs = ((getattr(medians[above], column), getattr(medians[below], column)) for column in COLUMNS)
            row(title, f"{above}/{below}", [f"{a / b:.2f}x" if a and b else "-" for a, b in pairs])


def _median(runs):
    seconds = sorted(each.seconds for each in runs)
    spread = {"wall s": f"{_figure(seconds[0])} to {_figure(seconds[-1])}"}
    return Reading(**{name: statistics.median(getattr(each, name) for each in runs) for name in COLUMNS}, notes=spread)


def _figure(value):
    return "-" if not value else f"{value:.0f}" if value >= 100 else f"{value:.3g}"
