"""A real Vault in dev mode, whose Kubernetes auth asks the real API server."""

import base64
import json
import socket

import pytest
import yaml

from kustos.api.errors import BuildFailed
from kustos.api.names import REQUESTED_AT
from tests.support.cloud_stand_ins import StandIn
from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.manifests import config_map, manifest, secret, service_account
from tests.support.sops import encrypt_manifest

PLAIN = {"password": "kept-by-vault"}


@pytest.fixture
def sealed(vault, flux):
    """Encrypted with a key of this test's own, which has the name of its namespace."""
    uri = vault.new_key(flux.namespace)
    return encrypt_manifest(secret("db", PLAIN), env={"VAULT_TOKEN": vault.root_token}, hc_vault_transit_uri=uri)


@pytest.fixture
def encrypted(sealed):
    return yaml.safe_load(sealed)


def make_admin(api, account):
    body = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": api.namespace}],
    }
    api.apply(service_account(account))
    api.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", f"{api.namespace}-{account}", body))
    return api.service_account_token(account)


@pytest.fixture
def kubernetes_auth(vault, api, plane):
    """Lets the ServiceAccount `sops` log in. Returns the name of the operator's ConfigMap."""
    name, mount = api.namespace, f"auth/{api.namespace}"
    vault.write(f"sys/{mount}", type="kubernetes")
    vault.write(
        f"{mount}/config",
        kubernetes_host=plane.server,
        kubernetes_ca_cert=plane.ca_file.read_text(),
        token_reviewer_jwt=make_admin(api, "reviewer"),
        disable_local_ca_jwt=True,
    )
    api.apply(service_account("sops"))
    bound = {"bound_service_account_names": "sops", "bound_service_account_namespaces": name}
    vault.write(f"{mount}/role/{name}_sops", audience=vault.address, policies=[name], **bound)
    instances = {"instances": [{"address": vault.address, "loginPath": f"{mount}/login"}]}
    api.apply(config_map(name, {"config.yaml": json.dumps(instances)}, namespace=RUNTIME_NAMESPACE))
    return name


def password(api):
    return base64.b64decode(api.get("Secret", "db")["data"]["password"]).decode()


@pytest.mark.parity
def test_tenants_token_until_it_is_revoked(flux, api, vault, sealed, sops_keys):
    token = vault.new_token(flux.namespace)
    ks = flux.deploy({"db.yaml": sealed}, decryption=sops_keys({"sops.vault-token": f"{token}\n"}))
    assert password(api) == "kept-by-vault"

    vault.write("auth/token/revoke", token=token)
    ks.request_reconcile()
    assert f"{vault.address}/v1/transit/keys/{flux.namespace}" in ks.wait_reason("BuildFailed", "denied")["message"]
    assert password(api) == "kept-by-vault"


@pytest.mark.parity
def test_kubernetes_auth(flux, api, sealed, kubernetes_auth):
    flux.start_controller(
        f"--sops-vault-configmap={kubernetes_auth}", "--feature-gates=ObjectLevelWorkloadIdentity=true"
    )
    flux.deploy({"db.yaml": sealed}, decryption={"provider": "sops", "serviceAccountName": "sops"})
    assert password(api) == "kept-by-vault"


def test_kubernetes_auth_as_the_controller(flux, api, sealed, kubernetes_auth, tmp_path):
    (tmp_path / "kubeconfig").write_text(flux.plane.kubeconfig_text(token=make_admin(api, "sops")))
    flux.start_controller(f"--sops-vault-configmap={kubernetes_auth}", kubeconfig=tmp_path / "kubeconfig")
    flux.deploy({"db.yaml": sealed}, decryption={"provider": "sops"})
    assert password(api) == "kept-by-vault"


async def test_revoked_login_is_replaced(in_process, vault, encrypted, kubernetes_auth):
    in_process.configure(vault_configmap=kubernetes_auth, default_decryption_service_account="sops")
    assert await in_process.decrypt(encrypted) == PLAIN
    vault.write(f"sys/leases/revoke-prefix/auth/{kubernetes_auth}", sync=True)
    assert await in_process.decrypt(encrypted) == PLAIN


async def test_namesake_in_another_namespace_gets_neither_token_nor_answer(
    in_process, flux, api, encrypted, kubernetes_auth
):
    in_process.configure(vault_configmap=kubernetes_auth, default_decryption_service_account="sops")
    assert await in_process.decrypt(encrypted, uid="same") == PLAIN
    other = flux.new_namespace("other")
    api.apply(service_account("sops", namespace=other))
    with pytest.raises(BuildFailed, match=f"Vault refused the login of role '{other}_sops'"):
        await in_process.decrypt(encrypted, uid="same", namespace=other)


async def test_answer_is_reused_until_the_credentials_change_or_a_run_is_requested(
    in_process, flux, vault, encrypted, sops_keys
):
    token = vault.new_token(flux.namespace)
    decryption = sops_keys({"sops.vault-token": token})
    assert await in_process.decrypt(encrypted, decryption, uid="same") == PLAIN
    vault.write("auth/token/revoke", token=token)
    assert await in_process.decrypt(encrypted, decryption, uid="same") == PLAIN
    with pytest.raises(BuildFailed, match="HTTP 403"):
        await in_process.decrypt(encrypted, decryption, uid="same", annotations={REQUESTED_AT: "now"})
    with pytest.raises(BuildFailed, match="HTTP 403"):
        await in_process.decrypt(encrypted, sops_keys({"sops.vault-token": "another"}), uid="same")


@pytest.mark.parametrize("variable", ["VAULT_ADDR", "SOPS_HC_VAULT_ALLOWLIST"])
async def test_controllers_token_goes_only_where_the_operator_allows(
    variable, in_process, vault, encrypted, monkeypatch
):
    monkeypatch.setenv("VAULT_TOKEN", vault.root_token)
    with pytest.raises(BuildFailed, match="name the address in the controller's VAULT_ADDR or SOPS_HC_VAULT_ALLOWLIST"):
        await in_process.decrypt(encrypted)
    monkeypatch.setenv(variable, f"{vault.address}/")
    assert await in_process.decrypt(encrypted) == PLAIN

    with StandIn() as elsewhere:
        encrypted["sops"]["hc_vault"][0]["vault_address"] = elsewhere.url
        with pytest.raises(BuildFailed, match=r"not sent to|does not allow"):
            await in_process.decrypt(encrypted)
    assert not elsewhere.requests


async def test_no_login_at_an_address_that_is_not_listed(in_process, encrypted, kubernetes_auth):
    in_process.configure(vault_configmap=kubernetes_auth)
    with StandIn() as elsewhere:
        encrypted["sops"]["hc_vault"][0]["vault_address"] = elsewhere.url
        with pytest.raises(BuildFailed, match=f"cannot log in to '{elsewhere.url}'"):
            await in_process.decrypt(encrypted, {"serviceAccountName": "sops"})
    assert not elsewhere.requests


async def test_file_cannot_choose_another_endpoint(in_process, encrypted, monkeypatch):
    with StandIn() as allowed:
        monkeypatch.setenv("VAULT_TOKEN", "the-controllers")
        monkeypatch.setenv("VAULT_ADDR", allowed.url)
        entry = encrypted["sops"]["hc_vault"][0]
        entry |= {"vault_address": allowed.url, "key_name": "../../sys/seal"}
        with pytest.raises(BuildFailed, match="not a valid Vault address and path"):
            await in_process.decrypt(encrypted)
        entry |= {"engine_path": "sys/seal?", "key_name": "key"}
        with pytest.raises(BuildFailed, match="HTTP 404"):
            await in_process.decrypt(encrypted)
    assert [request.path for request in allowed.requests] == ["/v1/sys/seal?/decrypt/key"]


async def test_standby_behind_a_private_authority(in_process, flux, vault, encrypted, sops_keys, monkeypatch, tmp_path):
    class Standby(StandIn):
        routes = (("POST /v1(/.*)", "redirect"), ("POST /active(/.*)", "forward"))

        def redirect(self, _, path):
            return 307, {}, ("Location", f"{self.url}/active{path}")

        def forward(self, request, path):
            return 200, vault.write(path[1:], **request.fields)

    decryption = sops_keys({"sops.vault-token": "the-tenants"})
    with Standby(tmp_path) as standby:
        encrypted["sops"]["hc_vault"][0]["vault_address"] = standby.url
        with pytest.raises(BuildFailed, match="certificate verify failed"):
            await in_process.decrypt(encrypted, decryption)
        monkeypatch.setenv("VAULT_CACERT", str(standby.ca_file))
        monkeypatch.setenv("VAULT_NAMESPACE", "team")
        assert await in_process.decrypt(encrypted, decryption) == PLAIN
    assert standby.requests[-1].headers.items() >= {"x-vault-token": "the-tenants", "x-vault-namespace": "team"}.items()


def test_unreachable_service_names_the_file_and_prunes_nothing(flux, api, encrypted, sops_keys):
    ks = flux.deploy({"kept.yaml": config_map("kept")}, decryption=sops_keys({"sops.vault-token": "the-tenants"}))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = encrypted["sops"]["hc_vault"][0]["vault_address"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        ks.source.update({"kept.yaml": None, "secrets/db.yaml": encrypted})
        message = ks.wait_reason("BuildFailed", f"{address} is unreachable")["message"]
    assert "secrets/db.yaml" in message
    assert api.find("ConfigMap", "kept")
