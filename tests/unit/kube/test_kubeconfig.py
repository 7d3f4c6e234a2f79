"""Each configuration is used for a real request, to a server on loopback that says what it received."""

import asyncio
import base64
import json
import os
import ssl
import sys
import tempfile

import pytest
import yaml
from aiohttp import web
from yarl import URL

from kustos.kube import kubeconfig, kubeconfig_auth
from kustos.kube.client import Cluster
from kustos.kube.errors import ApiError, Unreachable
from kustos.kube.kubeconfig import KubeconfigError, load_config, tenant_config
from kustos.localcluster.certificates import write_loopback_certificate
from tests.support.proxies import Proxy


def b64(path):
    return base64.b64encode(path.read_bytes()).decode()


def document(cluster, user=None, name="main", **context):
    return {
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content))
    return path


def tenant(content, **allowed):
    return tenant_config(
        yaml.safe_dump(content).encode(), **{"allow_exec": False, "allow_insecure_tls": False} | allowed
    )


async def seen(config, path="/"):
    async with Cluster(config) as cluster:
        return json.loads(await cluster.client.request("GET", path, attempts=1))


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
async def server(tmp_path):
    """The `cluster` stanza for it."""
    for name in ("server", "client"):
        write_loopback_certificate(tmp_path / f"{name}.crt", tmp_path / f"{name}.key")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    tls.load_verify_locations(tmp_path / "client.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL

    async def echo(request):
        headers = {name: request.headers.getall(name) for name in request.headers}
        certified = bool(request.transport.get_extra_info("peercert"))
        return web.json_response(headers | {"certified": certified}, status=401 if request.path == "/401" else 200)

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    port = runner.addresses[0][1]
    yield {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": b64(tmp_path / "server.crt")}
    await runner.cleanup()


def plugin(tmp_path, status, **fields):
    """An exec stanza whose program counts its runs in the file `runs`, and keeps its input in `info`."""
    script = tmp_path / "plugin.py"
    script.write_text(
        "import json, os, pathlib\n"
        "folder = pathlib.Path(os.environ['FOLDER'])\n"
        "with (folder / 'runs').open('a') as runs: runs.write('x')\n"
        "(folder / 'info').write_text(os.environ['KUBERNETES_EXEC_INFO'])\n"
        f"print(json.dumps({{'kind': 'ExecCredential', 'status': {status!r}}}))\n"
    )
    env = [{"name": "FOLDER", "value": str(tmp_path)}]
    return {"exec": {"command": sys.executable, "args": ["-S", str(script)], "env": env, **fields}}


async def test_token_and_impersonation(server, tmp_path):
    user = {"token": "t0ken", "as": "ann", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]}}
    config = load_config(write(tmp_path / "config", document(server, user, namespace="team")))
    headers = await seen(config)
    assert config.namespace == "team"
    assert headers["Authorization"] == ["Bearer t0ken"]
    assert (headers["Impersonate-User"], headers["Impersonate-Group"]) == (["ann"], ["a", "b"])
    assert headers["Impersonate-Extra-x.io%2Fy"] == ["z"]
    assert "t0ken" not in repr(config)


async def test_paths_are_relative_to_their_file(server, tmp_path):
    cluster = {"server": server["server"], "certificate-authority": "../server.crt"}
    user = {"client-certificate": "../client.crt", "client-key": "../client.key"}
    write(tmp_path / ".kube" / "config", document(cluster, user))
    assert (await seen(load_config()))["certified"]


@pytest.mark.parametrize("has_memfd", [True, False])
async def test_an_inline_key_needs_no_temporary_file(server, tmp_path, monkeypatch, has_memfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no-such-folder"))
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    user = {"client-certificate-data": b64(tmp_path / "client.crt"), "client-key-data": b64(tmp_path / "client.key")}
    assert (await seen(tenant(document(server, user))))["certified"]


async def test_the_first_file_to_define_a_name_wins(server, tmp_path, monkeypatch):
    first = write(tmp_path / "first", {"users": [{"name": "main", "user": {"token": "first"}}], "clusters": None})
    second = write(tmp_path / "second", document(server, {"token": "second"}))
    third = write(tmp_path / "third", document(server, {"username": "u", "password": "p"}, name="other"))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{first}::{second}:{third}")
    assert (await seen(load_config()))["Authorization"] == ["Bearer first"]
    assert (await seen(load_config(context="other")))["Authorization"] == ["Basic dTpw"]
    assert (await seen(load_config(second)))["Authorization"] == ["Bearer second"]
    with pytest.raises(KubeconfigError, match=r"no context 'typo' \(it has: main, other\)"):
        load_config(context="typo")


async def test_in_a_pod_the_token_rotates(server, tmp_path, monkeypatch):
    account = tmp_path / "serviceaccount"
    account.mkdir()
    (account / "ca.crt").write_bytes((tmp_path / "server.crt").read_bytes())
    (account / "token").write_text("one\n")
    (account / "namespace").write_text("flux-system")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(server["server"]).port))
    config = load_config()
    assert config.namespace == "flux-system"

    (account / "token").write_text("two")
    assert (await seen(config))["Authorization"] == ["Bearer one"]
    monkeypatch.setattr(kubeconfig_auth, "TOKEN_FILE_PERIOD", 0)
    with pytest.raises(ApiError):
        await seen(config, "/401")
    assert (await seen(config))["Authorization"] == ["Bearer two"]
    (account / "token").write_text("three")
    assert (await seen(config))["Authorization"] == ["Bearer three"]
    (account / "token").unlink()
    assert (await seen(config))["Authorization"] == ["Bearer three"]


async def test_tls_server_name_is_what_is_verified(server):
    assert await seen(tenant(document(server | {"tls-server-name": "localhost"})))
    with pytest.raises(Unreachable, match="mismatch"):
        await seen(tenant(document(server | {"tls-server-name": "other.invalid"})))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_proxy_url_carries_the_connection(server, scheme):
    with Proxy(scheme) as proxy:
        cluster = server | {"proxy-url": proxy.url, "tls-server-name": "localhost"}
        assert (await seen(tenant(document(cluster, {"token": "t0ken"}))))["Authorization"] == ["Bearer t0ken"]
        with pytest.raises(Unreachable, match="mismatch"):
            await seen(tenant(document(cluster | {"tls-server-name": "other.invalid"})))
    assert proxy.hosts == ["127.0.0.1"] * 2


async def test_no_credential_crosses_a_network_in_the_clear():
    assert not await tenant(document({"server": "http://cluster.test"}, {"token": "t"})).headers()
    assert await tenant(document({"server": "http://127.0.0.1:8001"}, {"token": "t"})).headers()


async def test_a_plugin_runs_once_and_again_when_refused(server, tmp_path):
    user = plugin(tmp_path, {"token": "minted"}, provideClusterInfo=True, apiVersion="client.authentication.k8s.io/v1")
    config = load_config(write(tmp_path / "config", document(server, user)))
    replies = await asyncio.gather(*(seen(config) for _ in range(3)))
    assert [reply["Authorization"] for reply in replies] == [["Bearer minted"]] * 3
    assert (tmp_path / "runs").read_text() == "x"
    info = json.loads((tmp_path / "info").read_text())
    assert (info["apiVersion"], info["spec"]["cluster"]) == ("client.authentication.k8s.io/v1", server)
    with pytest.raises(ApiError):
        await seen(config, "/401")
    await seen(config)
    assert (tmp_path / "runs").read_text() == "xx"


async def test_a_plugin_may_give_a_certificate_that_expires(server, tmp_path):
    status = {
        "clientCertificateData": (tmp_path / "client.crt").read_text(),
        "clientKeyData": (tmp_path / "client.key").read_text(),
        "expirationTimestamp": "2001-01-01T00:00:00Z",
    }
    config = tenant(document(server, plugin(tmp_path, status)), allow_exec=True)
    assert [(await seen(config))["certified"] for _ in range(2)] == [True, True]
    assert (tmp_path / "runs").read_text() == "xx"


@pytest.mark.parametrize(
    ("stanza", "problem"),
    [
        ({"command": "no-such-plugin", "installHint": "Install it."}, "cannot be started: .* Install it."),
        ({"command": "sh", "args": ["-c", "echo hunter2 >&2; exit 3"]}, "failed with exit code 3$"),
        ({"command": "echo", "args": ["hunter2"]}, "did not print an ExecCredential$"),
        ({"command": "echo", "args": ['{"status": {}}']}, "neither a token nor"),
        ({"command": "true", "interactiveMode": "Always"}, "needs a terminal"),
    ],
)
@pytest.mark.programs
async def test_a_failing_plugin_says_why(server, stanza, problem):
    with pytest.raises(KubeconfigError, match=problem):
        await seen(tenant(document(server, {"exec": stanza}), allow_exec=True))


@pytest.mark.programs
async def test_a_plugin_has_a_deadline(server, monkeypatch):
    monkeypatch.setattr(kubeconfig_auth, "PLUGIN_TIMEOUT", 0.05)
    with pytest.raises(KubeconfigError, match="did not answer in time"):
        await seen(tenant(document(server, {"exec": {"command": "sleep", "args": ["60"]}}), allow_exec=True))


async def test_a_tenant_keeps_only_the_allowed_fields(server, tmp_path):
    (tmp_path / "ours").write_text("the controller's token")
    user = {"token": "theirs", "tokenFile": str(tmp_path / "ours"), "as": "admin", **plugin(tmp_path, {"token": "x"})}
    user |= {"client-certificate": str(tmp_path / "client.crt"), "client-key": str(tmp_path / "client.key")}
    headers = await seen(tenant(document(server, user)))
    assert (headers["Authorization"], headers["certified"]) == (["Bearer theirs"], False)
    assert "Impersonate-User" not in headers
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("user", "hint"),
    [
        ({"exec": {"command": "false"}}, "--insecure-kubeconfig-exec"),
        ({"client-key": "key"}, "names a file"),
        ({"auth-provider": {"name": "gcp"}}, "auth-provider is not allowed"),
    ],
)
async def test_a_tenant_whose_credential_is_ignored_goes_without_and_is_told_if_that_fails(server, user, hint):
    config = tenant(document(server, user))
    assert "Authorization" not in await seen(config)
    with pytest.raises(ApiError, match=hint):
        await seen(config, "/401")


async def test_a_tenant_that_names_a_ca_file_gets_the_systems_authorities(server, tmp_path, monkeypatch):
    content = document({"server": server["server"], "certificate-authority": str(tmp_path / "server.crt")})
    with pytest.raises(Unreachable, match=r"verify failed.*use certificate-authority-data"):
        await seen(tenant(content))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
    assert await seen(tenant(content))


async def test_a_tenant_skips_verification_only_by_flag(server):
    content = document({"server": server["server"], "insecure-skip-tls-verify": True})
    assert await seen(tenant(content, allow_insecure_tls=True))
    with pytest.raises(Unreachable, match="certificate verify failed"):
        await seen(tenant(content))


@pytest.mark.parametrize(
    ("cluster", "user", "problem"),
    [
        ({}, {"tokenFile": "token"}, "tokenFile names a file"),
        ({"certificate-authority-data": "hunter2!"}, {}, "certificate-authority-data is not base64"),
        ({"certificate-authority-data": "aHVudGVyMg=="}, {}, "not a PEM certificate"),
        ({}, {"client-key-data": "aHVudGVyMg=="}, "must be given together"),
        ({}, {"client-key-data": "aHVudGVyMg==", "client-certificate-data": "aHVudGVyMg=="}, "PEM pair"),
        ({}, {"token": "hunter2\nX-Other: 1"}, "line break"),
        ({}, {"token": ["hunter2"]}, r"users\[0\].user.token"),
        ({"server": ""}, {}, "has no server"),
        ({"server": "https://hunter2:x:y"}, {}, "server is not an http or https URL"),
        ({"proxy-url": "ftp://u:hunter2@127.0.0.1:1"}, {}, "proxy-url is not an http, https or socks5 URL"),
    ],
)
def test_a_bad_tenant_kubeconfig_is_explained_and_not_quoted(cluster, user, problem):
    with pytest.raises(KubeconfigError, match=problem) as caught:
        tenant(document({"server": "https://127.0.0.1:1"} | cluster, user))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "problem"),
    [(b"", "current-context is not set"), (b"a: b\ntoken: hunter2: x", "line 2"), (b"hunter2", "not a kubeconfig")],
)
def test_a_bad_file_is_named(tmp_path, text, problem):
    (tmp_path / "config").write_bytes(text)
    with pytest.raises(KubeconfigError, match=f"{tmp_path}/config: .*{problem}") as caught:
        load_config(tmp_path / "config")
    assert "hunter2" not in str(caught.value)


def test_no_configuration_at_all(tmp_path, monkeypatch):
    with pytest.raises(KubeconfigError, match="no cluster to talk to"):
        load_config()
    with pytest.raises(KubeconfigError, match=r"cannot read .*missing"):
        load_config(tmp_path / "missing")
    write(tmp_path / ".kube" / "config", document({"server": "https://127.0.0.1:1"}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(KubeconfigError, match="no file named in KUBECONFIG"):
        load_config()
