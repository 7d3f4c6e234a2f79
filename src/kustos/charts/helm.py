"""Runs `helm template`."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kustos.api.meta import Json
from kustos.charts.chart import Chart
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.model import HelmRelease
from kustos.render.normalize import read_objects
from kustos.yamlio import YamlError, load_all

_SECONDS = 300
_SOURCE = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)
_IN_CRDS_FOLDER = re.compile("[^/]+(/charts/[^/]+)*/crds/")


@dataclass(frozen=True, slots=True)
class Manifests:
    templates: list[Json]
    crds: list[Json]
    """From the folder `crds`, which is installed apart from the release."""


@dataclass(frozen=True, slots=True)
class Helm:
    program: Callable[[], Path]
    """Called only once there is a chart to render, since it may have to install helm."""
    kube_version: str

    def template(self, chart: Chart, release: HelmRelease, values: Json, apis: Collection[str]) -> Manifests:
        spec = release.spec
        switches = {
            "--include-crds": spec.install.crds != "Skip",
            "--no-hooks": spec.install.disable_hooks,
            "--skip-tests": not spec.test.enable,
            "--skip-schema-validation": spec.install.disable_schema_validation,
        }
        with tempfile.TemporaryDirectory(prefix="kustos-chart-") as scratch:
            command = [
                *(str(self.program()), "template", "--values=-", f"--kube-version={self.kube_version}"),
                f"--namespace={release.release_namespace or 'default'}",
                *(f"--api-versions={each}" for each in sorted(apis)),
                *(flag for flag, on in switches.items() if on),
                *("--", release.release_name, str(chart.write(Path(scratch)))),
            ]
            # Neither the user's cluster nor the user's plugins have a say.
            environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
            environment |= {"KUBECONFIG": f"{scratch}/none", "HELM_PLUGINS": f"{scratch}/none"}
            try:
                done = subprocess.run(
                    command, input=_as_yaml(values), env=environment, capture_output=True, timeout=_SECONDS, check=False
                )
            except subprocess.TimeoutExpired:
                raise Unavailable(f"helm did not finish in {_SECONDS} s") from None
            except (OSError, ValueError) as error:
                raise Unavailable(f"helm cannot be run: {error}") from None
        if done.returncode:
            text = done.stderr.decode(errors="replace")
            text = text[max(text.find("Error: "), 0) :].removeprefix("Error: ").partition("\nUse --debug")[0]
            raise ReleaseFailed(" ".join(text.replace(f"{scratch}/", "").split()) or "helm was killed")
        return _manifests(done.stdout)


def _as_yaml(values: Json) -> bytes:
    """Returns the values as JSON, with the characters escaped that YAML forbids or takes for line ends."""
    text = msgspec.json.encode(values).decode()
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _manifests(output: bytes) -> Manifests:
    found, parts = Manifests([], []), _SOURCE.split(output)
    for source, text in zip(parts[1::2], parts[2::2], strict=True):
        name = source.decode(errors="replace")
        try:
            documents = [each for each in load_all(text, name) if isinstance(each, dict)]
            objects = read_objects(documents)
        except (YamlError, ValueError) as error:
            raise ReleaseFailed(str(error)) from None
        (found.crds if _IN_CRDS_FOLDER.match(name) else found.templates).extend(objects)
    return found
