import json

import pytest

from kustos.api.crd import kustomization_crd
from kustos.diff.repository.graph import graph_findings
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import Options, render_repository
from tests.support.archives import write_files
from tests.support.offline import flux_object, holder, kustomization, source

MAP = json.dumps(holder("ConfigMap", "m"))
MADE = flux_object("x.test/v1", "ExternalSecret", "s")
BARE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"
ROLE = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r%s}}"


def annotated(text, **annotations):
    obj = json.loads(text)
    obj["metadata"]["annotations"] = annotations
    return json.dumps(obj)


def a(**spec):
    return {"cluster/a.yaml": kustomization("a", **spec)}


def b(**spec):
    return {"cluster/b.yaml": kustomization("b", **spec)}


def after(*names):
    return {"dependsOn": [{"name": each} for each in names]}


def older_crd():
    crd = kustomization_crd()
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [*crd["spec"]["versions"], {"name": "v1beta2", "served": True, "storage": False, "schema": schema}]
    return json.dumps(crd | {"spec": crd["spec"] | {"versions": versions}})


LIMITED = {"cluster/a.yaml": annotated(kustomization("a"), **{"kustos/limit-to-namespace": "true"})}
CASES = {
    "missing dependency": (a(**after("bb", "b")), "missing-dependency a: it depends on flux-system/bb"),
    "dependency on the bootstrap": (a(**after("flux-system")), ""),
    "dependency that may be elsewhere": (a(**after("c")) | b(source="other"), "maybe missing-dependency a"),
    "cycle": (a(**after("b")) | b(**after("a")), "dependency-cycle a: it waits for itself: flux-system/a -> flux-sy"),
    "itself": (a(**after("a")) | b(**after("a")), "dependency-cycle a"),
    "child after a parent": ({"a/c.yaml": kustomization("c", "b", **after("a"))}, ""),
    "child after a waiting parent": (
        a(wait=True) | {"a/c.yaml": kustomization("c", "b", **after("a"))},
        "dependency-cycle c",
    ),
    "misspelt": (
        a(targetNamspace="x"),
        "unknown-field a: unknown field spec.targetNamspace; did you mean targetNamespace?",
    ),
    "misspelt deep": (a(dependsOn=[{"name": "b", "ns": "x"}]), "unknown-field a: unknown field spec.dependsOn[0].ns"),
    "old version": ({"cluster/a.yaml": kustomization("a").replace("/v1", "/v1beta2")}, "old-api-version a"),
    "a version that the repository's own CRD serves": (
        {"cluster/a.yaml": kustomization("a", novel=1).replace("/v1", "/v1beta2"), "b/crd.yaml": older_crd()},
        "",
    ),
    "no namespace": ({"a/m.yaml": BARE}, "no-namespace m"),
    "no namespace needed": ({"a/r.yaml": ROLE % "", "a/w.yaml": BARE.replace("v1", "x.test/v1")}, ""),
    "namespace from the limit": (LIMITED | {"a/m.yaml": BARE}, ""),
    "outside the limit": (LIMITED | {"a/r.yaml": ROLE % ""}, "outside-namespace r"),
    "two owners": ({"a/m.yaml": MAP, "b/m.yaml": MAP}, "two-owners m: conflict: both Kustomization flux-system/a and"),
    "two owners, two spellings": ({"a/r.yaml": ROLE % "", "b/r.yaml": ROLE % ", namespace: x"}, "two-owners r"),
    "two clusters": (b(kubeConfig={"secretRef": {"name": "k"}}) | {"a/m.yaml": MAP, "b/m.yaml": MAP}, ""),
    "one that yields": (
        {"a/m.yaml": MAP, "b/m.yaml": annotated(MAP, **{"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"})},
        "",
    ),
    "no ConfigMap": (a(holders=["ConfigMap/m"]), "missing-substitute-from a"),
    "a ConfigMap": (a(holders=["ConfigMap/m"]) | {"b/m.yaml": MAP}, ""),
    "no Secret": (a(holders=["Secret/s"]), "maybe missing-substitute-from a"),
    "an operator's Secret": (
        a(holders=["Secret/s"]) | {"b/s.yaml": MADE},
        "",
    ),
    "a dependency that only the cluster can name": (
        a(holders=["Secret/s"]) | {"c": None, "a/c.yaml": kustomization("c", "c", **after("${X}")), "b/s.yaml": MADE},
        "maybe missing-dependency c",
    ),
    "misspelt source": (a(source="flux-sytem"), "maybe missing-source a"),
    "annotation": ({"cluster/a.yaml": annotated(kustomization("a"), **{"kustos/drfit": "watch"})}, "bad-annotation a"),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_findings(tmp_path, files, expected):
    write_files(tmp_path, a() | b() | {"a": None, "b": None} | files)
    findings = graph_findings(render_repository(Layout(tmp_path, "cluster"), Options()))
    told = [f"{'' if each.certain else 'maybe '}{each.rule} {each.ref.name}: {each.message}" for each in findings]
    assert [each[: len(expected) or None] for each in told] == ([expected] if expected else [])
    assert all(each.ref in {obj.ref for obj in each.unit.objects} for each in findings)


def release(name, repository="charts", **spec):
    chart = {"spec": {"chart": name, "sourceRef": {"kind": "HelmRepository", "name": repository}}}
    return {f"a/{name}.yaml": flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, chart=chart, **spec)}


SKIPPED = {"cluster/far.yaml": kustomization("far", source="elsewhere")}
CHARTS = {"b/charts.yaml": source("HelmRepository", "charts")}
SECRET = {"b/s.yaml": json.dumps(holder("Secret", "settings"))}
VALUES = release("shop", valuesFrom=[{"kind": "ConfigMap", "name": "m"}])
INFRA = {"cluster/infra.yaml": kustomization("infrastructure", "b")}
# The base, what the branch changes, and what is found.
BRANCHES = {
    "a dependency is removed": (SKIPPED | a(**after("b")), {"cluster/b.yaml": ""}, ["missing-dependency a"]),
    "a dependency is misspelt": (SKIPPED | INFRA, a(**after("infrastucture")), ["missing-dependency a"]),
    "a new dependency may be in what is skipped": (SKIPPED, a(**after("c")), ["maybe missing-dependency a"]),
    "a dependency may have moved to what is skipped": (
        a(**after("b")),
        SKIPPED | {"cluster/b.yaml": ""},
        ["maybe missing-dependency a"],
    ),
    "a Secret is removed": (a(holders=["Secret/settings"]) | SECRET, {"b/s.yaml": ""}, ["missing-substitute-from a"]),
    "a Secret is misspelt": (SECRET, a(holders=["Secret/setings"]), ["missing-substitute-from a"]),
    "a source is misspelt": ({}, a(source="flux-sytem"), ["missing-source a"]),
    "a new source may be made by hand": ({}, SKIPPED, []),
    "a chart's source is forgotten": ({}, release("shop"), ["missing-source shop"]),
    "a chart's source is there": ({}, release("shop") | CHARTS, []),
    "a chart's source is removed": (SKIPPED | release("shop") | CHARTS, {"b/charts.yaml": ""}, ["missing-source shop"]),
    "charts' sources are made by hand": (
        release("old"),
        release("shop", "other"),
        ["maybe missing-source old", "maybe missing-source shop"],
    ),
    "a release waits for a missing one": (CHARTS, release("shop", **after("db")), ["missing-dependency shop"]),
    "values lose their ConfigMap": (
        CHARTS | VALUES | {"b/m.yaml": MAP},
        {"b/m.yaml": ""},
        ["missing-values-from shop"],
    ),
    "values have their ConfigMap": (CHARTS, VALUES | {"b/m.yaml": MAP}, []),
    "values in a Secret may be made by hand": (
        CHARTS,
        release("shop", valuesFrom=[{"kind": "Secret", "name": "s"}]),
        [],
    ),
    "values move to an operator's Secret": (
        CHARTS | SECRET | release("shop", valuesFrom=[{"kind": "Secret", "name": "settings"}]),
        {"b/s.yaml": flux_object("x.test/v1", "ExternalSecret", "settings")},
        [],
    ),
    "a release waits for another": (CHARTS, release("shop", **after("db")) | release("db"), []),
}


@pytest.mark.parametrize(("files", "edits", "expected"), BRANCHES.values(), ids=BRANCHES)
def test_a_base_shows_what_is_missing_by_mistake(tmp_path, files, edits, expected):
    base, head = (
        render_repository(Layout(write_files(tmp_path, each), "cluster"), Options())
        for each in (a() | b() | {"a": None, "b": None} | files, edits)
    )
    found = graph_findings(head, base)
    assert [f"{'' if each.certain else 'maybe '}{each.rule} {each.ref.name}" for each in found] == expected
