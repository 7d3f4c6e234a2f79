import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig

# As on OpenShift, the resource that is listed first only takes a POST.
VERBS = {"processedtemplates": ["create"], "templates": ["create", "delete", "get", "list", "patch"]}

AGGREGATED = {
    "/api": {"kind": "APIGroupDiscoveryList"},
    "/apis": {
        "kind": "APIGroupDiscoveryList",
        "items": [
            {
                "metadata": {"name": "example.test"},
                "versions": [
                    {
                        "version": "v1",
                        "resources": [
                            {"resource": name, "responseKind": {"kind": "Template"}, "scope": "Namespaced", "verbs": v}
                            for name, v in VERBS.items()
                        ],
                    }
                ],
            }
        ],
    },
}
BY_GROUP = {
    "/api": {"kind": "APIVersions", "versions": []},
    "/apis": {"kind": "APIGroupList", "groups": [{"versions": [{"groupVersion": "example.test/v1"}]}]},
    "/apis/example.test/v1": {
        "resources": [{"name": name, "kind": "Template", "namespaced": True, "verbs": v} for name, v in VERBS.items()]
    },
}


@pytest.mark.parametrize("documents", [AGGREGATED, BY_GROUP], ids=["aggregated", "by group"])
async def test_of_two_resources_of_one_kind_the_one_that_stores_it_is_used(documents):
    async def answer(request):
        return web.json_response(documents[request.path])

    async with RawTestServer(answer) as server, Cluster(ClusterConfig(str(server.make_url("")))) as cluster:
        discovery = cluster.client.discovery
        found = [await discovery.find("example.test", "Template", version) for version in ("v1", "")]
    paths = {each.path("ns") for each in [*found, *discovery.namespaced_resources()]}
    assert paths == {"/apis/example.test/v1/namespaces/ns/templates"}
