"""Runs workloads for kustos, for a peer and for the floor, each on a fresh real control plane, and prints ratios."""

import argparse
import sys

import structlog
import uvloop

from benchmarks.contenders import Process
from benchmarks.floor import CarefulFloor, Floor
from benchmarks.rig import fresh_rig
from benchmarks.workloads import WORKLOADS

COLUMNS = {
    "seconds": "wall s",
    "requests": "requests",
    "server_cpu": "API CPU s",
    "controller_cpu": "own CPU s",
    "peak_mib": "peak MiB",
}


def row(title, who, cells, notes=""):
    print(f"{title:<42}{who:<16}{''.join(f'{cell:>11}' for cell in cells)}  {notes}".rstrip(), flush=True)


def figures(reading):
    values = (getattr(reading, column) for column in COLUMNS)
    return ["-" if not value else f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in values]


def ratios(above, below):
    pairs = ((getattr(above, column), getattr(below, column)) for column in COLUMNS)
    return [f"{a / b:.2f}x" if a and b else "-" for a, b in pairs]


async def compare(workload, size, contenders):
    """True if they all ended in the same cluster state."""
    readings, states = {}, {}
    for contender in contenders:
        async with fresh_rig(contender) as rig:
            async for title, reading in workload.run(rig, size):
                readings.setdefault(title, {})[contender.name] = reading
                row(title, contender.name, figures(reading), "; ".join(f"{k}: {v}" for k, v in reading.notes.items()))
            states[contender.name] = await rig.end_state()
    for title, by in readings.items():
        for above, below in (("peer", "kustos"), ("kustos", "floor"), ("kustos", "careful"), ("peer", "floor")):
            if above in by and below in by:
                row(title, f"{above}/{below}", ratios(by[above], by[below]))
    same = len(set(states.values())) == 1
    print(f"end state: {'the same' if same else 'DIFFERENT'} {states}\n", flush=True)
    return same


def main():
    listing = "\n".join(f"  {name}={each.size}\n      {each.run.__doc__}" for name, each in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"workloads, with their default sizes:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD[=SIZE]", help="by default, all")
    parser.add_argument("--peer", metavar="PATH", help="upstream's kustomize-controller")
    parser.add_argument("--only", action="append", choices=["kustos", "peer", "floor"], help="leave the others out")
    parser.add_argument("--careful", action="store_true", help=f"a second floor. {CarefulFloor.__doc__}")
    args = parser.parse_args()
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    same = True
    for name, _, size in (each.partition("=") for each in args.workloads or WORKLOADS):
        if name not in WORKLOADS or not (size or "0").isdecimal():
            parser.error(f"{name}: expected one of {', '.join(WORKLOADS)}, with an optional =SIZE")
        workload = WORKLOADS[name]
        contenders = [Process("kustos")]
        contenders += [Process("peer", args.peer)] if args.peer and workload.has_peer else []
        contenders += [Floor()] if workload.has_floor else []
        contenders = [each for each in contenders if each.name in (args.only or [each.name])]
        contenders += [CarefulFloor()] if args.careful and workload.has_floor else []
        if contenders:
            row(name, "", COLUMNS.values())
            same &= uvloop.run(compare(workload, int(size or workload.size), contenders))
    return 0 if same else 1


sys.exit(main())
