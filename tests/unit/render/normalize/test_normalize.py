import base64
import copy
from datetime import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from kustos.render.normalize import normalize, read_objects, schema

METADATA = {"name": "a", "creationTimestamp": None}


def make(type_, /, **fields):
    api_version, _, kind = type_.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, **fields}


def sent(type_, /, **fields):
    obj = make(type_, **fields)
    before = copy.deepcopy(obj)
    result = normalize(obj)[0]
    assert obj == before
    return result


def test_a_deployment_goes_through_its_type():
    container = {
        "name": "app",
        "args": [],
        "tty": False,
        "imagePullPolcy": "Always",
        "ports": [{"containerPort": 80}, {"containerPort": 53.0, "protocol": "UDP"}],
        "env": [{"name": "EMPTY", "value": ""}, {"name": "NULL", "value": None}],
        "securityContext": {"privileged": False, "runAsUser": 0},
        "livenessProbe": {"httpGet": {"path": "/"}, "initialDelaySeconds": 0},
    }
    pod = {"containers": [container], "initContainers": [{"ports": [{"containerPort": 81}]}], "nodeSelector": {}}
    spec = {"replicas": 0, "paused": False, "template": {"spec": pod}}
    result, dropped = normalize(make("apps/v1/Deployment", spec=spec, status={"replicas": 1}, extra=1))
    assert dropped == ["spec.template.spec.containers[0].imagePullPolcy", "extra"]
    assert result.keys() == {"apiVersion", "kind", "metadata", "spec"}
    assert result["metadata"] == METADATA
    assert result["spec"] == {
        "replicas": 0,
        "selector": None,
        "strategy": {},
        "template": {
            "metadata": {},
            "spec": {
                "containers": [
                    {
                        "name": "app",
                        "ports": [{"containerPort": 80, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP"}],
                        "env": [{"name": "EMPTY"}, {"name": "NULL"}],
                        "securityContext": {"privileged": False, "runAsUser": 0},
                        "livenessProbe": {"httpGet": {"path": "/", "port": 0}},
                        "resources": {},
                    }
                ],
                "initContainers": [{"name": "", "ports": [{"containerPort": 81}], "resources": {}}],
            },
        },
    }


def test_service_ports():
    ports = sent("v1/Service", spec={"ports": [{"port": 80}, {"port": 81, "targetPort": "http"}]})["spec"]["ports"]
    assert ports == [
        {"port": 80, "targetPort": 0, "protocol": "TCP"},
        {"port": 81, "targetPort": "http", "protocol": "TCP"},
    ]


def test_cron_job_ports():
    job = {"spec": {"template": {"spec": {"containers": [{"name": "a", "ports": [{"containerPort": 1}]}]}}}}
    pod = sent("batch/v1/CronJob", spec={"jobTemplate": job})["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["ports"] == [{"containerPort": 1, "protocol": "TCP"}]


def test_a_claim_template_keeps_its_empty_status():
    spec = sent("apps/v1/StatefulSet", spec={"volumeClaimTemplates": [{"metadata": {"name": "data"}}]})["spec"]
    assert spec["volumeClaimTemplates"] == [{"metadata": {"name": "data"}, "spec": {"resources": {}}, "status": {}}]


def test_string_data_becomes_data():
    secret = sent("v1/Secret", data={"a": "YQ==", "b": "YW\nJj\n", "c": ""}, stringData={"a": "é", "d": None})
    assert secret["data"] == {"a": "w6k=", "b": "YWJj", "c": "", "d": ""}
    assert "stringData" not in secret


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        *[(1, "1"), (0.5, "500m"), (2.0, "2"), (1000, "1k"), (1e-7, "100e-9"), (None, "0"), ("0Gi", "0")],
        *[("1000m", "1"), ("1.5", "1500m"), ("1.234", "1.234"), ("-0.1", "-100m"), (" 2k ", "2k"), ("12e2", "1200")],
        *[("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("128Mi", "128Mi"), ("0.1Ki", "102400m"), ("0.5Ki", "512")],
        *[("1e3", "1e3"), ("0.0000000001", "1n"), ("100Ei", "9223372036854775807")],
    ],
)
def test_quantities(written, canonical):
    assert sent("v1/ResourceQuota", spec={"hard": {"cpu": written}})["spec"]["hard"] == {"cpu": canonical}


def test_times_become_utc():
    lease = sent("coordination.k8s.io/v1/Lease", spec={"renewTime": "2024-01-01T01:00:00.250000+01:00"})
    assert lease["spec"] == {"renewTime": "2024-01-01T00:00:00.250000Z"}


@pytest.mark.parametrize(
    ("type_", "fields", "message"),
    [
        ("v1/ConfigMap", {"data": {"port": 80}}, "data.port: expected a string, got an integer (quote it)"),
        ("v1/ConfigMap", {"data": ["a"]}, "data: expected a map, got a list"),
        ("v1/ConfigMap", {"immutable": "true"}, "immutable: expected a boolean, got a string"),
        ("v1/Service", {"spec": "a"}, "spec: expected a map, got a string"),
        ("v1/Service", {"spec": {"ports": {}}}, "spec.ports: expected a list, got a map"),
        ("v1/Service", {"spec": {"ports": [{"port": True}]}}, "spec.ports[0].port: expected an integer, got a boolean"),
        ("v1/Service", {"spec": {"ports": [{"port": 1.5}]}}, "spec.ports[0].port: expected an integer, got a number"),
        ("v1/Secret", {"data": {"key": "hunter2"}}, "data.key: the value is not a base64 string"),
        ("v1/Secret", {"stringData": {"pin": 1234}}, "stringData.pin: expected a string, got an integer (quote it)"),
        (
            "v1/ResourceQuota",
            {"spec": {"hard": {"memory": "1GB"}}},
            "spec.hard.memory: the value is not a quantity such as 500m or 1Gi",
        ),
    ],
)
def test_a_wrong_type_names_the_field_and_not_the_value(type_, fields, message):
    with pytest.raises(ValueError) as error:
        normalize(make(type_, **fields))
    assert str(error.value) == message


@pytest.mark.parametrize("type_", ["example.com/v1/Deployment", "apps/v9/Deployment"])
def test_other_kinds_only_lose_their_status(type_):
    spec = {"empty": "", "anything": None}
    assert sent(type_, spec=spec, status={"a": 1}) == make(type_, spec=spec, metadata=METADATA)


def test_roles_are_sent_as_written():
    role = make("rbac.authorization.k8s.io/v1/ClusterRole", aggregationRule={})
    assert normalize(role) == (role, [])


def certificate():
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2021, 1, 1))
    return builder.sign(key, None).public_bytes(Encoding.PEM)


BROKEN_PEM = b"-----BEGIN CERTIFICATE-----\nYQ==\n-----END CERTIFICATE-----\n"


@pytest.mark.parametrize(
    ("bundle", "kept"),
    [
        (base64.b64encode(certificate()).decode(), True),
        (base64.b64encode(BROKEN_PEM + certificate()).decode(), True),
        ("", True),
        ("Cg==", False),
        ("${CA}", False),
        (base64.b64encode(BROKEN_PEM).decode(), False),
    ],
    ids=["valid", "one-valid", "empty", "newline", "not-base64", "not-a-certificate"],
)
def test_a_definition_keeps_its_status_and_only_a_real_bundle(bundle, kept):
    spec = {"conversion": {"webhook": {"clientConfig": {"url": "u", "caBundle": bundle}}}}
    crd = sent("apiextensions.k8s.io/v1/CustomResourceDefinition", spec=spec, status={"conditions": []})
    assert crd["spec"]["conversion"]["webhook"]["clientConfig"] == {"url": "u"} | ({"caBundle": bundle} if kept else {})
    assert crd["status"] == {"conditions": []}


def test_every_type_in_the_table_has_a_stable_zero_value():
    table = schema._table()
    assert len(table) > 800
    for name, row in table.items():
        convert = schema._converter(name)
        for _, field in map(schema._field, row.split()):
            schema._converter(field.type)
        dropped = []
        zero = convert({}, None, dropped)
        assert (convert(zero, None, dropped), dropped) == (zero, []), name


def test_read_objects():
    first, second = make("v1/ConfigMap"), make("kustomize.toolkit.fluxcd.io/v1/Kustomization")
    documents = [
        make("example.com/v1/Bundle", items=[first]),
        make("kustomize.config.k8s.io/v1beta1/Kustomization"),
        make("v1/Secret", metadata={}),
        second,
    ]
    assert read_objects(documents) == [first, second]
    with pytest.raises(ValueError, match=r"Bundle/a: items\[1\] lacks"):
        read_objects([make("example.com/v1/Bundle", items=[first, "b"])])
