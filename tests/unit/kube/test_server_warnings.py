import base64

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kustos.api.masking import Masker, masking_with
from kustos.kube import server_warnings
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig


@pytest.fixture
def logged(caplog):
    """Sends a request twice to a server that answers with these Warning headers, and returns what was logged."""
    server_warnings._logged.clear()
    # `kustos check` silences this logger, and other tests run that command in this process.
    caplog.set_level("WARNING", logger="KubeAPIWarningLogger")

    async def send(warnings, body=None):
        async def answer(_request):
            return web.Response(body=b"answer", headers=[("Warning", each) for each in warnings])

        async with RawTestServer(answer) as server, Cluster(ClusterConfig(str(server.make_url("")))) as cluster:
            for _ in range(2):
                assert await cluster.client.request("PATCH", "/", body=body, attempts=1) == b"answer"
        return [record.getMessage() for record in caplog.records if record.name == "KubeAPIWarningLogger"]

    return send


async def test_each_warning_is_logged_once(logged):
    warnings = [r'299 - "unknown field \"a, b\""', '299 - "one", 299 - "100%"', '110 cache "stale"', "nonsense"]
    assert await logged(warnings) == ['unknown field "a, b"', "one", "100%"]


async def test_long_and_many_warnings_do_not_spoil_the_answer(logged):
    warnings = [f'299 - "{"é" * 10_000}"', *(f'299 - "{number}"' for number in range(500))]
    assert await logged(warnings) == ["é" * 4096, *map(str, range(500))]


async def test_the_values_that_were_sent_are_masked(logged):
    data = {"password": base64.b64encode(b"hunter2!").decode()}
    body = {"kind": "Secret", "metadata": {"name": "database", "annotations": {"a": "substituted"}}, "data": data}
    warning = '299 - "Secret database: password hunter2! is weak, and substituted is odd"'
    assert await logged([warning], body) == ["Secret database: password *** is weak, and *** is odd"]


async def test_the_secrets_of_the_reconciliation_are_masked(logged):
    with masking_with(lambda: Masker(["hunter22"])):
        assert await logged(['299 - "the password was hunter22"']) == ["the password was ***"]
