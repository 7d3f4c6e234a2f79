"""The proof on other people's repositories, with upstream's binary in charge and the API server's audit log on.

KUSTOS_TEST_PEER_CONTROLLER is the binary, and KUSTOS_TEST_REPOSITORIES has the checkouts, separated by colons. Give
the run no network, since a repository may name remote bases.
"""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.source import pack
from tests.cluster.cli.conftest import Kustos
from tests.cluster.preflight.helpers import PEER, metric
from tests.support.api import Api
from tests.support.controller import RUNTIME_NAMESPACE, Controller
from tests.support.flux import install_flux
from tests.support.kustomization import API_VERSION, KIND, condition_of
from tests.support.manifests import config_map, deployment, manifest, namespace, secret, service, service_account
from tests.support.source import Source, file_bytes
from tests.support.stand_in_crds import install_stand_ins
from tests.support.waiting import eventually

REPOSITORIES = [Path(each) for each in os.environ.get("KUSTOS_TEST_REPOSITORIES", "").split(":") if each]
pytestmark = [
    pytest.mark.skipif(not (PEER and REPOSITORIES), reason="it needs upstream's binary and real repositories"),
    pytest.mark.timeout(7200),
]

COMMITS = 100
PATIENCE = 3000
USERS = [f"system:serviceaccount:{RUNTIME_NAMESPACE}:{name}" for name in ("preflight", "kustos-shadow")]
FOLDERS = ["one", "two", "three"]
# These would change the test's own machinery.
OFF_LIMITS = ("APIService", "ValidatingAdmissionPolicyBinding")
CLUSTER_WIDE = re.compile("(Cluster|Mutating|Validating).*|.*Class|CustomResourceDefinition|PersistentVolume")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    rules = [{"level": "Metadata", "users": USERS}, {"level": "None"}]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
    (folder / "policy.json").write_text(json.dumps(policy))
    flags = [
        "--audit-policy-file=policy.json",
        "--audit-log-path=audit.log",
        "--audit-log-maxsize=2000",
        # No Pod runs that could answer a webhook.
        "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
    ]
    with ControlPlane(folder, apiserver_flags=flags) as plane:
        install_flux(plane)
        yield plane


@pytest.fixture(scope="module")
def api(plane):
    with Api(plane, RUNTIME_NAMESPACE) as api:
        yield api


@pytest.fixture(scope="module")
def sources(api, plane, artifact_server, tmp_path_factory):
    """Has upstream apply each buildable folder, in a namespace of its own, and keeps upstream running."""
    sources, taken, count = {}, set(), 0
    for root in REPOSITORIES:
        install_stand_ins(api, root)
        sources[root] = Source(api, artifact_server, "GitRepository", root.name, RUNTIME_NAMESPACE)
        sources[root].publish(pack(files_of(root)))
        for file in sorted(root.rglob("kustomization.y*ml")):
            # Two that applied one cluster-wide object would undo each other's work for ever.
            if (claims := cluster_wide_objects(file.parent)) is not None and not claims & taken:
                taken, count = taken | claims, count + 1
                api.create(namespace(f"real-{count}"))
                path = str(file.parent.relative_to(root))
                api.create(kustomization(f"real-{count}", sources[root], path, targetNamespace=f"real-{count}"))
    # The repositories' own Kustomizations never get an artifact, and would be tried again every second.
    flags = ["--concurrent=4", "--requeue-dependency=1h"]
    peer = Controller(tmp_path_factory.mktemp("peer"), plane.controller_kubeconfig, flags, program=PEER)
    peer.start()
    try:
        wait_for_outcomes(api)
        # Some fail at first for want of a kind that another one brings.
        for each in api.list(KIND, ""):
            if condition_of(each)["status"] == "False":
                request = {"annotations": {"reconcile.fluxcd.io/requestedAt": "again"}}
                api.patch(KIND, each["metadata"]["name"], {"metadata": request}, each["metadata"]["namespace"])
        wait_for_outcomes(api)
        yield sources
    finally:
        peer.kill()


def files_of(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def cluster_wide_objects(folder):
    """None for a folder that kustomize cannot build by itself, or that is off limits."""
    built = subprocess.run(
        ["kustomize", "build", "--load-restrictor=LoadRestrictionsNone", folder], capture_output=True
    )
    objects = list(yaml.load_all(built.stdout, yaml.CBaseLoader))
    names = {(each["kind"], each["metadata"]["name"]) for each in objects}
    if built.returncode or any(kind in OFF_LIMITS or name.endswith(".toolkit.fluxcd.io") for kind, name in names):
        return None
    return {(kind, name) for kind, name in names if CLUSTER_WIDE.fullmatch(kind)}


def kustomization(name, source, path, **spec):
    spec = {"sourceRef": source.ref, "path": path, "interval": "1h", "prune": True, **spec}
    return manifest(API_VERSION, "Kustomization", name, {"spec": spec}, namespace=RUNTIME_NAMESPACE)


def wait_for_outcomes(api):
    def has_outcome(obj):
        requested = (obj["metadata"].get("annotations") or {}).get("reconcile.fluxcd.io/requestedAt")
        handled = obj["status"].get("lastHandledReconcileAt")
        return obj["spec"].get("suspend") or (condition_of(obj)["status"] != "Unknown" and requested == handled)

    eventually(lambda: all(map(has_outcome, api.list(KIND, ""))), PATIENCE, "upstream's outcomes")


def kubeconfig_of(api, account):
    path = api.plane.folder / f"{account}.kubeconfig"
    path.write_text(api.plane.kubeconfig_text(token=api.service_account_token(account)))
    return path


def assert_no_write(plane, user):
    events = [json.loads(line) for line in (plane.folder / "audit.log").read_text().splitlines()]
    own = [each for each in events if each["user"]["username"] == user]
    others = [each for each in own if each["verb"] not in ("get", "list", "watch")]
    dry_runs = [each for each in others if "dryRun=All" in each["requestURI"]]
    rest = {each["requestURI"] for each in others if "dryRun=All" not in each["requestURI"]}
    print(f"{user}: {len(own)} requests, {len(dry_runs)} dry-runs, and else {rest or 'reads alone'}")
    assert dry_runs and rest <= {"/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"}


def test_preflight_finds_no_difference(api, plane, sources):
    api.create(service_account("preflight"))
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "preflight", "namespace": RUNTIME_NAMESPACE}],
    }
    api.create(manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "preflight", binding))
    ready = sum(condition_of(each)["status"] == "True" for each in api.list(KIND, ""))
    report = Kustos(kubeconfig_of(api, "preflight"))("preflight", "-A").stdout
    print(f"{report}\nOf those, {ready} are Ready under upstream.")
    assert ready and re.search(r": no difference( \(\d+ failing\))?\n$", report)
    assert_no_write(plane, USERS[0])


def commits(seed):
    """Yields the files of three folders, between which objects come, change, move and go, and builds break."""
    chance, placed = random.Random(seed), {}
    makers = [config_map, deployment, service, lambda name: secret(name, {"key": "value"})]
    for number in range(COMMITS):
        name = chance.choice(sorted(placed)) if placed else None
        action = chance.choice(["add", "add", "change", "move", "remove", "break", "nothing"]) if name else "add"
        if action == "add":
            placed[f"object-{number}"] = chance.choice(FOLDERS), chance.choice(makers)(f"object-{number}")
        elif action == "change":
            placed[name][1]["metadata"]["labels"] = {"commit": f"c{number}"}
        elif action == "move":
            placed[name] = chance.choice(FOLDERS), placed[name][1]
        elif action == "remove":
            del placed[name]
        files = {f"churn/{folder}/own.yaml": file_bytes(config_map(folder)) for folder in FOLDERS}
        files |= {f"churn/{folder}/{name}.yaml": file_bytes(obj) for name, (folder, obj) in placed.items()}
        if action == "break":
            files[f"churn/{chance.choice(FOLDERS)}/broken.yaml"] = b"a: ["
        # Upstream's work on one commit often overlaps the next. A broken commit stands alone, since one that also
        # seemed to remove an object would show a real difference.
        yield files, action == "break", chance.random() < 0.3


def test_a_shadow_follows_commits_with_no_false_alarm(api, plane, sources, tmp_path):
    Kustos(plane.kubeconfig)("install", "--shadow", "--apply")
    shadow = Controller(tmp_path / "shadow", kubeconfig_of(api, "kustos-shadow"), ["--shadow", "--log-level=debug"])
    root = min(REPOSITORIES, key=lambda each: sum(map(len, files_of(each).values())))
    source, base = sources[root], files_of(root)

    def wait_compared(names, **fields):
        def compared():
            return names <= {each["name"] for each in shadow.logs(msg="compared", **fields)}

        eventually(compared, PATIENCE, f"comparisons at {fields}")

    shadow.start()
    try:
        wait_compared({each["metadata"]["name"] for each in api.list(KIND) if each["spec"]["interval"] == "1h"})
        api.create(namespace("churn"))
        for number, (files, is_broken, is_hasty) in enumerate(commits(seed=1)):
            if is_broken:
                wait_compared(set(FOLDERS), revision=source.revision)
            source.publish(pack(base | files))
            for folder in FOLDERS if not number else ():
                api.create(kustomization(folder, source, f"churn/{folder}", targetNamespace="churn"))
            if is_broken or not is_hasty:
                wait_compared(set(FOLDERS), revision=source.revision)
        # A planted difference shows that the shadow still reports, and comes after any second look that was due.
        wait_compared(set(FOLDERS), revision=source.revision)
        api.set_status(KIND, "one", {"inventory": {"entries": []}})
        eventually(lambda: shadow.logs(msg="disagreement", object="ConfigMap/churn/one"), what="the planted one")
        alarms = [
            each for each in shadow.logs(level="warn") if (each.get("name"), each.get("would")) != ("one", "track")
        ]
        print(f"{metric(shadow, 'kustos_shadow_comparisons_total'):.0f} comparisons")
        assert [each for each in alarms if each["msg"] in ("disagreement", "unchecked")] == []
    finally:
        assert shadow.stop() == 0
    assert_no_write(plane, USERS[1])
