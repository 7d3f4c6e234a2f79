"""`kustos check`. Each run starts an API server of its own, so each repository has many cases in it."""

import json

import pytest
import yaml
from click.testing import CliRunner

from kustos.check.supplies import from_cluster
from kustos.cli.main import group
from kustos.kube.kubeconfig import load_config
from kustos.localcluster.process import free_port
from tests.support import manifests
from tests.support.archives import write_files
from tests.support.mistakes import (
    AFTER_INFRA,
    CRD,
    ENTRY,
    FILES,
    MISTAKES,
    POLICY,
    TENANT,
    backup,
    config_map,
    deployment,
    kustomization,
)
from tests.support.offline import source
from tests.support.remotes import commit
from tests.support.sops import AgeKey, encrypt, encrypt_manifest

RENDER_FAILURES = ("file", "variable", "number")
# The code of each mistake's finding, and the text of the line that it must name.
EXPECTED = {
    "misspelt": ("unknown-field", "imagePulPolicy"),
    "enum": ("invalid", "imagePullPolicy: always"),
    "selector": ("invalid", "labels: {app: chekout"),
    "request": ("invalid", "requests:"),
    "removed-api": ("unknown-kind", "apiVersion:"),
    "custom-field": ("unknown-field", "keepAtmost"),
    "cel": ("invalid", "spec:"),
    "policy": ("policy", "apiVersion:"),
    "privileged": ("pod-security", "    spec:"),
    "immutable": ("immutable", "selector:"),
    "namespace": ("missing-namespace", "namespace: wbe"),
    "no-namespace": ("no-namespace", "metadata:"),
    "two-owners": ("two-owners", "apiVersion:"),
    "tenant": ("forbidden", "apiVersion:"),
    "dependency": ("missing-dependency", "- name: infrastucture"),
    "cycle": ("dependency-cycle", "- name: reports"),
    "spec-field": ("unknown-field", "dependOn"),
    "file": ("render", "- debug.yml"),
    "variable": ("render", "${DOMIAN}"),
    "number": ("render", "port: 8080"),
}


class Checked:
    def __init__(self, root, *flags):
        result = CliRunner().invoke(group, ["check", str(root), "--path", ENTRY, *map(str, flags), "-o", "json"])
        assert result.exit_code in (0, 1), result.output
        self.root, self.status, self.text = root, result.exit_code, result.output
        self.report = json.loads(result.stdout)

    def codes(self, part):
        return sorted((each["code"], each.get("name", each["kustomization"])) for each in self.report[part])

    def in_file(self, file, part="findings"):
        return [each for each in self.report[part] if each["file"] == file]

    def line_of(self, remark):
        return (self.root / remark["file"]).read_text().splitlines()[remark["line"] - 1]


def planted(files, names):
    for name in names:
        files = MISTAKES[name].planted_in(files)
    return files


def assert_caught(checked, name):
    code, text = EXPECTED[name]
    (finding,) = checked.in_file(MISTAKES[name].file)
    assert finding["code"] == code, finding
    assert text in checked.line_of(finding)


def edited(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def dumped(*objects):
    return yaml.safe_dump_all(objects)


def claim(size):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return dumped(manifests.manifest("v1", "PersistentVolumeClaim", "data", {"spec": spec}, namespace="web"))


def token(value):
    return dumped(manifests.secret("token", {"T": value}, namespace="flux-system"))


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    root = tmp_path_factory.mktemp("mistakes")
    commit(root, FILES)
    write_files(root, planted(FILES, MISTAKES.keys() - RENDER_FAILURES))
    return Checked(root, "--base", "main")


@pytest.mark.parametrize("name", [name for name in MISTAKES if name not in RENDER_FAILURES])
def test_a_mistake_is_one_finding_at_its_line(mistakes, name):
    assert_caught(mistakes, name)


def test_nothing_but_the_mistakes_is_found(mistakes):
    assert mistakes.status == 1
    assert len(mistakes.report["findings"]) == len(MISTAKES) - len(RENDER_FAILURES)
    assert mistakes.report["preexisting"] == mistakes.report["unchecked"] == []
    assert mistakes.report["checked"] == sum(text.count("\nkind: ") for text in FILES.values())


@pytest.fixture(scope="module")
def update(tmp_path_factory):
    root = tmp_path_factory.mktemp("update")
    limited = edited(kustomization("many"), ("spec:", "  annotations: {kustos/prune-limit: '1'}\nspec:"))
    twice_wrong = edited(backup("old"), ("keepAtMost", "keepAtmost"))
    base = FILES | {
        "cluster/forced.yaml": kustomization("forced", "  force: true\n"),
        "cluster/many.yaml": limited,
        "forced/cache.yaml": deployment("cache"),
        "many/a.yaml": config_map("a"),
        "many/b.yaml": f"{config_map('b')}---\n{config_map('c')}",
        "apps/precious.yaml": edited(
            config_map("precious"),
            ("data:\n  l", "  labels: {kustomize.toolkit.fluxcd.io/prune: disabled}\ndata:\n  l"),
        ),
        "apps/old.yaml": twice_wrong,
        "cluster/source.yaml": source("GitRepository", "flux-system", ref={"branch": "main"}),
        "apps/claim.yaml": claim("1Gi"),
        "cluster/batch.yaml": kustomization("batch", "  postBuild: {substituteFrom: [{kind: Secret, name: token}]}\n"),
        "cluster/token.yaml": token("old-hunter2"),
        "batch/claim.yaml": edited(claim("1Gi"), ("name: data", "name: vault"), ("spec:", "spec:\n  volumeName: ${T}")),
        "infra/other-crd.yaml": edited(CRD, ("backups", "dumps"), ("Backup", "Dump")),
    }
    commit(root, base)
    for name in ("apps/precious.yaml", "apps/theme.yaml", "apps/flags.yaml", "many/b.yaml", "infra/policy.yaml"):
        (root / name).unlink()
    changes = {
        "forced/cache.yaml": edited(deployment("cache"), ("{app: cache}", "{tier: front}")),
        "jobs/flags.yaml": config_map("flags"),
        "apps/old.yaml": "# Every line moves down.\n" + edited(twice_wrong, ("keepAtLeast", "keepAtleast")),
        "apps/claim.yaml": claim("2Gi"),
        "cluster/token.yaml": token("new-hunter2"),
        "jobs/early.yaml": config_map("early", "late"),
        "reports/namespace.yaml": dumped(manifests.namespace("late")),
        "apps/orders.yaml": edited(deployment("orders"), (":1.4", ":latest")),
        "infra/other-crd.yaml": edited(base["infra/other-crd.yaml"], ("name: v1", "name: v2")),
        "infra/tenant.yaml": TENANT.partition("---")[0],
        "apps/exported.yaml": edited(config_map("exported"), ("web", "web\n  uid: 6a1f0c1e")),
        "apps/limits.yaml": edited(config_map("limits"), ("web", "web\n  resourceVersion: '7'")),
        "cluster/source.yaml": source("GitRepository", "flux-system", ref={"branch": "next"}),
    }
    return Checked(write_files(root, changes), "--base", "main")


def test_an_update_shows_what_the_server_refuses_only_then(update):
    # The claim may grow, the policy is gone, and the tenant has lost its role.
    assert update.codes("findings") == [
        ("deadlock", "early"),
        ("exported", "limits"),
        ("forbidden", "notes"),
        ("immutable", "vault"),
        ("invalid", "dumps.example.com"),
        ("unknown-field", "old"),
    ]
    assert "storedVersions" in update.in_file("infra/other-crd.yaml")[0]["message"]


def test_an_exported_uid_is_a_warning_and_a_new_branch_of_a_source_is_unchecked(update):
    assert [update.line_of(each) for each in update.in_file("apps/exported.yaml", "warnings")] == ["  uid: 6a1f0c1e"]
    assert ("not-expanded", "flux-system") in update.codes("unchecked")


def test_a_refusal_shows_neither_the_old_secret_nor_the_new(update):
    assert "***" in update.in_file("batch/claim.yaml")[0]["message"]
    assert "hunter2" not in update.text


def test_an_old_fault_is_set_apart_and_hides_no_new_one(update):
    assert [update.line_of(each) for each in update.in_file("apps/old.yaml")] == ["  keepAtleast: 2"]
    assert [update.line_of(each) for each in update.report["preexisting"]] == ["  keepAtmost: 7"]


def test_what_would_be_pruned_kept_held_or_recreated_is_listed_and_a_move_is_not(update):
    assert update.codes("effects") == [
        ("hold", "b"),
        ("hold", "c"),
        ("keep", "precious"),
        ("prune", "deployer"),
        ("prune", "no-latest"),
        ("prune", "no-latest"),
        ("prune", "theme"),
        ("recreate", "cache"),
    ]
    assert [each["line"] for each in update.in_file("many/b.yaml", "effects")] == [1, 9]


DEAD_END = {"service": {"namespace": "web", "name": "nowhere"}}
CHART = {
    "Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "crds/dumps.yaml": edited(CRD, ("backups", "dumps"), ("Backup", "Dump")),
    "templates/app.yaml": edited(deployment("charted"), ("replicas: 2", "replicas: {{ .Values.replicas }}")),
}


def release(name, replicas, chart="chart"):
    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    spec = {"chart": {"spec": {"chart": f"./{chart}", "sourceRef": source}}, "values": {"replicas": replicas}}
    return dumped(manifests.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, {"spec": spec}, namespace="web"))


@pytest.fixture(scope="module")
def hard_cases(tmp_path_factory):
    """What a simpler check would refuse wrongly, pass in silence or hang on."""
    root, age = tmp_path_factory.mktemp("hard"), AgeKey.generate().recipient
    rules = [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}]
    hook = {"name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules}
    webhooks = {"webhooks": [hook | {"clientConfig": DEAD_END}]}
    api = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 9, "versionPriority": 9} | DEAD_END
    pull = manifests.secret("pull", {".dockerconfigjson": '{"auths": {}}'}, namespace="web")
    addressed = manifests.service("dns", namespace="web")
    addressed["spec"]["clusterIP"] = "10.43.0.10"
    on_port = [manifests.service(name, namespace="web") for name in ("first", "second")]
    for service in on_port:
        service["spec"] |= {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}
    everything = edited(
        POLICY,
        ("no-latest", "no-bad-names"),
        ("[apps], apiVersions: [v1], resources: [deployments]", "['*'], apiVersions: ['*'], resources: ['*']"),
        (
            "object.spec.template.spec.containers.all(c, !c.image.endsWith(':latest'))",
            "\"!request.name.contains('kustos')\"",
        ),
    )
    from_vault = "  postBuild:\n    substituteFrom:\n    - {kind: Secret, name: made-by-hand}\n"
    patch = "patches:\n- target: {kind: Deployment}\n  patch: |\n    - {op: replace, path: /spec/replicas, value: -1}\n"
    files = FILES | {
        "cluster/sealed.yaml": kustomization("sealed", "  decryption: {provider: sops}\n"),
        "cluster/open.yaml": kustomization("open", from_vault),
        "cluster/patched.yaml": kustomization("patched", AFTER_INFRA),
        "cluster/elsewhere.yaml": edited(kustomization("elsewhere"), ("name: flux-system,", "name: other,")),
        "infra/everything.yaml": everything,
        "infra/hooks.yaml": dumped(
            manifests.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "all", webhooks),
            manifests.manifest("apiregistration.k8s.io/v1", "APIService", "v1.example.com", {"spec": api}),
        ),
        "sealed/pull.yaml": encrypt_manifest(pull | {"type": "kubernetes.io/dockerconfigjson"}, age=age),
        "sealed/counts.yaml": encrypt(backup("counts"), encrypted_regex="^keepAtMost$", age=age),
        "sealed/app.yaml": encrypt(deployment("sealed"), encrypted_regex="^(replicas|image)$", age=age),
        "sealed/enum.yaml": encrypt(deployment("enum"), encrypted_regex="^imagePullPolicy$", age=age),
        "open/app.yaml": edited(deployment("open"), ("replicas: 2", "replicas: ${COUNT}")),
        "patched/kustomization.yaml": f"resources: [app.yaml]\n{patch}",
        "patched/app.yaml": deployment("patched"),
        "apps/services.yaml": dumped(addressed, *on_port),
        "apps/leak.yaml": dumped(
            manifests.secret("leak", {"password": "hunter2-hunter2"}, namespace="web", labels={"a": "hunter2-hunter2!"})
        ),
        "apps/foreign.yaml": edited(backup("foreign"), ("example.com", "unknown.example")),
        "apps/supplied.yaml": edited(backup("supplied"), ("example.com", "supplied.example"), ("Least: 2", "Least: 9")),
        "apps/in-supplied.yaml": config_map("guest", "by-hand"),
        "apps/from-chart.yaml": edited(backup("from-chart"), ("Backup", "Dump"), ("Least: 2", "Least: 9")),
        "apps/release.yaml": release("negative", -1),
        **{f"chart/{name}": text for name, text in CHART.items()},
        "crds/all.yaml": edited(CRD, ("example.com", "supplied.example"))
        + "---\n"
        + dumped(manifests.namespace("by-hand")),
    }
    write_files(root, planted(files, RENDER_FAILURES))
    return Checked(root, "--crds", root / "crds", "--helm-releases")


@pytest.mark.parametrize("name", RENDER_FAILURES)
def test_a_failure_to_render_is_one_finding_at_its_line(hard_cases, name):
    assert_caught(hard_cases, name)


def test_webhooks_stand_ins_and_a_policy_on_everything_cause_no_finding(hard_cases):
    assert [name for code, name in hard_cases.codes("findings") if code != "render"] == [
        "charted",
        "from-chart",
        "leak",
        "patched",
        "second",
        "supplied",
    ]
    assert "missing-namespace" not in dict(hard_cases.codes("warnings"))


def test_whatever_cannot_be_known_is_listed_with_its_reason(hard_cases):
    assert hard_cases.codes("unchecked") == [
        ("addresses", "dns"),
        ("no-crd", "foreign"),
        ("no-crd", "negative"),
        *(("not-rendered", f"flux-system/{name}") for name in ("jobs", "site", "tools")),
        ("skipped", "flux-system/elsewhere"),
        ("unknown-value", "counts"),
        ("unknown-value", "enum"),
        ("unknown-value", "open"),
    ]


def test_a_finding_names_the_patch_or_the_release_that_brought_it(hard_cases):
    (patched,) = hard_cases.in_file("patched/kustomization.yaml")
    assert "value: -1" in hard_cases.line_of(patched)
    (charted,) = hard_cases.in_file("apps/release.yaml")
    assert (charted["name"], charted["helmRelease"]) == ("charted", "web/negative")


def test_no_value_of_a_secret_is_shown(hard_cases):
    assert "hunter2" not in hard_cases.text


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    root = tmp_path_factory.mktemp("upgrade")
    own = "{{ .Release.Name }}"
    sealed = config_map(own, data="key: k{{ randAlphaNum 12 }}") + "immutable: true\n"
    twice = "env: [{name: A, value: a}, {name: A, value: b}]"
    base = FILES | {
        **{f"{name}/Chart.yaml": CHART["Chart.yaml"] for name in ("random", "sloppy", "strict")},
        "random/templates/key.yaml": sealed,
        "random/templates/once.yaml": config_map('{{ eq .Release.Name "same" | ternary (randAlpha 9 | lower) "b" }}'),
        "sloppy/templates/app.yaml": edited(deployment(own), ("imagePullPolicy: Always", twice)),
        "strict/templates/key.yaml": edited(sealed, ("randAlphaNum 12", ".Values.replicas")),
        "apps/same.yaml": release("same", 1, "random"),
        "apps/sloppy.yaml": release("sloppy", 1, "sloppy"),
        "apps/changed.yaml": release("changed", 1, "random"),
        "apps/strict.yaml": release("strict", 1, "strict"),
        "cluster/far.yaml": edited(kustomization("far"), ("name: flux-system,", "name: far,")),
        "cluster/jobs.yaml": kustomization("jobs", "  suspend: true\n"),
        "jobs/extra.yaml": config_map("extra"),
        "cluster/tools.yaml": kustomization("tools"),
        "tools/kustomization.yaml": "resources: [absent.yaml]",
    }
    commit(root, base)
    for name in ("cluster/far.yaml", "jobs/extra.yaml"):
        (root / name).unlink()
    changes = {
        "apps/changed.yaml": release("changed", 2, "random"),
        "apps/strict.yaml": release("strict", 2, "strict"),
        "reports/kustomization.yaml": f"resources: ['http://127.0.0.1:{free_port()}/a.yaml']",
    }
    return Checked(write_files(root, changes), "--base", "main", "--helm-releases")


def test_what_a_chart_makes_up_or_a_host_that_is_down_is_no_finding(upgrade):
    assert upgrade.codes("findings") == [("immutable", "strict")]
    assert upgrade.codes("preexisting") == [("render", "flux-system/tools")]
    assert [each for each in upgrade.codes("unchecked") if each[0] != "no-crd"] == [
        ("helm-apply", "sloppy"),
        ("not-rendered", "flux-system/tools"),
        ("unknown-value", "changed"),
        ("unreachable", "flux-system/reports"),
    ]


def test_a_deletion_says_what_it_waits_for_and_what_is_not_known_of_it(upgrade):
    assert {each["name"]: each["message"] for each in upgrade.report["effects"]} == {
        "far": "it would be deleted, with whatever it has applied, which is not known here",
        "extra": "it would be deleted (only once Kustomization flux-system/jobs is resumed)",
    }


def test_several_paths_make_one_report_and_strict_fails_on_what_is_unchecked(tmp_path):
    files = {"one/a.yaml": config_map("a", "default"), "two/b.yaml": backup("b")}
    comment = tmp_path / "comment.md"
    flags = ["--path", "one", "two", "--strict", "--markdown-file", str(comment)]
    result = CliRunner().invoke(group, ["check", str(write_files(tmp_path / "repository", files)), *flags])
    assert result.exit_code == 1, result.output
    assert result.stdout.endswith("No findings. 1 object checked, 1 not.\n")
    assert "no CRD is known for Backup.example.com\n    two/b.yaml:1: Backup/web/b (two)" in result.stdout
    assert comment.read_text().startswith("**No findings. 1 object checked, 1 not.**")


def test_crds_and_namespaces_are_read_from_a_cluster(plane):
    found = {each["metadata"]["name"]: each for each in from_cluster(load_config(plane.kubeconfig))}
    assert found["buckets.source.toolkit.fluxcd.io"]["spec"]["names"]["kind"] == "Bucket"
    assert found["kube-system"]["kind"] == "Namespace"
    assert not any("status" in each or "uid" in each["metadata"] for each in found.values())
