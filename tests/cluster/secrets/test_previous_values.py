"""A secret's previous value is masked where a real API server's refusal, or an object's status, quotes it."""

import json

import pytest

from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.names import FIELD_MANAGER
from kustos.api.previous_values import with_previous_values
from kustos.kube.client import Cluster
from kustos.kube.errors import ApiError
from kustos.kube.kubeconfig import load_config
from kustos.localcluster.errors import RequestFailed
from tests.support.manifests import config_map, deployment, manifest, secret
from tests.support.waiting import eventually

OLD, NEW = "first-Zq81xkPw", "second-Hm42vbTy"
FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "values"}]}


def pod(variable):
    container = {"name": "c", "image": "registry.example/shop", "env": [{"name": "DATABASE", **variable}]}
    return manifest("v1", "Pod", "shop", {"spec": {"containers": [container]}})


@pytest.mark.parametrize(
    "changed",
    [{"value": f"postgres://me:{NEW}@db"}, {"valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}],
    ids=["rotated", "moved to a Secret"],
)
async def test_refused_change_of_a_pod(changed, flux, api):
    api.apply(manifest("v1", "ServiceAccount", "default", {}))
    async with Cluster(load_config(flux.plane.controller_kubeconfig)) as cluster:
        client, key = cluster.client, Key(api.namespace, "shop")
        pods = await client.discovery.find("", "Pod", "v1")
        await client.apply(
            pods, key, json.dumps(pod({"value": f"postgres://me:{OLD}@db"})).encode(), manager=FIELD_MANAGER
        )
        with pytest.raises(ApiError, match=OLD) as refusal:
            await client.apply(pods, key, json.dumps(pod(changed)).encode(), manager=FIELD_MANAGER, dry_run=True)
        masker = with_previous_values(Masker([NEW]), await client.find(pods, key), pod(changed))
    message = masker.mask(str(refusal.value))
    assert OLD not in message
    assert NEW not in message
    assert "pod updates may not change fields" in message
    assert "DATABASE" in message
    assert masker.mask(f"password {OLD} is used") == "password *** is used"
    defaults = "ClusterFirst, /dev/termination-log, registry.example/shop"
    assert masker.mask(defaults) == defaults


def test_a_rotated_value_reaches_no_status_event_or_log_even_after_a_restart(flux, api):
    api.apply(manifest("v1", "ServiceAccount", "default", {}))
    api.create(secret("values", {"PASSWORD": OLD}))
    app = flux.deploy({"pod.yaml": pod({"value": "postgres://me:${PASSWORD}@db"})}, postBuild=FROM_SECRET)
    api.patch("Secret", "values", {"stringData": {"PASSWORD": NEW}})

    def assert_masked_in_refusal(number):
        status = app.reconcile()["status"]
        eventually(lambda: sum(each["count"] for each in app.events() if each["type"] == "Warning") >= number)
        for text in (json.dumps(status), json.dumps(app.events()), flux.controller.log_text):
            assert "pod updates may not change fields" in text
            assert OLD not in text
            assert NEW not in text

    assert_masked_in_refusal(1)
    flux.controller.restart()
    assert_masked_in_refusal(2)


def assert_nowhere(flux, app, value):
    for text in (json.dumps(app.status), json.dumps(app.events()), flux.controller.log_text):
        assert value not in text


def test_the_last_secret_stays_masked_when_it_is_removed_while_the_controller_is_down(flux, api):
    api.apply(manifest("v1", "ServiceAccount", "default", {}))
    api.create(secret("values", {"PASSWORD": OLD}))
    app = flux.deploy({"pod.yaml": pod({"value": "${PASSWORD}"})}, postBuild=FROM_SECRET)
    flux.controller.kill()
    app.source.update({"pod.yaml": pod({"valueFrom": {"secretKeyRef": {"name": "values", "key": "PASSWORD"}}})})
    app.patch(postBuild=None)
    flux.controller.restart()
    app.wait_event("pod updates may not change fields")
    assert_nowhere(flux, app, OLD)


def test_a_rotated_value_is_masked_where_a_health_check_quotes_a_status(flux, api):
    api.create(secret("values", {"PASSWORD": OLD}))
    app = flux.deploy({"web.yaml": deployment("web", annotations={"password": "${PASSWORD}"})}, postBuild=FROM_SECRET)
    api.patch("Secret", "values", {"stringData": {"PASSWORD": NEW}})
    app.reconcile()
    stalled = {"type": "Stalled", "status": "True", "reason": "Refused", "message": f"cannot log in with {OLD}"}
    generation = api.get("Deployment", "web")["metadata"]["generation"]
    api.set_status("Deployment", "web", {"observedGeneration": generation, "conditions": [stalled]})
    app.patch(wait=True)
    app.wait_event("cannot log in with ***")
    assert_nowhere(flux, app, OLD)


def test_a_policy_that_quotes_the_live_object_is_masked_in_a_warning_and_in_a_finalization(flux, api):
    def quote_on(operation, action):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["configmaps"]}
        in_namespace = {"matchLabels": {"kubernetes.io/metadata.name": flux.namespace}}
        policy = {
            "matchConstraints": {"namespaceSelector": in_namespace, "resourceRules": [rule]},
            "validations": [{"expression": "false", "messageExpression": f"'{action}: it was ' + oldObject.data.a"}],
        }
        name = flux.unique(action.lower())
        binding = {"policyName": name, "validationActions": [action]}
        for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
            api.apply(manifest("admissionregistration.k8s.io/v1", kind, name, {"spec": spec}))

    def is_in_force():
        try:
            api.request("DELETE", f"{api.path('ConfigMap')}/a", {"dryRun": ["All"]})
        except RequestFailed as error:
            return OLD in str(error)

    api.create(secret("values", {"PASSWORD": OLD}))
    quote_on("UPDATE", "Warn")
    quote_on("DELETE", "Deny")
    app = flux.deploy({"a.yaml": config_map("a", {"a": "${PASSWORD}"})}, postBuild=FROM_SECRET)
    eventually(is_in_force)
    api.patch("Secret", "values", {"stringData": {"PASSWORD": NEW}})
    app.reconcile()
    assert "Warn: it was ***" in flux.controller.log_text
    app.delete(wait=False)
    app.wait_event("Deny: it was ***")
    assert_nowhere(flux, app, OLD)
    assert_nowhere(flux, app, NEW)
