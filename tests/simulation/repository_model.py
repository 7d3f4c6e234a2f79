"""A repository that changes at random: a root Kustomization that applies its children, which apply objects.

A name that has been removed never returns, so "still desired" has one meaning at every revision.
"""

import asyncio
import contextlib
import hashlib
from dataclasses import dataclass, field
from types import SimpleNamespace

from kustos.api.errors import ArtifactError, BuildFailed
from kustos.api.names import API_VERSION, OWNER_NAME, OWNER_NAMESPACE
from kustos.api.objects import DesiredObject
from kustos.render import Rendered

HOME = "flux"
INTERVAL = 120
BROKEN = "broken"


def kustomization(name, path, depends_on=(), wait=False):
    spec = {
        "sourceRef": {"kind": "GitRepository", "name": "repo"},
        "path": path,
        "prune": True,
        "wait": wait,
        "interval": f"{INTERVAL}s",
        "retryInterval": "20s",
        "timeout": "60s",
        "dependsOn": [{"name": each} for each in depends_on],
    }
    metadata = {"name": name, "namespace": HOME}
    return {"apiVersion": API_VERSION, "kind": "Kustomization", "metadata": metadata, "spec": spec}


def key_of(obj):
    return obj["kind"].lower() + "s", obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


@dataclass
class Child:
    name: str
    path: str
    wait: bool
    was_broken: bool = False
    depends_on: list = field(default_factory=list)
    objects: list = field(default_factory=list)


class Repository:
    def __init__(self, random):
        self.random = random
        self.children = []
        self.shared = []  # what the root applies beside its children
        self.broken = None
        self.story = []
        self._names = 0
        for step in (self.add_child, self.add_child, self.add_object, self.add_object, self.add_object):
            step()

    def folders(self):
        children = [
            kustomization(child.name, child.path, [each.name for each in child.depends_on], child.wait)
            for child in self.children
        ]
        folders = {"root": [*children, *self.shared]} | {child.path: list(child.objects) for child in self.children}
        return folders | ({self.broken.path: BROKEN} if self.broken else {})

    def desired(self):
        """The owner's name and the object, by key."""
        owned = [("root", self.folders()["root"]), *((child.name, child.objects) for child in self.children)]
        return {key_of(obj): (owner, obj) for owner, objects in owned for obj in objects}

    def change(self):
        self.broken = None
        steps = [
            *(self.add_object, self.edit_object, self.remove_object, self.move_object) * 2,
            *(self.add_child, self.remove_child, self.rename_child, self.move_folder, self.depend),
            *(self.add_namespace, self.remove_namespace),
        ]
        chosen = self.random.choices(steps, k=self.random.randint(1, 3))
        for step in chosen:
            step()
        self.story.append([step.__name__ for step in chosen])

    def break_a_folder(self):
        """Each only once: an object moved into a folder that was failing already is not held, by design."""
        if intact := [child for child in self.children if not child.was_broken]:
            self.broken = self.random.choice(intact)
            self.broken.was_broken = True

    def _name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _pick_object(self):
        lists = [self.shared, *(child.objects for child in self.children)]
        places = [(objects, obj) for objects in lists for obj in objects if obj["kind"] == "ConfigMap"]
        return self.random.choice(places) if places else (None, None)

    def add_child(self):
        self.children.append(Child(self._name("ks"), self._name("folder"), self.random.random() < 0.3))

    def remove_child(self):
        if len(self.children) < 2:
            return
        gone = self.children.pop(self.random.randrange(len(self.children)))
        for child in self.children:
            child.depends_on = [each for each in child.depends_on if each is not gone]
        self.random.choice(self.children).objects += [obj for obj in gone.objects if self.random.random() < 0.5]

    def rename_child(self):
        self.random.choice(self.children).name = self._name("ks")

    def move_folder(self):
        self.random.choice(self.children).path = self._name("folder")

    def depend(self):
        if len(self.children) > 1:
            first, second = sorted(self.random.sample(range(len(self.children)), 2))
            self.children[second].depends_on = [self.children[first]]

    def add_namespace(self):
        self.shared.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._name("ns")}})

    def remove_namespace(self):
        name = next((obj["metadata"]["name"] for obj in self.shared if obj["kind"] == "Namespace"), None)
        for objects in (self.shared, *(child.objects for child in self.children)):
            objects[:] = [obj for obj in objects if name not in key_of(obj)[1:]]

    def add_object(self):
        namespaces = [HOME, *(obj["metadata"]["name"] for obj in self.shared if obj["kind"] == "Namespace")]
        metadata = {"name": self._name("map"), "namespace": self.random.choice(namespaces)}
        obj = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": "first"}}
        self.random.choice(self.children).objects.append(obj)

    def edit_object(self):
        objects, obj = self._pick_object()
        if obj:
            objects[objects.index(obj)] = {**obj, "data": {"value": self._name("value")}}

    def remove_object(self):
        objects, obj = self._pick_object()
        if obj:
            objects.remove(obj)

    def move_object(self):
        objects, obj = self._pick_object()
        if obj:
            objects.remove(obj)
            self.random.choice([self.shared, *(child.objects for child in self.children)]).append(obj)


class Folders(dict):
    """Stands in for an artifact's Index."""

    damaged = False


class Artifacts:
    """Stands in for the ArtifactStore. `published` has the folders of each digest."""

    def __init__(self, published, api):
        self._published, self._api, self._present = published, api, set()

    @contextlib.asynccontextmanager
    async def open(self, source_uid, artifact, *, timeout):
        if artifact.digest not in self._present:
            await asyncio.sleep(self._api.random.uniform(0, 1.5))
            if self._api.random.random() < self._api.faults.refuse:
                raise ArtifactError("the download failed")
            self._present.add(artifact.digest)
        folders = Folders(self._published[artifact.digest])
        yield SimpleNamespace(root=folders, index=folders)

    def forget(self, source_uid):
        self._present.clear()

    async def close(self):
        self._present.clear()


class Renders:
    """Stands in for the Renderer, with a cache that follows the same rule."""

    def __init__(self):
        self._cache = {}

    def cached(self, uid, index):
        path, objects, rendered = self._cache.get(uid, (None, None, None))
        return rendered if index.get(path) == objects else None

    async def render(self, uid, root, index, inputs, **_):
        path = inputs.spec.path
        if self._cache.get(uid, [None])[0] == path and (rendered := self.cached(uid, index)):
            return rendered
        await asyncio.sleep(0.01)
        if path not in index:
            raise ArtifactError(f"kustomization path not found: {path}")
        if index[path] == BROKEN:
            raise BuildFailed(f"{path} is broken")
        labels = {OWNER_NAME: inputs.name, OWNER_NAMESPACE: inputs.namespace}
        objects = [DesiredObject.of({**obj, "metadata": {**obj["metadata"], "labels": labels}}) for obj in index[path]]
        digest = hashlib.sha256(b"".join(each.digest for each in objects)).hexdigest()
        rendered = Rendered(digest, objects, files_digest=await self.files_digest(root, inputs.spec))
        self._cache[uid] = path, index[path], rendered
        return rendered

    async def files_digest(self, root, spec):
        return hashlib.sha256(repr(root.get(spec.path)).encode()).hexdigest()[:16]

    def forget(self, uid):
        self._cache.pop(uid, None)

    async def warm(self):
        await asyncio.sleep(0)

    async def close(self):
        self._cache.clear()
