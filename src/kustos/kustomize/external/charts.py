"""`helmCharts`. Helm sees only copies in a folder of its own, so it can neither leave the root nor write to it."""

import re
import tempfile
from pathlib import Path

from kustos.kustomize.errors import BuildError
from kustos.kustomize.external.process import Program
from kustos.kustomize.folder import Folder
from kustos.kustomize.merge import strategic_merge
from kustos.kustomize.model import HelmChart, HelmGlobals
from kustos.kustomize.remote.urls import redact
from kustos.kustomize.resource import FROM_HELM, Resource, read_resources
from kustos.yamlio import dump
from kustos.yamlio.nodes import from_plain, to_plain
from kustos.yamlio.reader import load_nodes

_MAX_CHART_DEPTH = 32
_ENTRY_BYTES = 4096
_CHART_NAME = re.compile(r"\w[\w.-]*")


def inflate(helm: Program, chart: HelmChart, settings: HelmGlobals, folder: Folder) -> list[Resource]:
    if not chart.name:
        raise BuildError("a chart needs a name")
    if chart.values_merge not in ("", "override", "merge", "replace"):
        raise BuildError("valuesMerge must be override, merge or replace")
    if settings.config_home:
        raise BuildError("helmGlobals.configHome is not allowed, since helm would run the plugins in it")
    with tempfile.TemporaryDirectory(prefix="kustos-helm-") as temporary:
        work = Path(temporary)
        chart_folder = _fetch(helm, chart, settings, folder, work)
        values = [_values(chart, chart_folder, folder), *map(folder.read, chart.additional_values_files)]
        for number, data in enumerate(values):
            (work / f"values-{number}.yaml").write_bytes(data)
        options = [f"--values=values-{number}.yaml" for number in range(len(values))] + _template_options(chart)
        release = [chart.release_name] if chart.release_name else []
        output = helm.run("template", *options, "--", *release, str(chart_folder), folder=work)
    folder.context.spend(len(output))
    resources = read_resources(output, f"the output of the chart {chart.name}", folder.context)
    for resource in resources:
        resource.annotate(FROM_HELM, "true")
    return resources


def _template_options(chart: HelmChart) -> list[str]:
    valued = [("namespace", chart.namespace), ("name-template", chart.name_template)]
    valued += [("kube-version", chart.kube_version), *(("api-versions", each) for each in chart.api_versions)]
    switches = {
        "generate-name": not chart.release_name,
        "include-crds": chart.include_crds,
        "skip-tests": chart.skip_tests,
        "no-hooks": chart.skip_hooks,
        "debug": chart.debug,
        "devel": chart.devel,
    }
    return [f"--{name}={value}" for name, value in valued if value] + [
        f"--{name}" for name in switches if switches[name]
    ]


def _fetch(helm: Program, chart: HelmChart, settings: HelmGlobals, folder: Folder, work: Path) -> Path:
    home = settings.chart_home or "charts"
    if chart.version and chart.repo:
        home += f"/{chart.name}-{chart.version}"
    local = folder.join(f"{home}/{chart.name}")
    name = chart.name if _CHART_NAME.fullmatch(chart.name) else "chart"
    destination = work / "charts" / name
    if folder.tree.kind(local) == "dir":
        _copy(folder, local, destination, 0)
        return destination
    if not chart.repo:
        raise BuildError(f"there is no chart at {folder.name_of(f'{home}/{chart.name}')}, and no repo to pull it from")
    if folder.context.options.remote is None:
        raise BuildError(f"{redact(chart.repo)}: remote bases are turned off, and so are remote charts")
    if name != chart.name or not chart.repo.startswith(("http://", "https://", "oci://")):
        raise BuildError(f"{redact(chart.repo)}: a pulled chart needs a plain name and an http, https or oci repo")
    options = [f"--version={chart.version}"] * bool(chart.version) + ["--devel"] * chart.devel
    if chart.repo.startswith("oci://"):
        name = f"{chart.repo.removesuffix('/')}/{name}"
    else:
        options.append(f"--repo={chart.repo}")
    try:
        helm.run("pull", "--untar", f"--untardir={destination.parent}", *options, "--", name, folder=work)
    except BuildError as error:
        raise BuildError(redact(str(error))) from None
    return destination


def _copy(folder: Folder, source: str, destination: Path, depth: int) -> None:
    if depth > _MAX_CHART_DEPTH:
        raise BuildError(f"{source}: a chart's folders are nested deeper than the limit of {_MAX_CHART_DEPTH}")
    destination.mkdir(parents=True)
    for name in folder.tree.listdir(source):
        folder.context.spend(_ENTRY_BYTES)
        kind = folder.tree.kind(f"{source}/{name}")
        if kind == "dir" and name != ".git":
            _copy(folder, f"{source}/{name}", destination / name, depth + 1)
        elif kind == "file":
            data = folder.tree.read(f"{source}/{name}")
            folder.context.spend(len(data))
            (destination / name).write_bytes(data)


def _values(chart: HelmChart, chart_folder: Path, folder: Folder) -> bytes:
    if chart.values_inline and chart.values_merge == "replace":
        return dump(chart.values_inline).encode()
    own = chart_folder / "values.yaml"
    data = folder.read(chart.values_file) if chart.values_file else own.read_bytes() if own.is_file() else b""
    if not chart.values_inline:
        return data
    documents = load_nodes(data, folder.name_of(chart.values_file) if chart.values_file else "values.yaml")
    below, above = documents[0][1] if documents else {}, from_plain(chart.values_inline)
    if chart.values_merge == "merge":
        below, above = above, below
    return dump(to_plain(strategic_merge(below, above, folder.context.schema) or {})).encode()
