"""AWS KMS, STS and EKS: the real sops and boto3 against moto."""

import base64
import json
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from kustos.api.errors import BuildFailed, ReconcileError
from tests.support.manifests import config_map, secret, service_account
from tests.support.sops import encrypt_manifest

OWNER, STRANGER = "111111111111", "222222222222"
PLAIN = {"password": "kept-by-kms"}


@pytest.fixture(autouse=True)
def endpoint(moto, monkeypatch, only_loopback):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.endpoint)


@pytest.fixture(scope="module")
def sealed(moto):
    arn = moto.client("kms", OWNER).create_key()["KeyMetadata"]["Arn"]
    rule = {"key_groups": [{"kms": [{"arn": arn, "context": {"team": "shop"}}]}]}
    return encrypt_manifest(secret("db", PLAIN), env=moto.keys(OWNER) | {"AWS_ENDPOINT_URL": moto.endpoint}, **rule)


@pytest.fixture
def encrypted(sealed):
    return yaml.safe_load(sealed)


def static_keys(moto, account):
    return {"sops.aws-kms": json.dumps({name.lower(): value for name, value in moto.keys(account).items()})}


def give_controller_keys(monkeypatch, moto, account):
    for name, value in moto.keys(account).items():
        monkeypatch.setenv(name, value)


def create_account(api, moto, account):
    api.apply(service_account("sops", annotations={"eks.amazonaws.com/role-arn": moto.role(account)}))
    return {"serviceAccountName": "sops"}


@pytest.mark.parity
def test_controller_decrypts_with_the_tenants_keys(flux, api, moto, sealed, sops_keys):
    flux.start_controller(env={"AWS_ENDPOINT_URL": moto.endpoint})
    flux.deploy({"db.yaml": sealed}, decryption=sops_keys(static_keys(moto, OWNER)))
    assert base64.b64decode(api.get("Secret", "db")["data"]["password"]) == b"kept-by-kms"


@pytest.mark.parametrize("owner", ["static", "account", "controller"])
async def test_static_keys_go_before_the_account_and_that_before_the_controller(
    owner, in_process, api, moto, encrypted, sops_keys, monkeypatch
):
    give_controller_keys(monkeypatch, moto, OWNER if owner == "controller" else STRANGER)
    decryption = {}
    if owner != "controller":
        decryption |= create_account(api, moto, OWNER if owner == "account" else STRANGER)
    if owner == "static":
        decryption |= sops_keys(static_keys(moto, OWNER))
    assert await in_process.decrypt(encrypted, decryption) == PLAIN


async def test_default_account_locks_the_controllers_keys_away(in_process, api, moto, encrypted, monkeypatch):
    give_controller_keys(monkeypatch, moto, OWNER)
    in_process.configure(default_decryption_service_account="sops")
    with pytest.raises(BuildFailed, match=f"cannot read ServiceAccount '{api.namespace}/sops'"):
        await in_process.decrypt(encrypted)
    create_account(api, moto, OWNER)
    assert await in_process.decrypt(encrypted) == PLAIN
    create_account(api, moto, STRANGER)  # the cached keys were for the old role
    with pytest.raises(BuildFailed, match=r"tried kms arn:aws:kms:eu-west-1:111111111111:key/.*NotFoundException"):
        await in_process.decrypt(encrypted)


async def test_role_in_the_file_is_assumed(in_process, moto, encrypted, sops_keys):
    encrypted["sops"]["kms"][0]["role"] = moto.role(OWNER)
    assert await in_process.decrypt(encrypted, sops_keys(static_keys(moto, STRANGER))) == PLAIN


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"context": {"team": "other"}}, "InvalidCiphertext"), ({"arn": "arn:aws:kms:s3:1:key/k"}, "not the ARN")],
)
async def test_changed_metadata(change, problem, in_process, moto, encrypted, sops_keys):
    encrypted["sops"]["kms"][0] |= change
    with pytest.raises(BuildFailed, match=problem):
        await in_process.decrypt(encrypted, sops_keys(static_keys(moto, OWNER)))


async def test_empty_static_keys_do_not_fall_back_on_the_controllers(
    in_process, moto, encrypted, sops_keys, monkeypatch
):
    give_controller_keys(monkeypatch, moto, OWNER)
    with pytest.raises(BuildFailed, match=r"cannot use 'sops\.aws-kms'.*aws_secret_access_key"):
        await in_process.decrypt(encrypted, sops_keys({"sops.aws-kms": "region: eu-west-1"}))


async def test_missing_sdk_is_named_with_its_install_command(in_process, encrypted, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(BuildFailed, match=r"boto3 is not installed; run: pip install 'kustos\[aws\]'"):
        await in_process.decrypt(encrypted)


async def test_eks(in_process, api, moto, plane):
    cluster = moto.client("eks", OWNER).create_cluster(name="prod", roleArn=moto.role(OWNER), resourcesVpcConfig={})[
        "cluster"
    ]
    target = {"provider": "aws", "cluster": cluster["arn"], "ca.crt": plane.ca_file.read_text()}
    api.apply(config_map("remote", target | create_account(api, moto, OWNER)))
    config = await in_process.cluster_config()
    assert config.server == cluster["endpoint"].lower().rstrip("/")
    [(_, bearer)] = await config.headers()
    signed = urlsplit(base64.urlsafe_b64decode(bearer.removeprefix("Bearer k8s-aws-v1.") + "==").decode())
    query = parse_qs(signed.query)
    assert query["Action"] == ["GetCallerIdentity"]
    assert query["X-Amz-SignedHeaders"] == ["host;x-k8s-aws-id"]
    assert query["X-Amz-Credential"][0].endswith("/eu-west-1/sts/aws4_request")
    assert "X-Amz-Security-Token" in query

    create_account(api, moto, STRANGER)
    with pytest.raises(ReconcileError, match="No cluster found for name: prod"):
        await in_process.cluster_config()
