import json

import pytest

from kustos.charts.generated import steady
from tests.support.charts import CRD, chart_files, helm_release, values_in
from tests.support.offline import diffed, holder, kustomization, notes, rendered

pytestmark = pytest.mark.programs

RELEASE = "cluster/release.yaml"


def release(name="shop", **spec):
    return helm_release(name, kind="GitRepository", source="flux-system", **spec)


def repository(more=None, **spec):
    return chart_files(more=more, folder="shop/") | {RELEASE: release(**spec)}


def template(name, body="", kind="ConfigMap", **annotations):
    metadata = f"metadata: {{name: {name}, annotations: {json.dumps(annotations)}}}"
    return f"apiVersion: v1\nkind: {kind}\n{metadata}\n{body}\n"


def test_objects_are_named_placed_and_labelled_as_installed(tmp_path):
    more = {
        "crds/cart.yaml": CRD,
        "templates/cart.yaml": "{apiVersion: shop.test/v1, kind: Cart, metadata: {name: c}}",
        "templates/hook.yaml": template("hook", **{"helm.sh/hook": "pre-install"}),
        "templates/test.yaml": template("test", **{"helm.sh/hook": "test"}),
    }
    patch = {"patch": "- {op: add, path: /spec/paused, value: true}", "target": {"kind": "Deployment"}}
    files = repository(
        more,
        targetNamespace="web",
        install={"createNamespace": True},
        commonMetadata={"labels": {"team": "a"}},
        postRenderers=[{"kustomize": {"patches": [patch], "images": [{"name": "shop", "newTag": "2"}]}}],
    )
    assert list(rendered(tmp_path, files).objects) == ["HelmRelease/shop"]
    objects = rendered(tmp_path, files, "--helm-releases").objects
    assert {name: each["metadata"].get("namespace") for name, each in objects.items()} == {
        "HelmRelease/shop": "flux-system",
        **dict.fromkeys(("CustomResourceDefinition/carts.shop.test", "Namespace/web", "Cart/c")),
        **dict.fromkeys(("ConfigMap/web-shop", "Deployment/web-shop", "ConfigMap/hook"), "web"),
    }
    deployment = objects["Deployment/web-shop"]
    assert deployment["spec"]["paused"] and deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "shop:2"
    assert deployment["metadata"]["labels"].items() >= {"team": "a", "helm.toolkit.fluxcd.io/name": "shop"}.items()


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["top"], {"top": "inline", "auth": {"user": "inline", "key": "inline"}}),
        (["auth.user"], {"top": "inline", "auth": {"user": "set", "key": "inline"}}),
        (
            ["auth.user", "auth.key", "auth.new"],
            {"top": "inline", "auth": {"user": "set", "key": "inline", "new": "set"}},
        ),
    ],
)
def test_a_target_path_beats_an_inline_value_only_where_it_does_in_helm_controller(tmp_path, paths, expected):
    references = [{"kind": "ConfigMap", "name": "c", "valuesKey": "word", "targetPath": path} for path in paths]
    files = repository(values={"top": "inline", "auth": {"user": "inline", "key": "inline"}}, valuesFrom=references)
    files |= {"shop/values.yaml": "{}", "cluster/c.yaml": json.dumps(holder("ConfigMap", "c", word="set"))}
    assert values_in(rendered(tmp_path, files, "--helm-releases").objects["ConfigMap/shop"]) == expected


def test_values_are_merged_in_order_and_those_of_secrets_are_hidden(tmp_path):
    data = {
        "values.yaml": "{a: {b: 1, c: 1}, replicas: 2}",
        "n": "7",
        "list": "{x,true}",
        "text": "a,b",
        "quoted": "'7'",
    }
    paths = {"n": "a.b", "list": r"x\.y[1].z", "quoted": "quoted"}
    references = [
        {"kind": "ConfigMap", "name": "c"},
        {"kind": "Secret", "name": "s"},
        {"kind": "Secret", "name": "absent", "optional": True},
        *({"kind": "ConfigMap", "name": "c", "valuesKey": key, "targetPath": path} for key, path in paths.items()),
        {"kind": "ConfigMap", "name": "c", "valuesKey": "text", "targetPath": "text", "literal": True},
    ]
    files = repository(values={"a": {"b": 2, "c": 2}, "gone": None, "odd": "\x7f\x85é"}, valuesFrom=references) | {
        "shop/values.yaml": "gone: here",
        "cluster/c.yaml": json.dumps(holder("ConfigMap", "c", **data)),
        "cluster/s.yaml": json.dumps(holder("Secret", "s", **{"values.yaml": "password: correct-horse"})),
    }
    result = rendered(tmp_path, files, "--helm-releases")
    assert (result.stderr, "correct-horse" in result.stdout) == ("", False)
    assert values_in(result.objects["ConfigMap/shop"]) == {
        "a": {"b": 2, "c": 2},
        "replicas": 2,
        "password": "***",
        "odd": "\x7f\x85é",
        "x.y": [None, {"z": ["x", True]}],
        "text": "a,b",
        "quoted": "7",
    }


@pytest.mark.parametrize(
    ("references", "status", "said"),
    [
        ([], 1, "error: HelmRelease flux-system/shop: execution error at (shop/templates/a.yaml"),
        ([{"kind": "Secret", "name": "s"}], 0, "unchecked: it does not render without values that only the cluster"),
        ([{"kind": "Secret", "name": "s", "targetPath": "token"}], 0, "gets a stand-in for token"),
    ],
)
def test_a_chart_fails_only_where_its_values_are_known(tmp_path, references, status, said):
    files = repository({"templates/a.yaml": '{{ $_ := required "no token" .Values.token }}'}, valuesFrom=references)
    result = rendered(tmp_path, files, "--helm-releases")
    assert (result.exit_code, said in result.stderr) == (status, True), result.stderr


def test_a_chart_sees_the_version_and_the_crds_of_another(tmp_path):
    seen = "-".join(f"{{{{ .Capabilities.APIVersions.Has `{api}` }}}}" for api in ("shop.test/v1/Cart", "v1/Pod"))
    files = repository({"templates/a.yaml": template(f"'{seen}-{{{{ .Capabilities.KubeVersion.Minor }}}}'")})
    files |= chart_files(more={"crds/a.yaml": CRD}, folder="other/")
    files["cluster/other.yaml"] = release("other", chart={"chart": "other"})
    assert "ConfigMap/true-true-31" in rendered(tmp_path, files, "--helm-releases", "--kube-version=1.31.0").objects


def test_what_a_chart_makes_up_is_no_change_and_hides_none(tmp_path):
    file = "data:\n  file: |\n    key = {{ randAlphaNum 20 }}\n    colour = {{ .Values.colour }}"
    more = {
        "templates/a.yaml": template("a", "data: {p: {{ randAlphaNum 20 | b64enc }}}", "Secret"),
        "templates/b.yaml": template(
            "b", "data: {t: {{ now | unixEpoch | quote }}, c: {{ (genCA `c` 1).Cert | quote }}}"
        ),
        "templates/c.yaml": template("job-{{ randAlpha 9 | lower }}"),
        "templates/d.yaml": template("d", file),
    }
    base = repository(more, values={"colour": "red"})
    result = diffed(tmp_path, base, {RELEASE: release(values={"colour": "blue"})}, "--helm-releases", "-o", "json")
    assert set(notes(result)) == {"change HelmRelease/shop", "change ConfigMap/shop", "change ConfigMap/d"}
    assert "     key = (generated)\\n-    colour = red\\n+    colour = blue" in result.stdout


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("url=db://me:abc@host x", "url=db://me:xyz@host x", "url=(generated)@host x"),
        ("a\nb c\nd", "a\nb,c e\nd", "a\n(generated)\nd"),
        ("YQ==", "YWI=", "(generated)"),
        (1, 2, "(generated)"),
    ],
)
def test_only_the_words_that_differ_are_taken_for_generated(first, second, expected):
    one, other = ({"kind": "K", "metadata": {"name": "n"}, "value": [each]} for each in (first, second))
    assert steady(one, other)["value"] == [expected]


def test_a_removed_release_lists_what_goes_and_what_stays(tmp_path):
    more = {"crds/a.yaml": CRD, "templates/a.yaml": template("kept", **{"helm.sh/resource-policy": "keep"})}
    base = chart_files(more=more, folder="shop/") | {"cluster/app.yaml": kustomization("app"), "app/r.yaml": release()}
    found = notes(diffed(tmp_path, base, {"cluster/app.yaml": None}, "--helm-releases", "-o", "json"))
    assert found["delete Deployment/shop"] == ""
    assert "resource-policy is keep" in found["delete ConfigMap/kept"]
    assert "left in the cluster" in found["delete CustomResourceDefinition/carts.shop.test"]
    base["cluster/app.yaml"] = kustomization("app", prune=False)
    found = notes(diffed(tmp_path, base, {"app/r.yaml": None}, "--helm-releases", "-o", "json"))
    assert "has prune off" in found["delete Deployment/shop"]


def test_a_branch_that_breaks_a_chart_fails_and_deletes_nothing(tmp_path):
    result = diffed(
        tmp_path, repository(), {"shop/templates/a.yaml": "{{ nope }}"}, "--helm-releases", "-o", "markdown"
    )
    assert (result.exit_code, "delete" in result.stdout) == (2, False)
    assert "shop/templates/a.yaml:1" in result.stdout
