"""Random trees of kustomizations that use every field, most of which build."""

import json
from random import Random

from tests.support.random_objects import NAMESPACES, SPELLINGS, Objects, Text, to_yaml

SCHEMA = {
    "definitions": {
        "Widget": {
            "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
            "properties": {"spec": {"$ref": "#/definitions/WidgetSpec"}},
        },
        "WidgetSpec": {
            "properties": {
                "parts": {
                    "type": "array",
                    "items": {"type": "object"},
                    "x-kubernetes-patch-strategy": "merge",
                    "x-kubernetes-patch-merge-key": "name",
                },
                "pod": {"$ref": "#/definitions/io.k8s.api.core.v1.Pod"},
            }
        },
    }
}
WIDGET_PATH = {"get": {"x-kubernetes-group-version-kind": {"group": "example.com", "version": "v1", "kind": "Widget"}}}
CRD = {
    "example.com/v1.Widget": {
        "Schema": {
            "properties": {"apiVersion": {}, "kind": {}, "metadata": {}, "spec": {"$ref": "example.com/v1.Spec"}}
        }
    },
    "example.com/v1.Spec": {
        "Schema": {
            "properties": {
                "ref": {"x-kubernetes-object-ref-api-version": "v1", "x-kubernetes-object-ref-kind": "Secret"},
                "pod": {"x-kubernetes-annotation": ""},
            }
        }
    },
}
CONFIGURATIONS = (
    "nameReference:\n- {kind: ConfigMap, version: v1, fieldSpecs: [{kind: Widget, path: spec/ref/name}]}\n",
    "nameReference:\n- {kind: Service, fieldSpecs: [{kind: Widget, path: spec/ref}, {path: spec/parts}]}\n",
    "commonLabels:\n- {kind: Widget, path: 'spec/parts[]/labels', create: true}\n",
    "labels:\n- {kind: Widget, path: spec/own, create: true}\n",
    "templateLabels:\n- {group: example.com, path: spec/template/metadata/labels, create: true}\n",
    "namespace:\n- {kind: Widget, path: spec/ref/namespace, create: true}\n",
    "namePrefix:\n- {kind: Widget, path: spec/parts/name}\n",
    "varReference:\n- {kind: ConfigMap, path: data}\n- {kind: Widget, path: spec/app}\n",
    "images:\n- {kind: Widget, path: spec/ref/name}\n",
)
POD_PATHS = ("containers.0.image", "containers.*.env.[name=A].value", "containers.[name=web].args.0", "priority")
PATHS = ("metadata.labels.app", "metadata.annotations.[x.io/y]", "metadata.labels.tier", "spec.made.0", "spec.made2")


class Overlays(Objects):
    """`known` is the (apiVersion, kind, name, namespace) of each object that a folder can refer to."""

    def __init__(self, seed):
        super().__init__(Random(seed))
        self.files = {}
        self.taken = set()
        self.var_names = ["WHO", "COUNT"]

    def tree(self):
        self.folder("top", self.random.randint(0, 2), top=True)
        return self.files

    def folder(self, path, depth, known=None, top=False):
        spec = {} if known is None else {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
        known = [] if known is None else known
        spec["resources"] = ["objects.yaml"]
        for _ in range(self.random.randint(1, 2) if depth else 0):
            base = f"base{len(self.files)}-{self.random.getrandbits(16)}"
            known += self.folder(base, depth - 1)
            spec["resources"].append(f"../{base}")
        new = self.identities(self.random.randint(1 if depth else 3, 6))
        self.files[f"{path}/objects.yaml"] = "---\n".join(to_yaml(self.make(*each)) for each in new)
        known += new
        for field, make in self.fields(path, known).items():
            if self.chance(0.17) and known:
                spec[field] = make()
        if depth and self.chance(0.25):
            spec["components"] = [f"../{path}-part"]
            self.folder(f"{path}-part", 0, known)
        if top:
            legacy = {
                "order": "legacy",
                "legacySortOptions": {"orderFirst": ["Widget", "Namespace"], "orderLast": ["Pod"]},
            }
            metadata = self.random.sample(("originAnnotations", "transformerAnnotations", "managedByLabel"), 2)
            spec |= self.maybe(0.15, sortOptions=self.pick(({"order": "fifo"}, legacy)), buildMetadata=metadata)
        self.files[f"{path}/kustomization.yaml"] = to_yaml(spec)
        return known

    def identities(self, count):
        found = []
        for _ in range(count):
            api_version, kind = self.pick([*self.bodies(), ("apps/v1", "Deployment"), ("v1", "ServiceAccount")])
            name = self.name()
            key = (kind, name if kind != "Namespace" else "")
            if key not in self.taken or self.chance(0.1):
                self.taken.add(key)
                found.append((api_version, kind, name, self.pick(("", "", *NAMESPACES))))
        return found

    def fields(self, path, known):
        def file(text):
            name = f"file{len(self.files)}.yaml"
            self.files[f"{path}/{name}"] = text
            return name

        def patch():
            if self.chance(0.35):
                return {"target": self.target(known), "patch": self.operations()}
            identity = self.pick(known)
            entry = {"patch": self.merge_patch(identity)}
            if self.chance(0.4):
                entry = {"target": self.target([identity]), "patch": self.merge_patch((*identity[:2], "other", ""))}
                entry |= self.maybe(0.15, options={"allowNameChange": "true"})
            return {"path": file(entry.pop("patch"))} | entry if self.chance(0.3) else entry

        def labels():
            switches = self.maybe(0.4, includeSelectors="true", includeTemplates="true")
            return (
                {"pairs": self.strings()} | switches | self.maybe(0.1, fields=[{"path": "spec/own", "create": "true"}])
            )

        def image():
            name = self.pick(("nginx", "reg.io/app", "app", ".*app", "reg.io:5000/team/app", "web"))
            return {"name": name} | self.maybe(0.4, newName="app", newTag="'2'", digest="sha256:def", tagSuffix="-x")

        def schema():
            return {"path": file(json.dumps(SCHEMA | self.maybe(paths={"/apis/example.com/v1/widgets": WIDGET_PATH})))}

        workloads = [each[2] for each in known if each[1] in ("Deployment", "StatefulSet")]
        return {
            "namespace": lambda: self.pick(NAMESPACES),
            "namePrefix": lambda: self.pick(("a-", "b-")),
            "nameSuffix": lambda: self.pick(("-y", "-z")),
            "commonLabels": self.strings,
            "commonAnnotations": self.strings,
            "labels": lambda: self.some(labels, 2),
            "images": lambda: self.some(image),
            "replicas": lambda: [{"name": name, "count": "3"} for name in workloads[:1]],
            "patches": lambda: self.some(patch),
            "patchesStrategicMerge": lambda: self.some(lambda: file(self.merge_patch(self.pick(known))), 2),
            "patchesJson6902": lambda: [{"target": {"name": self.name()}, "patch": self.operations()}],
            "configMapGenerator": lambda: [self.generator("ConfigMap", known, file)],
            "secretGenerator": lambda: [self.generator("Secret", known, file)],
            "generatorOptions": self.generator_options,
            "replacements": lambda: self.some(lambda: self.replacement(known), 2),
            "vars": lambda: [self.var(self.var_names.pop(), known)] if self.var_names else [],
            "configurations": lambda: [file(self.pick(CONFIGURATIONS))],
            "crds": lambda: [file(json.dumps(CRD))],
            "openapi": lambda: schema() if self.chance(0.3) else {},
            "transformers": lambda: [self.pick((file, Text))(self.transformer(known))],
        }

    def strings(self):
        return {key: self.pick(("a", "b", "'1'", "'yes'", "''", "$(WHO)")) for key in self.scalars()}

    def merge_patch(self, identity):
        return Text(to_yaml(self.as_patch(self.make(*identity))))

    def target(self, known):
        _, kind, name, namespace = self.pick(known)
        selector = self.pick(("app", "!app", "app=a", "tier in (a,b,1)", "app!=b,k1"))
        return {"kind": kind} | self.maybe(
            0.25,
            name=self.pick((name, f".*{name}.*", "web|db")),
            namespace=namespace or "default",
            labelSelector=f"'{selector}'",
        )

    def operations(self):
        def operation():
            path = self.pick(
                ("/extra", "/extra", "/metadata/annotations/k1", "/metadata/labels", "/metadata/annotations")
            )
            value = self.scalars() if path.endswith("s") else self.pick(SPELLINGS)
            if self.chance(0.1):
                return {"op": "replace", "path": "/metadata/name", "value": self.pick(("other", "db"))}
            if self.chance(0.1):
                return {"op": "copy", "from": "/metadata/labels", "path": "/copied"}
            return {"op": self.pick(("add", "replace")), "path": path, "value": value}

        return Text(to_yaml(self.some(operation, 2)))

    def generator_options(self):
        strings = self.maybe(0.3, labels=self.strings(), annotations=self.strings())
        return strings | self.maybe(0.3, disableNameSuffixHash="true", immutable="true")

    def generator(self, kind, known, file):
        name, namespace, behavior = self.name(), self.pick(("", "", "one")), {}
        if existing := [each for each in known if each[1] == kind]:
            _, _, name, namespace = self.pick(existing)
            behavior = {"behavior": self.pick(("merge", "replace"))}
        else:
            known.append(("v1", kind, name, namespace))
        literals = [f"'{key}={value.replace(chr(39), chr(34))}'" for key, value in self.scalars().items()]
        content = self.pick(("one\ntwo\n", "<&> é\u2028", "x" * 60, "", " lead\n\ttab \n", b"\xff\x00" * 30))
        env = "\ufeff# note\r\nA=1\r\n  B= two \nC\n\n=D\nE='q'"
        sources = self.maybe(literals=literals, files=[f"key={file(content)}"], envs=[file(env)])
        return (
            {"name": name, "namespace": namespace}
            | behavior
            | sources
            | self.maybe(0.3, options=self.generator_options())
        )

    def replacement(self, known):
        _, kind, name, _ = self.pick(known)
        path = self.pick(("metadata.name", "metadata.name", "apiVersion", "kind", "metadata.labels.app"))
        source = {"kind": kind, "name": name, "fieldPath": path} | self.maybe(0.15, options={"delimiter": "e"})
        select = self.target(known)
        pod = {"Deployment": "spec.template.spec.", "StatefulSet": "spec.template.spec.", "Pod": "spec."}.get(
            select["kind"]
        )
        paths = self.some(lambda: pod + self.pick(POD_PATHS) if pod and self.chance(0.6) else self.pick(PATHS), 2)
        options = self.maybe(0.9, create="true") | self.maybe(0.3, delimiter="':'", index=self.pick(("-1", "1", "5")))
        target = {"select": select, "fieldPaths": paths, "options": options}
        target |= self.maybe(0.2, reject=[self.pick(({"name": self.name()}, {"labelSelector": "app"}))])
        value = (
            {"sourceValue": self.pick(("'7'", "'yes'", "text", "'true'", "''"))}
            if self.chance(0.4)
            else {"source": source}
        )
        return value | {"targets": [target]}

    def var(self, var_name, known):
        api_version, kind, name, _ = self.pick(known)
        path = self.pick(("metadata.name", "kind", "spec.ports[0].port" if kind == "Service" else "metadata"))
        reference = {"apiVersion": api_version, "kind": kind, "name": name}
        return {"name": var_name, "objref": reference, "fieldref": {"fieldpath": path}}

    def transformer(self, known):
        own_name = [{"path": "metadata/name"}]
        subjects = self.pick(("defaultOnly", "allServiceAccounts", "none"))
        value_target = {"selector": self.target(known), "fieldPath": self.pick(("spec/dir", "metadata/namespace"))}
        kind, settings = self.pick((
            ("PrefixSuffixTransformer", {"prefix": "p-", "suffix": "-s", "fieldSpecs": own_name}),
            ("NamespaceTransformer", {"setRoleBindingSubjects": subjects} | self.maybe(unsetOnly="true")),
            ("LabelTransformer", {"labels": self.scalars(), "fieldSpecs": [{"path": "metadata/labels"}]}),
            ("ImageTagTransformer", {"imageTag": {"name": "nginx", "newTag": self.pick(("1.50", "3", "v3"))}}),
            ("PatchTransformer", {"patch": self.merge_patch(self.pick(known))}),
            ("ValueAddTransformer", {"targets": [value_target | self.maybe(filePathPosition="2")]}),
            ("ReplacementTransformer", {"replacements": [self.replacement(known)]}),
        ))  # fmt: skip
        metadata = {"name": "plugin", "namespace": "two"}
        return to_yaml({"apiVersion": "builtin", "kind": kind, "metadata": metadata} | settings)
