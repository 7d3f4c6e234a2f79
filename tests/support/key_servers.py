"""A real Vault and moto's AWS, on loopback."""

import json
import os
import shutil
import sys
import urllib.request
from contextlib import contextmanager

from kustos.localcluster.process import Child, free_port


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10):
            return True
    except OSError:
        return False


@contextmanager
def _serving(name, command, folder, probe):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    child = Child(name, command, folder / f"{name}.log", env)
    try:
        child.wait_until(lambda: _answers(probe))
        yield
    finally:
        child.stop()


class Vault:
    root_token = "root-token-of-the-test"

    def __init__(self, address):
        self.address = address

    def write(self, path, **body):
        headers = {"X-Vault-Token": self.root_token}
        request = urllib.request.Request(f"{self.address}/v1/{path}", json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.loads(response.read() or "{}")

    def new_key(self, name):
        """A transit key, and a policy of the same name that may decrypt with it. Returns its URI for sops."""
        self.write(f"transit/keys/{name}")
        self.write(f"sys/policies/acl/{name}", policy=f'path "transit/decrypt/{name}" {{ capabilities = ["update"] }}')
        return f"{self.address}/v1/transit/keys/{name}"

    def new_token(self, policy):
        return self.write("auth/token/create", policies=[policy])["auth"]["client_token"]


@contextmanager
def vault_server(folder):
    program = shutil.which("vault")
    assert program, "vault is not on PATH"
    host = f"127.0.0.1:{free_port()}"
    options = [f"-dev-listen-address={host}", f"-dev-root-token-id={Vault.root_token}", "-dev-no-store-token"]
    with _serving("vault", [program, "server", "-dev", *options], folder, f"http://{host}/v1/sys/health"):
        vault = Vault(f"http://{host}")
        vault.write("sys/mounts/transit", type="transit")
        yield vault


class Moto:
    """moto checks no signature, but it keeps accounts apart, and knows which role temporary keys belong to."""

    region = "eu-west-1"

    def __init__(self, endpoint):
        self.endpoint = endpoint

    def keys(self, account):
        issued = self._client("sts", {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}).assume_role(
            RoleArn=self.role(account), RoleSessionName="test"
        )["Credentials"]
        return {
            "AWS_ACCESS_KEY_ID": issued["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": issued["SecretAccessKey"],
            "AWS_SESSION_TOKEN": issued["SessionToken"],
        }

    def role(self, account):
        return f"arn:aws:iam::{account}:role/sops"

    def client(self, service, account):
        return self._client(service, self.keys(account))

    def _client(self, service, keys):
        import boto3

        named = {name.lower(): value for name, value in keys.items()}
        return boto3.client(service, region_name=self.region, endpoint_url=self.endpoint, **named)


@contextmanager
def moto_server(folder):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with _serving("moto", command, folder, f"http://127.0.0.1:{port}/moto-api/"):
        yield Moto(f"http://127.0.0.1:{port}")
