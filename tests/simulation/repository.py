"""A repository that changes at random: a root Kustomization that applies tenants and children, which apply objects.

It also says what the cluster should hold.
"""

import copy
from dataclasses import dataclass, field

from kustos.api.extensions import LIMIT_TO_NAMESPACE
from tests.simulation import manifests
from tests.simulation.api_model import Address, address_of, containers_of
from tests.simulation.manifests import HOME, OPT_OUT
from tests.simulation.source_model import TYPO
from tests.support.manifests import namespace

PRUNE_LIMIT, WINDOWS, PLAN = "kustos/prune-limit", "kustos/windows", "kustos/plan"
PROTECT, DEPENDS_ON = "kustos/protect", "kustos/depends-on"
# A new child may get some of these.
ANNOTATIONS = [
    {PRUNE_LIMIT: "0"},
    {PRUNE_LIMIT: "50%"},
    {WINDOWS: "*/2 * * * * 30s UTC"},
    {LIMIT_TO_NAMESPACE: "true"},
    {"kustos/drift": "watch"},
    {"kustos/drift": "report"},
    {"kustos/wait-for": "ConfigMap"},
    {PROTECT: "ConfigMap"},
    {DEPENDS_ON: "- {apiVersion: v1, kind: ConfigMap, name: obj6}"},
]


@dataclass(eq=False)
class Folder:
    """A Kustomization, and the folder that it builds."""

    name: str
    path: str
    # Outside HOME it is a tenant, which has rights in its own namespace or none at all.
    namespace: str = HOME
    has_rights: bool = True
    spec: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    depends_on: list = field(default_factory=list)
    objects: list = field(default_factory=list)
    broken: bool = False

    @property
    def address(self):
        return Address("kustomizations", self.namespace, self.name)

    @property
    def is_confined(self):
        return self.namespace != HOME or LIMIT_TO_NAMESPACE in self.annotations

    def may_apply(self, obj):
        return self.has_rights and (not self.is_confined or address_of(obj).namespace == self.namespace)

    def manifest(self):
        depends_on = [manifests.kustomization(each.name, namespace=each.namespace) for each in self.depends_on]
        return manifests.kustomization(self.name, self.path, self.namespace, self.annotations, depends_on, **self.spec)

    def tenancy(self):
        return manifests.tenant(self.namespace, "admin" if self.has_rights else "") if self.namespace != HOME else []


class Repository:
    def __init__(self, random):
        self.random = random
        self.root = Folder("root", "root")
        self.children = []
        self._names = 0
        self._previous = None
        for step in (self.add_child, self.add_child, self.add_tenant, self.add_crd, *[self.add_object] * 5):
            step()

    def folders(self):
        """What a commit publishes."""
        return {each.path: self._objects_of(each) + [TYPO] * each.broken for each in (self.root, *self.children)}

    def wanted(self):
        """The folder and the object by address, for all that is listed by a Kustomization that may apply it."""
        return {
            address_of(obj): (folder, obj)
            for folder in (self.root, *self.children)
            for obj in self._objects_of(folder)
            if folder.may_apply(obj)
        }

    def change_files(self):
        """Makes the changes of one commit, and returns their names."""
        previous, self._previous = self._previous, copy.deepcopy((self.root, self.children))
        if previous and self._chance(0.1):
            self.root, self.children = previous
            return ["revert"]
        steps = [
            *(self.add_object, self.remove_object, self.move_object, self.move_object) * 3,
            *(self.edit_object, self.copy_to_intruder, self.break_folder, self.break_folder, self.mend_folder),
            *(self.add_child, self.add_tenant, self.remove_child, self.rename_child, self.move_folder, self.depend),
            *(self.add_namespace, self.add_crd, self.remove_container, self.move_container),
        ]
        chosen = self.random.choices(steps, k=self.random.randint(1, 3))
        for step in chosen:
            step()
        return [step.__name__ for step in chosen]

    def change_settings(self):
        """Suspends or resumes a child, sometimes in plan mode. That races with a change to the child's files."""
        self._previous = None
        child = self.random.choice(self.children)
        child.annotations.pop(PLAN, None)
        child.spec["suspend"] = not child.spec.get("suspend")
        if child.spec["suspend"] and self.random.random() < 0.5:
            child.annotations[PLAN] = "true"
        return [f"suspend {child.name}: {child.spec['suspend']}"]

    def mend(self):
        """Removes every cause for which a Kustomization might not become Ready."""
        containers = {address_of(obj) for _, obj in self._places(_is_container)}
        containers |= {Address("namespaces", "", each.namespace) for each in (self.root, *self.children)}
        for folder in (self.root, *self.children):
            folder.broken = False
            folder.spec.pop("suspend", None)
            for name in (PLAN, WINDOWS, DEPENDS_ON):
                folder.annotations.pop(name, None)
            folder.objects = [obj for obj in folder.objects if folder.may_apply(obj) and _needs(obj) <= containers]

    # Kustomizations

    def add_child(self):
        child = Folder(self._name("ks"), self._name("folder"))
        child.spec = {"wait": self._chance(0.3), "prune": not self._chance(0.1)}
        while self._chance(0.4):
            child.annotations |= self.random.choice(ANNOTATIONS)
        self.children.append(child)
        return child

    def add_tenant(self):
        child = self.add_child()
        child.namespace, child.has_rights = self._name("team"), self._chance(0.6)
        child.spec["serviceAccountName"] = "tenant"

    def remove_child(self):
        if len(self.children) < 2:
            return
        gone = self.children.pop(self.random.randrange(len(self.children)))
        for child in self.children:
            child.depends_on = [each for each in child.depends_on if each is not gone]
        for obj in gone.objects:
            if gone.may_apply(obj) and (_is_container(obj) or self._chance(0.5)):
                self._place(obj)
        if gone.namespace != HOME:
            self._remove_contents(Address("namespaces", "", gone.namespace))

    def rename_child(self):
        self.random.choice(self.children).name = self._name("ks")

    def move_folder(self):
        self.random.choice(self.children).path = self._name("folder")

    def depend(self):
        if len(self.children) > 1:
            first, second = sorted(self.random.sample(range(len(self.children)), 2))
            self.children[second].depends_on = [self.children[first]]

    def break_folder(self):
        (self.root if self._chance(0.15) else self.random.choice(self.children)).broken = True

    def mend_folder(self):
        if broken := [each for each in (self.root, *self.children) if each.broken]:
            self.random.choice(broken).broken = False

    # Namespaces and CRDs

    def add_namespace(self):
        self.root.objects.append(namespace(self._name("ns")))

    def add_crd(self):
        self.root.objects.append(manifests.crd(self._name("Kind")))

    def move_container(self):
        if obj := self._take(_is_container):
            self._place(obj)

    def remove_container(self):
        """Sometimes its contents are forgotten in the source."""
        if (obj := self._take(_is_container)) and self._chance(0.7):
            self._remove_contents(address_of(obj))

    # Other objects

    def add_object(self):
        containers = [obj for _, obj in self._places(_is_container)]
        namespaces = [HOME, *(each.namespace for each in self.children)]
        namespaces += [obj["metadata"]["name"] for obj in containers if obj["kind"] == "Namespace"]
        kinds = [obj["spec"]["names"]["kind"] for obj in containers if obj["kind"] != "Namespace"]
        arguments = self._name("obj"), self.random.choice(namespaces), OPT_OUT if self._chance(0.1) else None
        is_custom = kinds and self._chance(0.4)
        self._place(
            manifests.custom(self.random.choice(kinds), *arguments) if is_custom else manifests.config_map(*arguments)
        )

    def edit_object(self):
        if places := self._places(_is_plain):
            folder, obj = self.random.choice(places)
            folder.objects[folder.objects.index(obj)] = obj | {"data": {"value": self._name("value")}}

    def remove_object(self):
        self._take(_is_plain)

    def move_object(self):
        """Sometimes to a Kustomization that may not apply it."""
        if obj := self._take(_is_plain):
            if self._chance(0.1):
                self._add(self.random.choice(self.children), obj)
            else:
                self._place(obj)

    def copy_to_intruder(self):
        """A Kustomization lists another's object, and may not apply it."""
        if places := self._places(_is_plain):
            _, obj = self.random.choice(places)
            if intruders := [each for each in self.children if not each.may_apply(obj)]:
                self._add(self.random.choice(intruders), obj)

    def _objects_of(self, folder):
        children = self.children if folder is self.root else ()
        return [*(obj for each in children for obj in (*each.tenancy(), each.manifest())), *folder.objects]

    def _places(self, accept):
        folders = self.root, *self.children
        return [(each, obj) for each in folders for obj in each.objects if accept(obj) and each.may_apply(obj)]

    def _take(self, accept):
        if not (places := self._places(accept)):
            return None
        folder, obj = self.random.choice(places)
        folder.objects.remove(obj)
        return obj

    def _place(self, obj):
        # The root would stop for good at an object whose Namespace or CRD is missing, and create no more children.
        folders = [each for each in self.children if each.may_apply(obj)]
        fits_root = _needs(obj) <= {Address("namespaces", "", HOME)}
        if folders := folders + [self.root] * fits_root:
            self._add(self.random.choice(folders), obj)

    def _add(self, folder, obj):
        if address_of(obj) not in map(address_of, folder.objects):
            folder.objects.append(obj)

    def _remove_contents(self, container):
        for folder in (self.root, *self.children):
            folder.objects = [obj for obj in folder.objects if container not in _needs(obj)]

    def _name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _chance(self, probability):
        return self.random.random() < probability


def _is_plain(obj):
    return "data" in obj


def _is_container(obj):
    return not _is_plain(obj)


def _needs(obj):
    """The addresses of the Namespace and the CRD without which an object cannot be applied."""
    in_namespace, of_kind = containers_of(address_of(obj))
    return set() if _is_container(obj) else {in_namespace} if obj["kind"] == "ConfigMap" else {in_namespace, of_kind}
