import asyncio
import os
import socket
import uuid

import msgspec
import pytest

from kustos.api.kustomization import Kustomization
from kustos.credentials import Credentials, CredentialSettings, retry
from kustos.kube.client import Cluster
from kustos.kube.kubeconfig import load_config
from kustos.render.decrypt import Decryptor
from tests.support import manifests
from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.key_servers import moto_server, vault_server
from tests.support.sops import AgeKey

FOREIGN_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "VAULT_", "SOPS_", "CLOUDSDK_")


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """No SDK finds the developer's credentials, a proxy or a metadata server, or reaches beyond this machine."""
    for name in list(os.environ):
        if name.startswith(FOREIGN_VARIABLES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    resolve, refused = socket.getaddrinfo, []

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            refused.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert not refused


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.01)


@pytest.fixture(scope="session")
def age():
    return AgeKey.generate()


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    with vault_server(tmp_path_factory.mktemp("vault")) as vault:
        yield vault


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with moto_server(tmp_path_factory.mktemp("moto")) as moto:
        yield moto


@pytest.fixture
def sops_keys(api):
    """Stores entries in a decryption Secret, and returns the `spec.decryption` that names it."""

    def store(entries, namespace=None):
        api.apply(manifests.secret("sops-keys", entries, namespace=namespace or api.namespace))
        return {"provider": "sops", "secretRef": {"name": "sops-keys"}}

    return store


class InProcess:
    """The controller's credentials on the real API server, without a controller, which is slow to start."""

    def __init__(self, client, namespace):
        self._client = client
        self._namespace = namespace
        self.configure()

    def configure(self, **settings):
        defaults = {"runtime_namespace": RUNTIME_NAMESPACE, "object_level_identity": True}
        self.credentials = Credentials(self._client, CredentialSettings(**defaults | settings))

    def kustomization(self, metadata=None, **spec):
        metadata = {"name": "app", "namespace": self._namespace, "uid": str(uuid.uuid4())} | (metadata or {})
        spec |= {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": "repo"}}
        return msgspec.convert({"metadata": metadata, "spec": spec}, Kustomization)

    async def decrypt(self, obj, decryption=None, **metadata):
        """The `stringData` of an encrypted Secret."""
        ks = self.kustomization(metadata, decryption={"provider": "sops"} | (decryption or {}))
        found, loop = await self.credentials.decryption(ks), asyncio.get_running_loop()
        decryptor = Decryptor(
            found.keys, lambda key: asyncio.run_coroutine_threadsafe(found.unwrap(key), loop).result()
        )
        return (await asyncio.to_thread(decryptor.resource, obj))["stringData"]

    async def cluster_config(self):
        return await self.credentials.cluster_config(
            self.kustomization(kubeConfig={"configMapRef": {"name": "remote"}})
        )


@pytest.fixture
async def in_process(flux):
    async with Cluster(load_config(flux.plane.controller_kubeconfig)) as cluster:
        yield InProcess(cluster.client, flux.namespace)
