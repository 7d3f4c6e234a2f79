"""Every client that kustos has, against each kind of authority and proxy, on real sockets."""

import asyncio
import base64
import hashlib
import io
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import uvloop
from google.oauth2.credentials import Credentials
from yarl import URL

from kustos.api.errors import ArtifactError
from kustos.artifacts.download import Downloader
from kustos.credentials import aws, azure, gcp, vault
from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError
from kustos.credentials.sdk import call_sdk
from kustos.events.event import Event
from kustos.events.sinks import NotificationSink, Undelivered
from kustos.kube import kubeconfig
from kustos.kube.client import Cluster
from kustos.kube.errors import KubeError
from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.http import download
from kustos.network import tls
from kustos.sops import WrappedKey
from tests.support.authorities import FAR_HOST, Authority
from tests.support.proxies import LoopbackServer, Proxy

PLAIN = base64.b64encode(b"key").decode()
# One answer that suits every client.
ANSWER = json.dumps({"Plaintext": PLAIN, "plaintext": PLAIN, "value": PLAIN, "access_token": "t"}).encode()
FAILURES = (ArtifactError, CredentialError, KubeError, RemoteError, Undelivered)
OLD, NEW, OTHER = Authority(key_identifier=False), Authority(), Authority("other")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.headers)
        reads_key = self.command == "GET" and self.path.startswith("/keys/")  # Azure's SDK tries that first.
        self.send_response(307 if self.server.moved_to else 403 if reads_key else 200)
        headers = {"Content-Length": len(ANSWER), "Content-Type": "application/json", "Location": self.server.moved_to}
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(ANSWER)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(LoopbackServer):
    def __init__(self, authority=None, moved_to=""):
        super().__init__(authority and authority.server_context())
        self.requests, self.moved_to = [], moved_to
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self.far_url = self.url.replace("127.0.0.1", FAR_HOST)

    def serve(self, peer):
        Handler(peer, ("127.0.0.1", 0), self)


async def artifact(url):
    downloader = Downloader(retries=0, max_bytes=1000)
    try:
        await downloader.fetch(url, hashlib.sha256(ANSWER).hexdigest(), io.BytesIO(), print)
    finally:
        await downloader.close()


async def remote_file(url):
    assert download(url, 30, threading.Event()) == ANSWER


async def event(url):
    sink = NotificationSink(url, "")
    try:
        await sink.send(Event({}, False, "Reason", "message", {}, 0), again=False)
    finally:
        await sink.close()


async def api_server(url):
    document = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }
    config = kubeconfig.tenant_config(json.dumps(document).encode(), allow_exec=False, allow_insecure_tls=False)
    async with Cluster(config) as cluster:
        assert await cluster.client.request("GET", "/", attempts=1) == ANSWER


async def vault_server(url):
    assert (await vault._post(URL(url), {}))["plaintext"] == PLAIN


async def sdk(call):
    return await call_sdk("all", "tenant", "call", call)


async def aws_kms(url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", url)
        patch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
        client = aws._client("kms", "eu-west-1", aws.AwsKeys("id", "secret", None))
        assert (await sdk(lambda: client.decrypt(CiphertextBlob=b"x")))["Plaintext"] == b"key"


async def gcp_kms(url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOPS_GCP_KMS_ENDPOINT", url)
        assert await sdk(lambda: gcp._decrypt("projects/p/locations/l/keyRings/r/cryptoKeys/k", b"x", "t")) == b"key"


async def gcp_login(url):
    credentials = Credentials(None, refresh_token="r", token_uri=url, client_id="i", client_secret="s")
    await sdk(lambda: credentials.refresh(gcp._transport()))
    assert credentials.token == "t"


async def azure_key_vault(url):
    key = WrappedKey("azure_kv", url, "", name="key")
    assert await sdk(lambda: azure._decrypt(key, b"x", Expiring("t", 4e9))) == b"key"


PLAIN_TOO = [artifact, remote_file, event, api_server, vault_server]
every_client = pytest.mark.parametrize("client", [*PLAIN_TOO, aws_kms, gcp_kms, gcp_login, azure_key_vault])
both_stacks = pytest.mark.parametrize("client", [artifact, remote_file])


@pytest.fixture
def mounted(tmp_path):
    """A file in the stand-in for /etc/ssl/certs, linked as the kubelet links a mounted one."""
    (tmp_path / "certs/..data").mkdir()
    (tmp_path / "certs/ours.crt").symlink_to("..data/ours.crt")
    file = tmp_path / "certs/..data/ours.crt"
    file.write_bytes(NEW.pem)
    return file


@every_client
async def test_a_mounted_authority_is_trusted_and_followed_and_no_other_is(client, mounted):
    with Server(NEW) as known, Server(OTHER) as unknown:
        await client(known.url)
        with pytest.raises(FAILURES, match="certificate verify failed"):
            await client(unknown.url)
        assert not unknown.requests
        mounted.write_bytes(OTHER.pem)
        await client(unknown.url)


@every_client
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
async def test_the_environment_names_authorities(client, variable, tmp_path, monkeypatch):
    file = tmp_path / "own" / "any name"
    file.parent.mkdir()
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    file.write_bytes(b"\xef\xbb\xbf# caf\xc3\xa9\n" + damaged + NEW.pem.replace(b"\n", b"\r\n"))
    monkeypatch.setenv(variable, str(file) if variable == "SSL_CERT_FILE" else f"{tmp_path}/none:{file.parent}")
    with Server(NEW) as server:
        await client(server.url)


@every_client
@pytest.mark.parametrize("bundle", [(OLD, NEW), (NEW, OLD)], ids=["old first", "new first"])
async def test_two_authorities_of_one_name_are_both_trusted_and_a_third_is_not(client, bundle, mounted):
    mounted.write_bytes(b"".join(each.pem for each in bundle))
    for authority in (OLD, NEW):
        with Server(authority) as server:
            await client(server.url)
    with Server(Authority()) as server, pytest.raises(FAILURES, match="certificate verify failed"):
        await client(server.url)


@both_stacks
async def test_the_authority_that_fitted_is_tried_first(client, mounted):
    mounted.write_bytes(OLD.pem + NEW.pem)
    for authority in (OLD, NEW):
        with Server(authority) as server:
            await client(server.url)
            before = server.connections
            await client(server.url)
            assert server.connections == before + 1


@both_stacks
async def test_a_removed_authority_is_no_longer_trusted(client, mounted, monkeypatch):
    monkeypatch.setattr(tls, "RELOAD_PERIOD", 0)
    with Server(NEW) as server:
        await client(server.url)
        mounted.write_bytes(OTHER.pem)
        with pytest.raises(FAILURES, match="certificate verify failed"):
            await client(server.url)


@both_stacks
async def test_a_certificate_for_another_host_is_refused(client, mounted):
    mounted.write_bytes(OLD.pem + NEW.pem)
    with Server(NEW) as server, pytest.raises(FAILURES, match=r"(?i)mismatch"):
        await client(server.url.replace("127.0.0.1", "localhost"))


async def test_a_pods_ca_file_may_change(tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(tls, "RELOAD_PERIOD", 3600)
    (tmp_path / "token").write_text("token")
    (tmp_path / "ca.crt").write_bytes(OLD.pem)
    with Server(OLD) as server:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
        async with Cluster(kubeconfig.load_config()) as cluster:
            assert await cluster.client.request("GET", "/", attempts=1) == ANSWER
            server.tls = NEW.server_context()
            (tmp_path / "ca.crt").write_bytes(b"")
            with pytest.raises(KubeError, match="certificate verify failed"):
                await cluster.client.request("GET", "/", attempts=1)
            (tmp_path / "ca.crt").write_bytes(NEW.pem)
            assert await cluster.client.request("POST", "/", body={}, attempts=1) == ANSWER
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("client", "variable"),
    [
        (vault_server, "VAULT_CACERT"),
        (vault_server, "VAULT_CAPATH"),
        (vault_server, "VAULT_CACERT_BYTES"),
        (aws_kms, "AWS_CA_BUNDLE"),
    ],
)
async def test_a_services_variable_replaces_the_systems_trust(client, variable, tmp_path, mounted, monkeypatch):
    file = tmp_path / "own" / "ca"
    file.parent.mkdir()
    file.write_bytes(OTHER.pem)
    values = {"VAULT_CAPATH": file.parent, "VAULT_CACERT_BYTES": file.read_text()}
    monkeypatch.setenv(variable, str(values.get(variable, file)))
    with Server(OTHER) as own, Server(NEW) as public:
        await client(own.url)
        with pytest.raises(FAILURES, match="certificate verify failed"):
            await client(public.url)


async def test_vault_gets_a_client_certificate(tmp_path, mounted, monkeypatch):
    with Server(NEW) as server:
        server.tls.verify_mode = ssl.CERT_REQUIRED
        server.tls.load_verify_locations(cadata=OTHER.pem.decode())
        with pytest.raises(CredentialError):
            await vault_server(server.url)
        for name, content in zip(("VAULT_CLIENT_CERT", "VAULT_CLIENT_KEY"), OTHER.key_pair(), strict=True):
            Path(tmp_path, name).write_bytes(content)
            monkeypatch.setenv(name, str(tmp_path / name))
        await vault_server(server.url)


@every_client
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_https_goes_through_the_proxy(client, scheme, mounted, monkeypatch):
    mounted.write_bytes(OLD.pem + NEW.pem + OTHER.pem)
    with Server(NEW) as server, Proxy(scheme, OTHER.server_context()) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        await client(server.far_url)
    assert set(proxy.hosts) == {FAR_HOST}
    assert "Proxy-Authorization" not in server.requests[0]


@pytest.mark.parametrize("client", PLAIN_TOO)
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_plain_http_goes_through_the_proxy(client, scheme, mounted, monkeypatch):
    with Server() as server, Proxy(scheme, NEW.server_context()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        await client(server.far_url)
    assert proxy.hosts == [FAR_HOST]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxies_work_on_the_controllers_event_loop(scheme, mounted, monkeypatch):
    mounted.write_bytes(OLD.pem + NEW.pem + OTHER.pem)
    with Server(NEW) as server, Proxy(scheme, OTHER.server_context()) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(api_server(server.far_url))
    assert len(server.requests) == 1


@every_client
@pytest.mark.parametrize("no_proxy", ["127.0.0.0/8", "a,*"])
async def test_no_proxy_is_obeyed(client, no_proxy, mounted, monkeypatch):
    # Test servers are on loopback, which would otherwise be exempt by itself.
    monkeypatch.setattr("kustos.network.proxy.is_loopback", lambda _host: False)
    with Server(NEW) as server, Proxy("http") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        await client(server.url)
        assert not proxy.hosts
        monkeypatch.setenv("NO_PROXY", "10.0.0.0/8")
        await client(server.url)
        assert proxy.hosts


def test_googles_metadata_service_is_asked_directly(monkeypatch):
    monkeypatch.setattr("kustos.network.proxy.is_loopback", lambda _host: False)
    with Server() as server, Proxy("http") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{server.port}")
        assert gcp._transport()(f"{server.url}/token").data == ANSWER
    assert not proxy.connections


async def test_the_controllers_aws_role_is_assumed_with_the_same_trust(mounted, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("token")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/sops")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with Server(NEW) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        with pytest.raises(CredentialError, match="invalid XML"):  # The answer came, and is not that of STS.
            await sdk(lambda: aws._controller_keys("eu-west-1"))
    assert server.requests


@pytest.mark.parametrize("client", [artifact, remote_file, event])
async def test_each_redirect_takes_its_own_proxy(client, mounted, monkeypatch):
    with Server(NEW) as target, Server(moved_to=target.far_url) as server, Proxy("http") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        await client(server.url)
        assert proxy.hosts == [FAR_HOST]
        server.moved_to = "/again"
        with pytest.raises(FAILURES, match="redirects"):
            await client(server.url)


@every_client
@pytest.mark.parametrize("fault", ["untrusted", "http password", "socks5 password", "ftp"])
async def test_a_failing_proxy_is_an_error_that_hides_its_password(client, fault, mounted, monkeypatch):
    scheme = {"untrusted": "https", "socks5 password": "socks5"}.get(fault, "http")
    with Server(NEW) as server, Proxy(scheme, OTHER.server_context()) as proxy:
        url = proxy.url.replace("http:", "ftp:") if fault == "ftp" else proxy.url
        monkeypatch.setenv("HTTPS_PROXY", url.replace("%40", "") if "password" in fault else url)
        with pytest.raises(FAILURES) as caught:
            await client(server.far_url)
    assert not server.requests
    assert "hunter2" not in str(caught.value)
