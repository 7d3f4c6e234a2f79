"""The real kustomize, and a comparison of its output with the engine's, byte for byte."""

import difflib
import os
import shutil
import subprocess

from kustos.kustomize import BuildError
from kustos.kustomize.engine import build_folder
from kustos.yamlio import dump


def seeds(count):
    """KUSTOS_TEST_SEEDS=START:STOP runs those seeds in place of the first `count`."""
    start, _, stop = os.environ.get("KUSTOS_TEST_SEEDS", f"0:{count}").rpartition(":")
    return range(int(start or 0), int(stop))


def run_kustomize(folder, *flags):
    program = shutil.which("kustomize")
    assert program, "kustomize 5.8.1 must be on PATH"
    command = [program, "build", "--load-restrictor", "LoadRestrictionsNone", *flags, str(folder)]
    return subprocess.run(command, capture_output=True, timeout=120, env=os.environ | {"GOGC": "off"})


def assert_same(root, path=".", *flags, plugins=None):
    """Both refuse, or both print the same. Returns what was printed, or None."""
    theirs = run_kustomize(root / path, *flags)
    try:
        ours = "---\n".join(map(dump, build_folder(root / path, root, remote_bases=False, plugins=plugins)))
    except BuildError as error:
        if theirs.returncode == 0:
            raise AssertionError(f"{root / path}: refused what kustomize builds: {error}") from None
        return None
    complaint = [line for line in theirs.stderr.decode(errors="replace").split("\n") if not line.startswith("# Warn")]
    assert theirs.returncode == 0, f"{root / path}: built what kustomize refuses: {' '.join(complaint)[:600]}"
    expected = theirs.stdout.decode()
    lines = difflib.unified_diff(expected.split("\n"), ours.split("\n"), "kustomize", "kustos", lineterm="", n=4)
    if ours != expected:
        raise AssertionError("\n".join([str(root / path), *lines][:60]))
    return ours
