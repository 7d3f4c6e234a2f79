"""Stand-ins for downloads and renders. An artifact is a mapping from each folder's path to its objects."""

import asyncio
import contextlib
import hashlib
from types import SimpleNamespace

from kustos.api.errors import ArtifactError, BuildFailed
from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE
from kustos.api.objects import DesiredObject
from kustos.artifacts.kept import KeptRevision
from kustos.render import Rendered
from tests.simulation.api_model import decode, encode

# Among a folder's objects, each of these is a file that makes its build fail, or never end.
TYPO, ENDLESS = "typo", "endless"


class Folders(dict):
    """Stands in for an artifact's Index."""

    damaged = False


class Artifacts:
    """Stands in for the ArtifactStore."""

    def __init__(self, world):
        self._world, self._present = world, set()

    @contextlib.asynccontextmanager
    async def open(self, source_uid, artifact, *, timeout):
        world = self._world
        if artifact.digest not in self._present:
            await asyncio.sleep(world.random.uniform(0, 1.5))
            if artifact.digest not in world.artifacts or world.random.random() < world.faults.refuse:
                raise ArtifactError("the download failed")
            self._present.add(artifact.digest)
        folders = Folders(world.commits[artifact.digest])
        yield SimpleNamespace(root=folders, index=folders)

    def forget(self, source_uid):
        self._present.clear()

    async def close(self):
        self._present.clear()


class Packs:
    """Stands in for the Packer. A kept revision holds the one folder that was built."""

    async def pack(self, artifact, reads, manifest):
        return KeptRevision(encode(manifest), encode({manifest.path: artifact.root[manifest.path]}))

    @contextlib.asynccontextmanager
    async def unpack(self, kept):
        folders = Folders(decode(kept.archive))
        yield SimpleNamespace(root=folders, index=folders)


class Renders:
    """Stands in for the Renderer, with a cache that follows the same rule."""

    def __init__(self):
        self._cache = {}

    def cached(self, uid, index):
        path, objects, rendered = self._cache.get(uid, (None, None, None))
        return rendered if index.get(path) == objects else None

    async def render(self, uid, root, index, inputs, *, timeout, **_):
        path = inputs.spec.path
        if self._cache.get(uid, [None])[0] == path and (rendered := self.cached(uid, index)):
            return rendered
        await asyncio.sleep(timeout if ENDLESS in index.get(path, ()) else 0.01)
        if path not in index:
            raise ArtifactError(f"kustomization path not found: {path}")
        if TYPO in index[path] or ENDLESS in index[path]:
            raise BuildFailed(f"{path} is broken")
        labels = {OWNER_NAME: inputs.name, OWNER_NAMESPACE: inputs.namespace}
        objects = [DesiredObject.of({**obj, "metadata": {**obj["metadata"], "labels": labels}}) for obj in index[path]]
        digest = hashlib.sha256(b"".join(each.digest for each in objects)).hexdigest()
        rendered = Rendered(digest, objects, files_digest=await self.files_digest(root, inputs.spec))
        self._cache[uid] = path, index[path], rendered
        return rendered

    async def files_digest(self, root, spec):
        files = None if spec.path not in root else (spec.path, root[spec.path])
        return hashlib.sha256(repr(files).encode()).hexdigest()[:16]

    def forget(self, uid):
        self._cache.pop(uid, None)

    async def warm(self):
        await asyncio.sleep(0)

    async def close(self):
        self._cache.clear()
