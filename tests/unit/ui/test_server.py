"""Whom the page's server answers, with no cluster behind it."""

from urllib.parse import urlsplit

import aiohttp
import pytest

from kustos.diagnose.access import Access
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig
from kustos.localcluster.process import free_port
from kustos.ui.server import serve_page


@pytest.fixture
async def http(monkeypatch):
    monkeypatch.setattr("kustos.kube.transport.LONGEST_PAUSE", 0)
    async with (
        Cluster(ClusterConfig(f"http://127.0.0.1:{free_port()}")) as cluster,
        serve_page(Access(cluster)) as address,
        aiohttp.ClientSession(address) as session,
    ):
        assert urlsplit(address).hostname == "127.0.0.1"
        yield session


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8000", 200), ("[::1]:1", 200), ("example.com", 403), ("localhost.example.com", 403), ("", 403)],
)
async def test_only_loopback_names_are_answered(http, host, status):
    async with http.get("/", headers={"Host": host}) as response:
        assert response.status == status
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


@pytest.mark.parametrize("origin", ["https://example.com", "null", "http://127.0.0.1:1"])
async def test_no_other_site_may_listen(http, origin):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await http.ws_connect("/live", origin=origin)
    assert refusal.value.status == 403


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/", 405),
        ("POST", "/actions/suspend", 404),
        ("GET", "/server.py", 404),
        ("GET", "/..%2fserver.py", 404),
    ],
)
async def test_it_serves_its_assets_alone(http, method, path, status):
    async with http.request(method, path) as response:
        assert response.status == status


async def test_a_cluster_that_is_down_is_reported_and_not_shown_as_empty(http):
    async with http.ws_connect("/live") as socket:
        while not (status := (await socket.receive_json(timeout=60))["status"])["error"]:
            pass
        assert not status["synced"]
        await socket.send_str("ns/app")
        while (message := await socket.receive_json(timeout=60))["type"] != "detail":
            pass
        assert "/namespaces/ns/kustomizations/app" in message["error"]


async def test_an_action_needs_the_token_and_the_pages_own_origin(monkeypatch):
    monkeypatch.setattr("kustos.kube.transport.LONGEST_PAUSE", 0)
    async with (
        Cluster(ClusterConfig(f"http://127.0.0.1:{free_port()}")) as cluster,
        serve_page(Access(cluster), allow_actions=True) as address,
        aiohttp.ClientSession(address.partition("?")[0]) as http,
    ):
        token = address.partition("?token=")[2]
        right, order = {"Authorization": f"Bearer {token}"}, {"namespace": "ns", "name": "app", "uid": "1"}
        for headers, body, status, words in (
            ({}, order, 403, "token is wrong"),
            ({"Authorization": "Bearer é"}, order, 403, "token is wrong"),
            (right | {"Origin": "https://example.com"}, order, 403, "no other site"),
            (right, {"name": "app"}, 400, "namespace"),
            (right, order, 409, "/namespaces/ns/kustomizations/app"),
        ):
            async with http.post("/actions/suspend", headers=headers, json=body) as response:
                assert response.status == status
                assert words in await response.text()
        async with http.ws_connect("/live") as socket:
            assert token not in await socket.receive_str(timeout=60)
