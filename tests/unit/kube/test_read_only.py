"""A read-only transport lets reads and dry-runs through, and nothing else."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from kustos.kube.config import ClusterConfig, read_only
from kustos.kube.errors import WriteRefused
from kustos.kube.transport import Request, Transport

MAP = "/api/v1/namespaces/a/configmaps/b"
DRY = {"dryRun": "All"}
SENT = [
    Request("GET", MAP),
    Request("PATCH", MAP, DRY),
    Request("POST", "/api/v1/namespaces/a/configmaps", DRY),
    Request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"),
]
REFUSED = [
    Request("PATCH", MAP),
    Request("PATCH", MAP, {"dryRun": ""}),
    Request("PUT", MAP),
    Request("DELETE", MAP, DRY),
    Request("POST", "/api/v1/namespaces/a/events"),
    Request("POST", "/api/v1/namespaces/a/serviceaccounts/b/token"),
    Request("POST", "/apis/example.com/v1/selfsubjectaccessreviews"),
]


async def test_only_reads_and_dry_runs_reach_the_server():
    arrived = []

    async def answer(request):
        arrived.append((request.method, request.path))
        return web.Response()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        transport = Transport(read_only(ClusterConfig(str(server.make_url("")))))
        for request in REFUSED:
            with pytest.raises(WriteRefused):
                await transport.send(request)
        for request in SENT:
            await transport.send(request)
        await transport.close()
    assert arrived == [(each.method, each.path) for each in SENT]
