"""Runs workloads for kustos, for a peer and for the floor, each on a fresh real control plane, and prints ratios."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import structlog
import uvloop

from benchmarks.contenders import Process
from benchmarks.floor import CarefulFloor, Floor
from benchmarks.rig import fresh_rig
from benchmarks.table import COLUMNS, print_reading, print_summary, row
from benchmarks.workloads import WORKLOADS


def contenders_for(workload, options):
    contenders = [Process("kustos")]
    contenders += [Process("peer", options.peer)] if options.peer and workload.has_peer else []
    contenders += [Floor()] if workload.has_floor else []
    contenders = [each for each in contenders if each.name in (options.only or [each.name])]
    return contenders + ([CarefulFloor()] if options.careful and workload.has_floor else [])


async def compare(workload, size, options):
    """True if they all ended in the same cluster state."""
    readings, states = defaultdict(lambda: defaultdict(list)), defaultdict(set)
    # They take turns, so that a slow stretch of the machine falls on all of them.
    for _ in range(options.runs):
        for contender in contenders_for(workload, options):
            async with fresh_rig(contender, options) as rig:
                async for title, reading in workload.run(rig, size):
                    readings[title][contender.name].append(reading)
                    print_reading(title, contender.name, reading)
                states[await rig.end_state()].add(contender.name)
    for title, runs_by_contender in readings.items():
        print_summary(title, runs_by_contender)
    print(f"end state: {'the same' if len(states) <= 1 else f'DIFFERENT {dict(states)}'}\n", flush=True)
    return len(states) <= 1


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
    parser.add_argument("--runs", type=int, default=3, help="the median is taken over this many (default: 3)")
    parser.add_argument("--crds", type=Path, metavar="FOLDER", help="for the workload crds")
    parser.add_argument("--repository", metavar="FOLDER", help="a Git repository, for the workload replay")
    parser.add_argument("--entry", metavar="FILE", help="the file in that repository which has its root Kustomization")
    args = parser.parse_args()
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    same = True
    for name, _, size in (each.partition("=") for each in args.workloads or WORKLOADS):
        if name not in WORKLOADS or not (size or "0").isdecimal():
            parser.error(f"{name}: expected one of {', '.join(WORKLOADS)}, with an optional =SIZE")
        workload = WORKLOADS[name]
        if missing := [f"--{each}" for each in workload.needs if not getattr(args, each)]:
            print(f"{name} is left out, since it needs {' and '.join(missing)}\n")
            continue
        row(name, "", COLUMNS.values())
        same &= uvloop.run(compare(workload, int(size or workload.size), args))
    return 0 if same else 1


sys.exit(main())
