"""How long `kustos check` takes on a repository, and on one with several times its Kustomizations.

python -m benchmarks.check ROOT ENTRY [--times 1 10] [-- FURTHER ARGUMENTS OF THE CHECK]

For a multiple, the repository is rendered, and a new one is written in which every Kustomization stands that many
times, each copy with names and namespaces of its own. Its objects are built from plain files, so the multiple 1 of
that form is timed too. Run it once beforehand, so that the programs are cached.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from kustos.api.refs import CRD_KIND, KUSTOMIZATION_KIND
from kustos.diff.repository.compare import for_display
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import Options, render_repository
from tests.support.archives import write_files
from tests.support.mistakes import kustomization


def copy_of(rendered, suffix):
    obj = for_display(rendered)
    obj["metadata"]["namespace" if rendered.ref.namespace else "name"] += suffix
    return obj


def multiplied(units, times):
    files = {}
    for copy in range(times):
        suffix = f"-{copy}" if copy else ""
        for number, unit in enumerate(units):
            name = f"unit-{copy}-{number}"
            files[f"cluster/{name}.yaml"] = kustomization(name)
            files[name] = None
            for index, each in enumerate(unit.objects):
                if each.ref.group_kind != KUSTOMIZATION_KIND and not (copy and each.ref.group_kind == CRD_KIND):
                    files[f"{name}/{index}.yaml"] = yaml.dump(copy_of(each, suffix), Dumper=yaml.CSafeDumper)
    return files


def measure(title, root, entry, arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "kustos", "check", root, "--path", entry, "-o", "json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    report = json.loads(done.stdout)
    counts = f"{report['checked']} checked, {len(report['unchecked'])} not, {len(report['findings'])} findings"
    print(f"{title:<16}{seconds:7.1f} s  {counts}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("entry")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_args()
    measure("as it is", args.root, args.entry, args.arguments)
    units = render_repository(Layout(args.root.resolve(), args.entry), Options())
    for times in args.times:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), multiplied(units, times))
            measure(f"{times} times, flat", folder, "cluster", args.arguments)


if __name__ == "__main__":
    main()
