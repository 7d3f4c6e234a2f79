"""A chart as files in memory."""

import io
import posixpath
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from kustos.api.meta import Json
from kustos.charts.downloads import MAX_BYTES
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.values import merged, read_values
from kustos.yamlio import dump

METADATA = "Chart.yaml"


def unpack(archive: bytes) -> dict[str, bytes]:
    """Returns the regular files of a gzipped tar archive, by paths that cannot lead outside it."""
    files, size = {}, 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for member in tar:
                if (size := size + member.size) > MAX_BYTES:
                    raise Unavailable(f"the archive holds over {MAX_BYTES >> 20} MiB")
                if member.isfile() and (file := tar.extractfile(member)):
                    files[posixpath.normpath(f"/{member.name}").lstrip("/")] = file.read()
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise Unavailable(f"the archive cannot be read: {error}") from None
    return files


def read_as_text(data: bytes, name: str) -> Json:
    """Reads a YAML mapping with every scalar as a string, so that the version 1.10 is not the number 1.1."""
    try:
        document = yaml.load(data, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        raise ReleaseFailed(f"{name}: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise ReleaseFailed(f"{name} is not a mapping")
    return document


@dataclass(frozen=True, slots=True)
class Chart:
    files: Mapping[str, bytes] = field(repr=False)
    packaged: bool = True
    """False for a folder, to which its `.helmignore` still applies."""

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Chart":
        """Takes the files of an archive, in which the chart may be inside a folder."""
        if METADATA in files:
            return cls(files)
        top = next((name.removesuffix(METADATA) for name in files if name.partition("/")[2] == METADATA), None)
        if top is None:
            raise ReleaseFailed(f"the artifact has no {METADATA}")
        return cls({name.removeprefix(top): data for name, data in files.items() if name.startswith(top)})

    @property
    def metadata(self) -> Json:
        return read_as_text(self.files[METADATA], METADATA)

    @property
    def version(self) -> str:
        return str(self.metadata.get("version", ""))

    def with_build(self, build: str) -> "Chart":
        """Sets the part of the version after the plus sign, which templates often put in a label."""
        version = f"{self.version.removeprefix('v').partition('+')[0]}+{build}"
        metadata = read_values(self.files[METADATA], METADATA) | {"version": version}
        if "appVersion" in metadata:
            metadata["appVersion"] = self.metadata["appVersion"]
        return replace(self, files={**self.files, METADATA: dump(metadata).encode()})

    def with_defaults(self, files: Mapping[str, bytes]) -> "Chart":
        """Replaces `values.yaml` with these files, merged in order."""
        values: Json = {}
        for name, data in files.items():
            values = merged(values, read_values(data, name))
        # source-controller marks such a chart with its HelmChart's generation, which starts at 1.
        return replace(self, files={**self.files, "values.yaml": dump(values).encode()}).with_build("1")

    def templates(self) -> Iterator[bytes]:
        """Yields the text of each template, those of its dependencies included."""
        for name, data in self.files.items():
            if "templates/" in name:
                yield data
            elif name.endswith(".tgz") and posixpath.basename(posixpath.dirname(name)) == "charts":
                yield from Chart(unpack(data)).templates()

    def write(self, folder: Path) -> Path:
        """Returns the path to give to helm."""
        if self.packaged:
            with tarfile.open(folder / "chart.tgz", "w:gz", compresslevel=1) as tar:
                for name, data in self.files.items():
                    member = tarfile.TarInfo(f"chart/{name}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
            return folder / "chart.tgz"
        for name, data in self.files.items():
            (folder / "chart" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "chart" / name).write_bytes(data)
        return folder / "chart"
