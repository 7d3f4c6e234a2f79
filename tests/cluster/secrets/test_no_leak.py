"""Secrets that the API server, a webhook or a parser quotes back reach no log, event, status, metric or file."""

import base64
import json

import pytest

from kustos.localcluster.errors import RequestFailed
from tests.support.cloud_stand_ins import StandIn
from tests.support.kustomization import condition_of
from tests.support.manifests import config_map, manifest, secret
from tests.support.sops import encrypt, encrypt_manifest
from tests.support.waiting import eventually

CANARY = "Zq7xKanary"


class Receiver(StandIn):
    routes = (("POST .*", "accept"),)

    def accept(self, _):
        return 202, {}


def service(value):
    return manifest("v1", "Service", "web", {"spec": {"type": value, "ports": [{"port": 80}]}})


def spellings(text):
    """As it is, and inside base64 at each alignment."""
    encoded = (base64.b64encode(text.encode()[skip:])[:8] for skip in range(3))
    return [text[:7].encode(), text[:7].upper().encode(), *encoded]


@pytest.fixture
def watched(flux, tmp_path):
    """A controller at its most talkative, and a check of all that it has put out."""
    with Receiver() as receiver:
        flags = ("--log-level=trace", f"--events-addr={receiver.url}/")
        controller = flux.start_controller(
            *flags, env={"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "cache"}
        )

        def check(kustomizations):
            for ks in kustomizations:
                quoted = "" if ks.name.startswith("parser") else "***"  # our parser need not quote at all
                ks.wait(lambda obj: condition_of(obj).get("status") == "False", what="a failure")
                message = ks.wait_event(quoted)["message"]
                eventually(lambda sent=message: any(request.fields["message"] == sent for request in receiver.requests))
            outputs = {
                "status": json.dumps([ks.get() for ks in kustomizations]).encode(),
                "events": json.dumps(flux.api.list("Event")).encode(),
                "notifications": b"".join(request.body for request in receiver.requests),
                "metrics": controller.metrics().encode(),
                **{str(path): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()},
            }
            assert b"***" in outputs[str(controller.log_file)]
            assert [name for name, data in outputs.items() if any(form in data for form in spellings(CANARY))] == []

        yield check


def test_values_quoted_back(flux, api, age, sops_keys, watched):
    def sealed(obj):
        return encrypt(json.dumps(obj), age=age.recipient, encrypted_regex="^(spec|data|stringData)$")

    variables = {
        "plain": f"{CANARY}-var",
        "awkward": f'{CANARY} "<a>"\\ é',
        "alias": f"*{CANARY}0",
        "typed": f"!!int {CANARY}-typed",
    }
    api.apply(secret("variables", variables))
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": flux.namespace}},
            "resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}
            ],
        },
        "validations": [
            {"expression": "!('refused' in object.data)", "messageExpression": "'saw ' + object.data.refused"}
        ],
    }
    binding = {"policyName": flux.namespace, "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        api.apply(manifest("admissionregistration.k8s.io/v1", kind, flux.namespace, {"spec": spec}))

    generator = {"secretGenerator": [{"name": "made", "envs": ["a.env"]}]}
    cases = {
        "decrypted": {"a.yaml": sealed(service(f"{CANARY}-decrypted"))},
        "decrypted-lines": {"a.yaml": sealed(service(f'first "line"\n{CANARY}\tlast'))},
        "variable": {"a.yaml": service("${plain}")},
        "variable-quoted": {"a.yaml": service("${awkward}")},
        "variable-changed": {"a.yaml": service("${plain^^}")},
        "variable-cut": {"a.yaml": service("${plain:0:8}")},
        "parser-alias": {"a.yaml": config_map("a", {"a": "${alias}"})},
        "parser-type": {"a.yaml": config_map("a", {"a": "${typed}"})},
        "policy-sealed": {
            "a.yaml": encrypt_manifest(secret("sealed", {"refused": f"{CANARY}-sealed"}), age=age.recipient)
        },
        "policy-made": {
            "kustomization.yaml": generator,
            "a.env": encrypt(f"refused={CANARY}-made\n", "dotenv", age=age.recipient),
        },
    }
    eventually(lambda: refuses(api))
    spec = {
        "decryption": sops_keys({"identity.agekey": age.identity}),
        "postBuild": {"substituteFrom": [{"kind": "Secret", "name": "variables"}]},
    }
    working = flux.deploy({"a.yaml": sealed(secret("fine", {"a": f"{CANARY}-fine", "b": "${plain}"}))}, **spec)
    api.patch("Secret", "fine", {"stringData": {"a": f"{CANARY}-drifted"}})
    working.reconcile()
    working.wait_event("configured")
    watched([flux.kustomization(flux.source(files, name=name), name=name, **spec) for name, files in cases.items()])


def refuses(api):
    try:
        api.request("POST", f"{api.path('Secret')}?dryRun=All", secret("probe", {"refused": "x"}))
    except RequestFailed:
        return True
    return False
