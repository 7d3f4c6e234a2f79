"""A kept revision: the files that one render read, as they were in the source, stored as a Secret.

Nothing here has been decrypted or substituted. docs/history.md describes the format.
"""

import asyncio
import base64
import contextlib
import gzip
import hashlib
import io
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kustos.api.errors import KeptRevisionError
from kustos.api.kustomization import Kustomization, KustomizationSpec
from kustos.api.meta import Json, Key, Model
from kustos.artifacts.archive import Limits, unpack
from kustos.artifacts.store import Unpacked
from kustos.kube.client import BaseClient
from kustos.kube.resource import SECRETS
from kustos.tree import FileTree, Observations
from kustos.tree.pack import PackedTree

FORMAT = 1
# A Secret holds 1 MiB.
LARGEST = 1_000_000
# The label holds a Kustomization's UID, and the annotation its namespace and name.
OWNER_LABEL = "kustos/revision-of"
OWNER_ANNOTATION = "kustos/kustomization"

_MANIFEST, _FILES = "manifest.json", "files.tar.gz"
_LIMITS = Limits(unpacked_bytes=256 << 20)


class Manifest(Model, frozen=True):
    format: int
    revision: str = ""
    origin_revision: str = ""
    # These say which files a build reads, so other values would build only a part of what the source had.
    path: str = ""
    components: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeptRevision:
    # As JSON, since the id is taken of these very bytes.
    encoded_manifest: bytes
    archive: bytes

    @classmethod
    def of(cls, tree: FileTree, reads: Observations | None, manifest: Manifest) -> "KeptRevision":
        """Keeps what a render read, or with None, the whole tree. Raises KeptRevisionError if that is too large."""
        whole = list(_walk(tree, "")) if reads is None else reads.hashed
        return cls(msgspec.json.encode(manifest), _archive(tree, set(whole), reads.probed if reads else ()))

    @property
    def id(self) -> str:
        return hashlib.sha256(self.encoded_manifest + self.archive).hexdigest()[:32]

    @property
    def manifest(self) -> Manifest:
        return msgspec.json.decode(self.encoded_manifest, type=Manifest)

    def spec_for(self, ks: Kustomization) -> KustomizationSpec:
        """Returns the spec to build these files with: today's, but for the fields that lead to the files."""
        manifest = self.manifest
        return msgspec.structs.replace(ks.spec, path=manifest.path, components=manifest.components)

    def unpack_in(self, folder: Path) -> Unpacked:
        pack = folder / "kept.pack"
        with pack.open("wb") as out:
            return Unpacked(pack, unpack(io.BytesIO(self.archive), out, _LIMITS), out.tell())

    def as_secret(self, ks: Kustomization) -> Json:
        metadata = {
            "name": secret_name(ks.metadata.uid, self.id),
            "labels": {OWNER_LABEL: ks.metadata.uid},
            "annotations": {OWNER_ANNOTATION: str(ks.key)},
        }
        data = {_MANIFEST: self.encoded_manifest, _FILES: self.archive}
        body = {"type": "kustos/revision", "immutable": True, "data": data}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, **body}


class Packer:
    """Packs and unpacks kept revisions off the event loop."""

    async def pack(self, artifact: Unpacked, reads: Observations | None, manifest: Manifest) -> KeptRevision:
        def work() -> KeptRevision:
            with PackedTree(artifact.root) as tree:
                return KeptRevision.of(tree, reads, manifest)

        return await asyncio.to_thread(work)

    @contextlib.asynccontextmanager
    async def unpack(self, kept: KeptRevision) -> AsyncIterator[Unpacked]:
        with contextlib.ExitStack() as stack:
            try:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kustos-kept-"))
                files = await asyncio.to_thread(kept.unpack_in, Path(folder))
            except OSError as error:
                message = f"the kept revision {kept.id} cannot be written out: {error.strerror}"
                raise KeptRevisionError(message, transient=True) from None
            yield files


def secret_name(uid: str, kept_id: str) -> str:
    """Returns the name of a kept revision's Secret.

    The UID in the name keeps one Kustomization from naming another's revision.
    """
    return f"kustos-{uid}-{kept_id}"


async def read_kept(client: BaseClient, namespace: str, ks: Kustomization, kept_id: str) -> KeptRevision:
    """Reads a kept revision, and checks it against its id. Raises KeptRevisionError or KubeError."""
    key = Key(namespace, secret_name(ks.metadata.uid, kept_id))
    secret = await client.find(SECRETS, key) if namespace else None
    if secret is None:
        raise KeptRevisionError(f"the kept revision {kept_id} does not exist: there is no Secret {key}")
    data = secret.get("data") or {}
    kept = KeptRevision(*(base64.b64decode(data.get(name) or "") for name in (_MANIFEST, _FILES)))
    if kept.id != kept_id:
        raise KeptRevisionError(f"the kept revision in Secret {key} does not match its digest, and is not used")
    if (version := kept.manifest.format) != FORMAT:
        raise KeptRevisionError(f"the kept revision in Secret {key} has format {version}; this kustos reads {FORMAT}")
    return kept


def _walk(tree: FileTree, path: str) -> Iterator[str]:
    yield path
    for name in tree.listdir(path) if tree.kind(path) == "dir" else ():
        yield from _walk(tree, f"{path}/{name}" if path else name)


def _archive(tree: FileTree, read: set[str], looked_for: Iterable[str]) -> bytes:
    """Packs the files of a render.

    The same files always give the same bytes. A file that was only looked for is stored empty.
    """
    out, size = io.BytesIO(), 0
    with (
        gzip.GzipFile(fileobj=out, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for path in sorted(read.union(looked_for) - {""}):
            if (kind := tree.kind(path)) is None:
                continue
            content = tree.read(path) if kind == "file" and path in read else b""
            member = tarfile.TarInfo(path)
            member.size = len(content)
            if kind == "dir":
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(content))
            size += len(content)
            if out.tell() > LARGEST or size > _LIMITS.unpacked_bytes // 2:
                raise _too_large()
    if out.tell() > LARGEST:
        raise _too_large()
    return out.getvalue()


class TooLarge(KeptRevisionError):
    """No retry can store these files."""


def _too_large() -> TooLarge:
    return TooLarge(
        f"its files take more than {LARGEST:,} bytes compressed, or {_LIMITS.unpacked_bytes >> 21} MiB plain"
    )
