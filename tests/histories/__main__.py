"""Plays random histories against kustos and against upstream on a real API server, and compares what they delete."""

import argparse
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kustos.localcluster.plane import ControlPlane
from tests.histories.compare import FAULTS, differences, play_both, story
from tests.histories.script import Script
from tests.histories.stage import install_kinds
from tests.support.api import Api
from tests.support.flux import install_flux
from tests.support.source import FaultyServer


def seed_range(text):
    first, end = text.split(":")
    return range(int(first), int(end))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.histories", description=__doc__)
    parser.add_argument("peer", type=Path, help="the path of upstream's kustomize-controller")
    parser.add_argument("--seeds", type=seed_range, default="0:200", metavar="FIRST:END", help="default: %(default)s")
    parser.add_argument("--commits", type=int, default=3, help="after a history's first; default: %(default)s")
    parser.add_argument("--batch", type=int, default=50, help="histories per controller; default: %(default)s")
    parser.add_argument("--jobs", type=int, default=2, help="batches at once; default: %(default)s")
    parser.add_argument("--out", type=Path, help="a folder for the logs, and the story of each history that differs")
    options = parser.parse_args()
    if not options.peer.is_file():
        parser.error(f"{options.peer} is not a file")
    if not options.seeds or min(options.commits, options.batch, options.jobs) < 1:
        parser.error("--seeds, --commits, --batch and --jobs must each give at least one")

    with tempfile.TemporaryDirectory(prefix="histories-") as temporary:
        out = options.out or Path(temporary)
        out.mkdir(parents=True, exist_ok=True)
        with ControlPlane(Path(temporary, "plane")) as plane, FaultyServer() as server, Api(plane) as api:
            install_flux(plane)
            install_kinds(api)

            def play_batch(start):
                scripts = [Script(seed, options.commits) for seed in options.seeds[start : start + options.batch]]
                ours, theirs = play_both(api, server, out, str(options.peer.absolute()), scripts)
                print(f"Played the seeds {scripts[0].seed} to {scripts[-1].seed}", flush=True)
                return [one for each in scripts for one in report(each, ours[each.seed], theirs[each.seed], out)]

            with ThreadPoolExecutor(options.jobs) as pool:
                batches = pool.map(play_batch, range(0, len(options.seeds), options.batch))
                found = [each for batch in batches for each in batch]
    summarize(found, options.commits, len(options.seeds))
    return any(each.verdict in FAULTS for each in found)


def report(script, ours, theirs, out):
    found = list(differences(script, ours, theirs))
    lines = (f"after commit {each.step}, {each.name}: {each.verdict}" for each in found)
    text = "\n".join([story(script, ours, theirs), *lines, ""])
    if found:
        (out / f"seed-{script.seed}.txt").write_text(text)
    if any(each.verdict in FAULTS for each in found):
        print(text, flush=True)
    return found


def summarize(found, last_step, histories):
    by_verdict = defaultdict(list, {verdict: [] for verdict in FAULTS})
    for each in found:
        by_verdict[each.verdict].append(each)
    print(f"{histories} histories. Objects after any commit, objects at the end, and the histories that they are in:")
    for verdict, each in sorted(by_verdict.items()):
        objects, at_end = {(one.seed, one.name) for one in each}, sum(one.step == last_step for one in each)
        print(f"{len(objects):6}{at_end:6}{len({one.seed for one in each}):6}  {verdict}")


if __name__ == "__main__":
    sys.exit(main())
