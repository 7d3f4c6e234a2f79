"""How long `kustos check` takes on a repository, and on one with several times its Kustomizations.

python -m benchmarks.check ROOT ENTRY [--times 1 10] [-- FURTHER ARGUMENTS OF THE CHECK]

For a multiple, the repository is rendered, and a new one is written in which every Kustomization stands that many
times, each copy with names and namespaces of its own. Its objects are built from plain files, so the multiple 1 of
that form is timed too. Each custom kind that the repository has no CRD for gets one with no schema, so that its
objects are sent too. A real one from `--crds` takes its place. Run it once beforehand, so that the programs are
cached.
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
from kustos.api.scopes import Scopes
from kustos.charts.capabilities import builtin_apis
from kustos.diff.repository.compare import for_display
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import Options, render_repository
from tests.support.archives import write_files
from tests.support.mistakes import kustomization
from tests.support.stand_in_crds import stand_in_crds

SCOPES = Scopes()


def copy_of(rendered, suffix):
    obj = for_display(rendered)
    is_namespaced = rendered.ref.namespace and SCOPES.is_namespaced(rendered.ref) is not False
    obj["metadata"]["namespace" if is_namespaced else "name"] += suffix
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


def stand_ins_for(units):
    objects = [each for unit in units for each in unit.objects]
    built_in = {api.partition("/")[0] for api in builtin_apis()}
    custom = [each for each in objects if each.ref.group not in built_in and each.ref.group_kind != KUSTOMIZATION_KIND]
    return stand_in_crds(
        [each.decode() for each in custom], {each.ref.kind for each in custom if not each.ref.namespace}
    )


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
    for each in report["findings"][:5]:
        print(f"  {each['file']}:{each['line']}: {each['message']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("entry")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_intermixed_args()
    units = render_repository(Layout(args.root.resolve(), args.entry), Options())
    with tempfile.TemporaryDirectory() as scratch:
        crds = Path(scratch, "crds.json")
        crds.write_text(json.dumps({"items": stand_ins_for(units)}))
        arguments = ["--crds", crds, *args.arguments]
        measure("as it is", args.root, args.entry, arguments)
        for times in args.times:
            folder = write_files(Path(scratch, str(times)), multiplied(units, times))
            measure(f"{times} times, flat", folder, "cluster", arguments)


if __name__ == "__main__":
    main()
