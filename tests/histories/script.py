"""The commits of one random history, as real files: a root Kustomization, its children, and their objects."""

import copy
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import manifests
from tests.support.kustomization import API_VERSION

GROUP = "histories.example.com"
# Every object has these labels: which run of which controller it belongs to, and which history.
RUN_LABEL, SEED_LABEL = f"{GROUP}/run", f"{GROUP}/seed"
OPT_OUT = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}
# The two custom kinds are installed once. A Gadget is cluster-scoped.
KINDS = {
    "ConfigMap": "v1",
    "Widget": f"{GROUP}/v1",
    "Gadget": f"{GROUP}/v1",
    "Namespace": "v1",
    "ServiceAccount": "v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "Kustomization": API_VERSION,
}
INVALID_NAME = "Not_A_Name"
# Files that make a folder fail: in the parser, in the build, and in the dry-run.
BREAKAGES = {
    "syntax": "kind: [ConfigMap\n",
    "nameless": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}},
    "invalid": manifests.config_map(INVALID_NAME, namespace="default"),
}


class Name(NamedTuple):
    """`@` stands for the history's own namespace, which differs between the two controllers."""

    kind: str
    namespace: str
    name: str

    def __str__(self):
        return "/".join(filter(None, self))


@dataclass
class Folder:
    """A Kustomization, and the folder that it builds."""

    name: str
    path: str
    prune: bool = True
    # The ServiceAccount that it impersonates, which has rights in `@` alone.
    account: str = ""
    depends_on: str = ""
    has_kustomization_file: bool = False
    breakage: str = ""
    # The value in each object, by its Name.
    objects: dict = field(default_factory=dict)


@dataclass
class Commit:
    changes: list
    # The root comes first.
    folders: list

    def listed(self):
        """The Names of all that the source lists."""
        return {name for folder in self.folders for name in (*folder.objects, *_own_objects(folder))}


class Script:
    """The commits depend on the seed alone. A name with `keep` in it opts out of pruning."""

    def __init__(self, seed, length):
        self.seed = seed
        self._random = random.Random(seed)
        self._names = 0
        self._folders = [Folder("root", "root")]
        self.commits = []
        self._commit([self.add_child, self.add_child, self.add_namespace, *[self.add_object] * 5])
        steps = [
            *(self.remove_object, self.move_object) * 4,
            *(self.add_object, self.break_folder, self.mend_folder, self.remove_child) * 2,
            *(self.edit_object, self.rename_object, self.add_child, self.rename_child, self.move_folder),
            *(self.add_namespace, self.remove_namespace, self.move_namespace),
        ]
        for _ in range(length):
            reverts = len(self.commits) > 1 and self._chance(0.12)
            self._commit([self.revert] if reverts else self._random.choices(steps, k=self._random.randint(1, 4)))

    @property
    def never_pruning(self):
        """The names of the Kustomizations with `prune: false`."""
        return {folder.name for commit in self.commits for folder in commit.folders if not folder.prune}

    def revert(self):
        self._folders = copy.deepcopy(self.commits[-2].folders)

    def add_child(self):
        child = Folder(self._name("ks"), self._name("folder"), prune=not self._chance(0.08))
        child.account = self._name("account") if self._chance(0.2) else ""
        child.has_kustomization_file = self._chance(0.5)
        if self._children and self._chance(0.15):
            child.depends_on = self._random.choice(self._children).name
        self._folders.append(child)

    def remove_child(self):
        if len(self._children) > 1:
            gone = self._random.choice(self._children)
            self._folders.remove(gone)
            self._redirect(gone.name, "")
            for name, value in gone.objects.items():
                if name.kind == "Namespace" or self._chance(0.4):
                    self._place(name, value)

    def rename_child(self):
        child, name = self._random.choice(self._children), self._name("ks")
        self._redirect(child.name, name)
        child.name = name

    def move_folder(self):
        self._random.choice(self._children).path = self._name("folder")

    def break_folder(self):
        folder = self._folders[0] if self._chance(0.15) else self._random.choice(self._children)
        folder.breakage = self._random.choice(list(BREAKAGES))

    def mend_folder(self):
        if broken := [each for each in self._folders if each.breakage]:
            self._random.choice(broken).breakage = ""

    def add_namespace(self):
        if not self.commits and self._chance(0.7):
            return  # A real server takes long to delete one.
        self._folders[0].objects[Name("Namespace", "", self._name("@-ns"))] = ""

    def move_namespace(self):
        if taken := self._take(namespace=True):
            self._place(*taken)

    def remove_namespace(self):
        if taken := self._take(namespace=True):
            for folder in self._folders:
                folder.objects = {name: v for name, v in folder.objects.items() if name.namespace != taken[0].name}

    def add_object(self):
        kind = self._random.choice(["ConfigMap", "ConfigMap", "Widget", "Gadget"])
        namespaces = ["@", *(name.name for each in self._folders for name in each.objects if name.kind == "Namespace")]
        name = self._name("@-keep" if self._chance(0.1) else "@-object")
        self._place(Name(kind, "" if kind == "Gadget" else self._random.choice(namespaces), name), "first")

    def edit_object(self):
        if places := self._places(namespace=False):
            folder, name = self._random.choice(places)
            folder.objects[name] = self._name("value")

    def rename_object(self):
        if taken := self._take():
            self._place(taken[0]._replace(name=self._name("@-object")), taken[1])

    def move_object(self):
        if taken := self._take():
            self._place(*taken)

    def remove_object(self):
        self._take()

    @property
    def _children(self):
        return self._folders[1:]

    def _commit(self, steps):
        for step in steps:
            step()
        self.commits.append(Commit([step.__name__ for step in steps], copy.deepcopy(self._folders)))

    def _redirect(self, old, new):
        for child in self._children:
            child.depends_on = new if child.depends_on == old else child.depends_on

    def _places(self, namespace):
        return [
            (each, name) for each in self._folders for name in each.objects if (name.kind == "Namespace") == namespace
        ]

    def _take(self, namespace=False):
        if not (places := self._places(namespace)):
            return None
        folder, name = self._random.choice(places)
        return name, folder.objects.pop(name)

    def _place(self, name, value):
        able = [each for each in self._children if not each.account or name.namespace == "@"]
        self._random.choice([*able, *able, self._folders[0]]).objects[name] = value

    def _name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _chance(self, probability):
        return self._random.random() < probability


class Printer:
    """Turns commits into files for one namespace."""

    def __init__(self, home, labels):
        self._home, self._labels = home, labels

    def files(self, commit):
        files = {}
        for folder in commit.folders:
            own = {f"{name.name[2:]}.yaml": self._object(name, value) for name, value in folder.objects.items()}
            for child in commit.folders[1:] if folder.name == "root" else ():
                own[f"{child.name}.yaml"] = [self.kustomization(child), *self._rights(child.account)]
            if folder.breakage:
                own["mistake.yaml"] = BREAKAGES[folder.breakage]
            if folder.has_kustomization_file or not own:
                header = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
                own["kustomization.yaml"] = header | {"resources": sorted(own)}
            files |= {f"{folder.path}/{name}": content for name, content in own.items()}
        return files

    def kustomization(self, folder):
        spec = {
            "sourceRef": {"kind": "GitRepository", "name": "repo"},
            "path": folder.path,
            "prune": folder.prune,
            "interval": "2h",
            "timeout": "30s",
        }
        spec |= {"serviceAccountName": folder.account} if folder.account else {}
        spec |= {"dependsOn": [{"name": folder.depends_on}]} if folder.depends_on else {}
        return self._manifest(Name("Kustomization", "@", folder.name), {"spec": spec})

    def _rights(self, account):
        if not account:
            return []
        body = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self._home}],
        }
        return [
            self._manifest(Name("ServiceAccount", "@", account), {}),
            self._manifest(Name("RoleBinding", "@", account), body),
        ]

    def _object(self, name, value):
        return self._manifest(name, {"data": {"value": value}} if value else {})

    def _manifest(self, name, body):
        kind, namespace, own = (part.replace("@", self._home) for part in name)
        metadata = {"labels": dict(self._labels)} | ({"namespace": namespace} if namespace else {})
        metadata |= {"annotations": dict(OPT_OUT)} if "keep" in name.name else {}
        return manifests.manifest(KINDS[kind], kind, own, body, **metadata)


def _own_objects(folder):
    yield Name("Kustomization", "@", folder.name)
    if folder.account:
        yield from (Name(kind, "@", folder.account) for kind in ("ServiceAccount", "RoleBinding"))
