"""Where a chart comes from, and how to get it from there. Equal origins give the same chart within one run."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit

import msgspec
import re2

from kustos.api.meta import Json, Model
from kustos.charts.chart import METADATA, Chart, read_as_text, unpack
from kustos.charts.downloads import Downloads
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.logins import repository_login
from kustos.charts.model import ChartSpec, HelmRepository, OciRepository
from kustos.charts.registry import CHART_LAYER, Registry
from kustos.charts.versions import matching, parse_version
from kustos.kustomize.remote.urls import redact
from kustos.tree import FileTree

_DEEPEST_DEPENDENCY = 10


class _IndexEntry(Model, frozen=True):
    version: str = ""
    urls: tuple[str, ...] = ()
    digest: str = ""


class _Dependency(Model, frozen=True):
    name: str
    version: str = ""
    repository: str = ""


@dataclass(frozen=True, slots=True)
class InRepository:
    """A chart of a HelmRepository, which is an index or a registry."""

    repository: HelmRepository
    name: str
    version: str
    values_files: tuple[str, ...] = ()
    ignore_missing_values_files: bool = False

    def load(self, downloads: Downloads) -> Chart:
        chart = Chart.of(unpack(self.archive(downloads)))
        files = {name: chart.files.get(posixpath.normpath(name)) for name in self.values_files}
        return _with_values_files(chart, files, self.ignore_missing_values_files)

    def archive(self, downloads: Downloads) -> bytes:
        fetch = self._from_registry if self.repository.url.startswith("oci://") else self._from_index
        return downloads.once((self.repository, self.name, self.version), lambda: fetch(downloads))

    def _from_registry(self, downloads: Downloads) -> bytes:
        url = f"{self.repository.url.rstrip('/')}/{self.name}"
        registry = Registry(downloads, url, insecure=self.repository.insecure)
        version = self.version
        if not (parse_version(version) and version.count(".") >= 2):
            # A tag cannot hold a plus sign, so helm writes an underscore.
            version = _newest(version, [tag.replace("_", "+") for tag in registry.tags()], url)
        return registry.layer(version.replace("+", "_"), CHART_LAYER)[0]

    def _from_index(self, downloads: Downloads) -> bytes:
        base = self.repository.url.rstrip("/") + "/"
        index = downloads.once(base, lambda: _index(downloads, base))
        try:
            entries = {
                each.version: each
                for each in reversed(msgspec.convert(index.get(self.name) or [], list[_IndexEntry]))
                if each.urls
            }
        except msgspec.ValidationError as error:
            raise Unavailable(f"the index of {redact(base)} is not valid: {error}") from None
        entry = entries.get(self.version) or entries[_newest(self.version, list(entries), f"{base}{self.name}")]
        url = urljoin(base, entry.urls[0])
        login = repository_login(base) if urlsplit(url)[:2] == urlsplit(base)[:2] else None

        def download() -> bytes:
            return downloads.get(url, login=login).content()

        return (
            downloads.by_digest(f"sha256:{entry.digest.rpartition(':')[2]}", download) if entry.digest else download()
        )


def _index(downloads: Downloads, base: str) -> Json:
    text = downloads.get(f"{base}index.yaml", login=repository_login(base)).content()
    try:
        entries = read_as_text(text, "index.yaml").get("entries")
    except ReleaseFailed:
        entries = None
    if not isinstance(entries, dict):
        raise Unavailable(f"{redact(base)}index.yaml is not the index of a chart repository")
    return entries


def _newest(wanted: str, versions: list[str], where: str) -> str:
    if found := matching(wanted, versions):
        return found[0]
    newest = "".join(f"; the newest is {each}" for each in matching("*", versions)[:1])
    raise Unavailable(f"{redact(where)} has no version that matches {wanted or '*'!r}{newest}")


@dataclass(frozen=True, slots=True)
class InArtifact:
    """The chart that an OCIRepository holds."""

    source: OciRepository

    def load(self, downloads: Downloads) -> Chart:
        archive, tag, digest = downloads.once(self, lambda: self._fetch(downloads))
        chart = Chart.of(unpack(archive))
        tagged = parse_version(tag.replace("_", "+")) if tag.count(".") >= 2 else None
        if tagged and tagged != parse_version(chart.version):
            raise ReleaseFailed(f"artifact revision {tag} does not match chart version {chart.version}")
        return chart.with_build(digest.partition(":")[2][:12])

    def _fetch(self, downloads: Downloads) -> tuple[bytes, str, str]:
        source, ref = self.source, self.source.ref
        registry = Registry(downloads, source.url, insecure=source.insecure)
        tag = "" if ref.digest else ref.tag
        if ref.semver and not ref.digest:
            try:
                allowed = re2.compile(ref.semver_filter)
            except re2.error:
                raise ReleaseFailed(f"semverFilter {ref.semver_filter!r} is not a regular expression") from None
            tags = {each.replace("_", "+"): each for each in registry.tags() if allowed.search(each)}
            tag = tags[_newest(ref.semver, list(tags), source.url)]
        archive, digest = registry.layer(ref.digest or tag, source.layer_selector.media_type)
        return archive, tag, digest


@dataclass(frozen=True, slots=True)
class InSource:
    """A chart among a source's files. It is read at once, since a diff must know whether it has changed."""

    chart: Chart
    dependencies: Mapping[str, InRepository] = field(default_factory=dict)
    """Those that are still to be fetched, by the path that each will have in the chart."""

    @classmethod
    def read(cls, tree: FileTree, spec: ChartSpec) -> "InSource":
        """Reads a chart and its values files from a source. Raises TreeError too."""
        found = cls._read(tree, tree.resolve(spec.chart.lstrip("/")), 0)
        files = {name: tree.read(name) if tree.kind(name) == "file" else None for name in spec.values_files}
        return replace(found, chart=_with_values_files(found.chart, files, spec.ignore_missing_values_files))

    @classmethod
    def _read(cls, tree: FileTree, path: str, depth: int) -> "InSource":
        if tree.kind(path) == "file":
            return cls(Chart.of(unpack(tree.read(path))))
        if tree.kind(posixpath.join(path, METADATA)) != "file":
            raise ReleaseFailed(f"the source has no chart at {path or '.'}")
        if depth > _DEEPEST_DEPENDENCY:
            raise ReleaseFailed(f"the dependencies of the chart at {path or '.'} form a cycle")
        files = {name[len(path) :].lstrip("/"): tree.read(name) for name in tree.files(path)}
        remote: dict[str, InRepository] = {}
        for each in _missing_dependencies(files):
            target = f"charts/{each.name.replace('/', '-')}-{len(files) + len(remote)}"
            if each.repository.startswith(("http://", "https://", "oci://")):
                remote[f"{target}.tgz"] = InRepository(HelmRepository(each.repository), each.name, each.version)
            elif each.repository.startswith("file://"):
                inner = cls._read(tree, tree.resolve(posixpath.join(path, each.repository[7:])), depth + 1)
                files |= {f"{target}/{name}": data for name, data in inner.chart.files.items()}
                remote |= {f"{target}/{name}": origin for name, origin in inner.dependencies.items()}
            else:
                raise ReleaseFailed(f"the dependency {each.name} is not in charts/, and has no URL")
        return cls(Chart(files, packaged=False), remote)

    def load(self, downloads: Downloads) -> Chart:
        fetched = {name: origin.archive(downloads) for name, origin in self.dependencies.items()}
        return replace(self.chart, files={**self.chart.files, **fetched})


Origin = InRepository | InArtifact | InSource


def _missing_dependencies(files: Mapping[str, bytes]) -> list[_Dependency]:
    name = next(each for each in ("Chart.lock", "requirements.lock", "requirements.yaml", METADATA) if each in files)
    listed = read_as_text(files[name], name).get("dependencies")
    try:
        wanted = msgspec.convert(listed if isinstance(listed, list) else [], list[_Dependency])
    except msgspec.ValidationError as error:
        raise ReleaseFailed(f"{name}: dependencies: {error}") from None
    present = set(_subcharts(files))
    return [each for each in dict.fromkeys(wanted) if each.name not in present]


def _subcharts(files: Mapping[str, bytes]) -> Iterator[object]:
    for name, data in files.items():
        match name.split("/"):
            case ["charts", _, "Chart.yaml"]:
                yield read_as_text(data, name).get("name")
            case ["charts", archive] if archive.endswith(".tgz"):
                yield Chart.of(unpack(data)).metadata.get("name")


def _with_values_files(chart: Chart, files: Mapping[str, bytes | None], ignore_missing: bool) -> Chart:
    if not ignore_missing and (missing := [name for name, data in files.items() if data is None]):
        raise ReleaseFailed(f"valuesFiles: there is no file {missing[0]}")
    return chart.with_defaults({name: data for name, data in files.items() if data is not None}) if files else chart
