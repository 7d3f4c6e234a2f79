"""How a Kustomization's state is shown to people."""

import asyncio

import aiohttp
import pytest

from kustos.kube.kubeconfig import load_config
from kustos.ui.background import page_in_background
from tests.cluster.cli.conftest import _logging_as_it_was, kustos, kustos_as  # noqa: F401
from tests.support.waiting import TIMEOUT, eventually


@pytest.fixture
def shown(flux, kustos):  # noqa: F811
    """Waits until both `kustos why` and the data behind the status page explain it with all these texts."""

    async def detail(url, key):
        async with asyncio.timeout(TIMEOUT), aiohttp.ClientSession() as http, http.ws_connect(f"{url}live") as socket:
            await socket.send_str(key)
            while (message := await socket.receive_json())["type"] != "detail":
                pass
            return message

    def check(ks, *texts):
        def everywhere():
            page = asyncio.run(detail(url, f"{ks.namespace}/{ks.name}"))["explanation"]
            subjects = ["{kind}/{namespace}/{name}".format_map(finding) for finding in page["chain"]]
            for explanation in (kustos("why", ks.name, "-n", ks.namespace).stdout, repr([page, subjects])):
                assert all(text in explanation for text in texts), explanation
            return True

        with page_in_background(load_config(kustos.kubeconfig)) as url:
            eventually(everywhere, what=f"{texts} to be shown")

    return check
