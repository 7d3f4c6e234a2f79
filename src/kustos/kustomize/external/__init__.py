"""Programs that a build may run, if the operator says so: listed exec functions, and helm."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from kustos.kustomize.errors import BuildError
from kustos.kustomize.external import charts, functions
from kustos.kustomize.external.process import Program
from kustos.kustomize.folder import Folder
from kustos.kustomize.model import HelmChart, HelmGlobals
from kustos.kustomize.resource import Resource
from kustos.kustomize.resource_set import ResourceSet


class ExternalPlugins:
    """Runs exec functions and helm.

    `allowed` maps a function's `exec.path` to the program that runs for it. `timeout` is for each run.

    `used` says whether a program ran, in which case the result depends on more than the files that were read.
    """

    def __init__(self, allowed: Mapping[str, str], helm: bool, timeout: float) -> None:
        self.used = False
        self._programs = {name: str(Path(path).absolute()) for name, path in allowed.items()}
        self._helm = helm
        self._timeout = timeout

    def generate(self, config: Resource, folder: Folder) -> list[Resource]:
        return functions.generate(self._function(config), config, folder)

    def transform(self, resources: ResourceSet, config: Resource, folder: Folder) -> None:
        functions.transform(self._function(config), resources, config, folder)

    def inflate(self, chart: HelmChart, settings: HelmGlobals, folder: Folder) -> list[Resource]:
        if not self._helm:
            raise BuildError(f"helm, for the chart {chart.name}, is turned off; see --enable-helm")
        path = shutil.which("helm")
        if path is None:
            raise BuildError(f"the chart {chart.name} needs the helm program, which is not on PATH")
        self.used = True
        return charts.inflate(Program("helm", [str(Path(path).absolute())], self._timeout), chart, settings, folder)

    def _function(self, config: Resource) -> Program:
        name, arguments = functions.command_of(config)
        path = self._programs.get(name, name if name in self._programs.values() else None)
        if path is None:
            raise config.error(f"the function {name} is not allowed; see --allow-kustomize-plugin")
        self.used = True
        return Program(name, [path, *arguments], self._timeout)
