"""Rules that generated trees seldom reach, each beside the real kustomize."""

import json
from textwrap import indent

import pytest

from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same
from tests.support.random_overlays import CRD, SCHEMA, WIDGET_PATH


def obj(kind, name, body="", api_version="v1", metadata=""):
    return f"apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  {metadata}\n{body}\n"


def widget(body, **more):
    return obj("Widget", "w", body, "example.com/v1", **more)


def one(resources, kustomization="", **files):
    files = {name.replace("_", "."): text for name, text in files.items()}
    return {"a.yaml": resources, "kustomization.yaml": f"resources: [a.yaml]\n{kustomization}\n"} | files


def patched(resources, patch, more=""):
    return one(resources, f"patches:\n- path: p.yaml\n  {more}", p_yaml=patch)


def operations(resources, text):
    return patched(resources, text, "target: {}")


def replaced(resources, path, options="{}", source="sourceValue: '9'"):
    target = f"{{select: {{}}, fieldPaths: ['{path}'], options: {options}}}"
    return one(resources, f"replacements:\n- {source}\n  targets: [{target}]")


def embedded(text, path, options="{}"):
    return replaced(obj("ConfigMap", "c", "data:\n  f: |\n" + indent(text, "    ")), f"data.f.{path}", options)


def over(base, kustomization, **files):
    top = {name.replace("_", "."): text for name, text in files.items()}
    top["kustomization.yaml"] = f"resources: [base]\n{kustomization}\n"
    return {f"base/{name}": text for name, text in base.items()} | top


def pod(spec):
    return obj("Pod", "p", f"spec: {spec}")


MAP = obj("ConfigMap", "c", "data: {a: b}")
LIST = widget("spec: {l: [a, b, c], n: 1, s: text, z: null}")
PARTS = widget("spec: {parts: [{name: a}]}")
SCHEMA_TEXT = json.dumps(SCHEMA | {"paths": {"/apis/example.com/v1/widgets": WIDGET_PATH}})
BOTH_PATCHED = {
    "a.yaml": PARTS + "---\n" + pod("{containers: [{name: a}]}"),
    "p.yaml": widget("spec: {parts: [{name: b}]}") + "---\n" + pod("{containers: [{name: b}]}"),
    "s.json": SCHEMA_TEXT,
    "kustomization.yaml": "resources: [a.yaml]\nopenapi: {path: s.json}\npatches: [{path: p.yaml}]",
}
COMMENTED = """\
# top

# head
server:   # after a key
    port: 80 # after a value
    # before a key
    hosts:
        - "a"
        # before an item
        - name: 'b'
          tags: [x,   "y"]

    "empty": {}
    script: | # after a header
        one
          two
    folded: >
        one
        two
    nothing:
# the end
"""

BUILT = {
    "list items come last": one(
        obj("XList", "l", f"items:\n- {indent(MAP, '  ')[2:]}") + "---\n" + LIST, "sortOptions: {order: fifo}"
    ),
    "a list's annotations go through JSON": one(
        "kind: List\nitems:\n- {kind: A, metadata: {name: a, annotations: {a: 0x10, b: 1.0}}}\n---\n" + MAP
    ),
    "a sole list keeps its spelling": one(
        "kind: List\nitems:\n- {kind: A, metadata: {name: a, annotations: {a: 0x10}}}"
    ),
    "no apiVersion": one("kind: A\nmetadata: {name: a}", "namespace: x\nnamePrefix: p-"),
    "text after a document's end is ignored": one(MAP + "...\n" + LIST),
    "a key repeated in annotations": one(obj("A", "a", metadata="annotations: {k: 1, k: 2}")),
    "a key repeated in a patch": patched(MAP, obj("ConfigMap", "c", "data: {a: x, a: y}")),
    "a number as a key, in a patch": patched(
        obj("ConfigMap", "c", "data: {'80': a}"), obj("ConfigMap", "c", "data: {80: b}")
    ),
    "a bad key in a dropped object": one(
        obj("A", "a", "x: {1: 2}", metadata="annotations: {config.kubernetes.io/local-config: 'true'}")
    ),
    "an empty patch file": patched(MAP, "# nothing"),
    "an empty list of operations": operations(MAP, "[]"),
    "a kind is changed": patched(MAP, obj("Secret", "x"), "target: {}\n  options: {allowKindChange: true}"),
    "scalars merge as a set": patched(
        obj("A", "a") + "---\n" + obj("Pod", "p", metadata="finalizers: [a, b, a]"),
        obj("Pod", "p", metadata="finalizers: [c, b]"),
    ),
    "a directive in a new set": patched(pod("{}"), obj("Pod", "p", metadata="finalizers: [a, $patch: replace]")),
    "unknown directives stay": patched(pod("{}"), pod("{$retainKeys: [a], $setElementOrder/containers: [{name: a}]}")),
    "negative indexes": operations(LIST, "- {op: add, path: /spec/l/-1, value: z}\n- {op: remove, path: /spec/l/-4}"),
    "move, copy and test": operations(
        LIST,
        '[{"op": "move", "from": "/spec/l/0", "path": "/spec/l/2"}, {"op": "copy", "from": "/no", "path": "/a~1b"},'
        ' {"op": "test", "path": "/spec/n", "value": 1}, {"op": "test", "path": "/spec/no"}]',
    ),
    "the whole object is replaced": operations(
        LIST, "- {op: replace, path: '', value: {kind: B, metadata: {name: b}}}"
    ),
    "large numbers lose digits": operations(
        widget("a: 9007199254740993\nb: 1e21"), "- {op: add, path: /c, value: 0.1}"
    ),
    "a label changes with its selector": over(
        one(obj("Service", "s"), "commonLabels: {app: a}"), "labels: [{pairs: {app: b}}]"
    ),
    "a created field is quoted by a later patch": over(
        replaced(LIST, "spec.new", "{create: true}"), "patches: [{path: p.yaml}]", p_yaml=widget("")
    ),
    "an empty value is a string under braces": replaced(widget("a: {}"), "a.b.c", "{create: true}", "sourceValue: ''"),
    "an empty value is null elsewhere": replaced(widget(""), "a.b.c", "{create: true}", "sourceValue: ''"),
    "a list keeps its brackets": patched(widget("a: [x]\nb: []"), widget("a:\n- k:\nb:\n- k:")),
    "a mapping is copied": replaced(LIST, "spec.l", source="source: {fieldPath: spec}"),
    "annotations are copied": over(
        one(widget("", metadata="annotations: {a: b}")),
        "replacements:\n- source: {fieldPath: metadata.annotations}\n"
        "  targets: [{select: {}, fieldPaths: [x], options: {create: true}}]",
    ),
    "the last item is read": replaced(LIST, "spec.s", source="source: {fieldPath: spec.l.-}"),
    "a source changes under its targets": replaced(
        LIST, "spec.l.*", "{delimiter: +, index: 1}", "source: {fieldPath: spec.l.1}"
    ),
    "a scalar item is matched": replaced(LIST, "spec.l.[=a|c]"),
    "nothing is created under null": replaced(LIST, "spec.z.a", "{create: true}"),
    "a condition sees quotes": replaced(widget("l: [{k: 'a', v: 1}, {k: a, v: 1}]"), "l.[k=^a$].v"),
    "a write through a wildcard into text is lost": replaced(widget("l: [{t: 'a: 1'}]"), "l.*.t.a"),
    "compact JSON in a string": embedded('{"b": 1.50, "a": {"x": "<", "n": 1}}', "a.n"),
    "indented JSON in a string": embedded('{\n  "b": [],\n  "a": [{"x": "y"}]\n}', "a.0.z", "{create: true}"),
    "YAML in a string": embedded(COMMENTED, "server.port"),
    "YAML in a string gains a field": embedded("a:\n- b: 1\n- - c\n", "d.e.0", "{create: true}"),
    "vars keep their types": one(
        widget("f: 1.50\nb: True\ni: 7")
        + "---\n"
        + pod("{containers: [{args: [$(F), $(B), $(I), $(F)$(B)$$(I)$(, $(M)]}]}"),
        "vars:\n"
        + "".join(
            f"- name: {name}\n  fieldref: {{fieldpath: {path}}}\n"
            "  objref: {apiVersion: example.com/v1, kind: Widget, name: w}\n"
            for name, path in (("F", "f"), ("B", "b"), ("I", "i"), ("M", "metadata"))
        ),
    ),
    "a schema hides the built-in one": BOTH_PATCHED,
    "a base's schema comes after an unknown kind": over(BOTH_PATCHED, "", x_yaml=obj("A", "a"))
    | {"kustomization.yaml": "resources: [x.yaml, base]"},
    "a schema gives scopes": one(PARTS, "namespace: x\nopenapi: {path: s.json}", s_json=SCHEMA_TEXT),
    "the built-in schema by version": one(MAP, "openapi: {version: v1.21.2}"),
    "crds give references": one(
        widget("spec: {ref: {name: s}}"), "crds: [c.json]\nsecretGenerator: [{name: s}]", c_json=json.dumps(CRD)
    ),
    "a real CRD under crds": one(MAP, "crds: [c.yaml]", c_yaml="spec: {names: {kind: A}}"),
    "a written resource asks for a hash": one(
        obj(
            "ConfigMap",
            "c",
            "data: {a: 1.0}",
            metadata="annotations: {internal.config.kubernetes.io/needsHashSuffix: enabled}",
        )
    ),
    "a validator that changes nothing": one(
        MAP, "validators: [v.yaml]", v_yaml=obj("LabelTransformer", "v", "labels: {a: b}", "builtin")
    ),
    "a workload identity": one(
        MAP,
        "generators: [g.yaml]",
        g_yaml=obj(
            "IAMPolicyGenerator",
            "g",
            "cloud: gke\nkubernetesService: {name: k, namespace: ns}\nserviceAccount: {name: s, projectId: p}",
            "builtin",
        ),
    ),
    "an empty list is not an empty file": {"kustomization.yaml": "resources: []"},
    "nulls in a kustomization": one(MAP, "commonLabels: {a: null}\nimages: [null]\npatches: null"),
    "merge keys in a kustomization": one(MAP, "commonLabels: {a: x, <<: {a: z, b: z}, b: x}"),
}
REFUSED = {
    "text after a separator": one(MAP + "--- x\n" + LIST),
    "a scalar document": one("text"),
    "a list document": one("- " + indent(MAP, "  ")[2:]),
    "twins": one(MAP + "---\n" + obj("ConfigMap", "c", metadata="namespace: default")),
    "twins made by a patch": operations(
        MAP + "---\n" + obj("ConfigMap", "d"), "- {op: add, path: /metadata/name, value: e}"
    ),
    "a name removed": operations(MAP, "- {op: remove, path: /metadata/name}"),
    "flow YAML as a JSON patch": operations(MAP, "[{op: add, path: /a, value: b}]"),
    "a failed test": operations(LIST, "- {op: test, path: /spec/n, value: true}"),
    "a list patched with a mapping": patched(LIST, widget("spec: {l: {a: b}}")),
    "an unknown directive": patched(LIST, widget("spec: {$patch: keep}")),
    "text into a number": replaced(LIST, "spec.n", source="sourceValue: x"),
    "text into null": replaced(LIST, "spec.z"),
    "a field under an empty value": replaced(widget("a:"), "a.b", "{create: true}"),
    "a validator that changes something": one(
        MAP,
        "validators: [v.yaml]",
        v_yaml=obj("PrefixTransformer", "v", "prefix: a\nfieldSpecs: [path: data/a]", "builtin"),
    ),
    "a schema version that is not built in": one(MAP, "openapi: {version: v1.30.0}"),
    "a manifest under crds": one(MAP, "crds: [a.yaml]"),
    "conflicting field specs": one(MAP, "configurations: [c.yaml]", c_yaml="commonLabels: [{path: metadata/labels}]"),
    "sort options with no order": one(MAP, "sortOptions: {}"),
    "only empty bases": {"kustomization.yaml": "kind: Kustomization\nbases: []"},
    "a parent as a base": {"kustomization.yaml": "resources: [a]", "a/kustomization.yaml": "resources: [..]"},
    "a null resource": one(MAP) | {"kustomization.yaml": "resources: [a.yaml, null]"},
}


@pytest.mark.parametrize("name", BUILT)
def test_built_alike(tmp_path, name):
    assert assert_same(write_files(tmp_path, BUILT[name])) is not None


@pytest.mark.parametrize("name", REFUSED)
def test_refused_alike(tmp_path, name):
    assert assert_same(write_files(tmp_path, REFUSED[name])) is None
