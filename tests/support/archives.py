"""Tar archives as other programs write them, and their packs."""

import gzip
import io
import tarfile

from kustos.artifacts.archive import Limits, unpack


def tar(files, *, members=(), tar_format=tarfile.PAX_FORMAT):
    """A value of None makes a folder."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tar_format) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            data = content.encode() if isinstance(content, str) else content or b""
            member.size = len(data)
            member.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            archive.addfile(member, io.BytesIO(data))
        for member in members:
            archive.addfile(member)
    return out.getvalue()


def tar_gz(files, **options):
    return gzip.compress(tar(files, **options), 1, mtime=0)


def pack(path, archive, limits=None):
    """Unpack an archive, or a dict of files, to `path`. Returns the path and the index."""
    data = tar_gz(archive) if isinstance(archive, dict) else archive
    with path.open("wb") as out:
        return path, unpack(io.BytesIO(data), out, limits or Limits())


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
