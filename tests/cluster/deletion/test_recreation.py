"""`force` recreates wherever the new object can be created, and never because of an ignored field."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.deletion.helpers import FLUX, KEEP
from tests.cluster.guarantees.helpers import uid
from tests.support.manifests import config_map, manifest, secret, service


def frozen(value, **metadata):
    return {"a.yaml": config_map("a", {"key": value}, **metadata) | {"immutable": True}}


@contextlib.contextmanager
def webhook(flux, allows):
    """Has the server ask `allows(object)` before it creates a ConfigMap in the test's namespace."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            verdict = {"uid": request["uid"], "allowed": allows(request["object"]), "status": {"message": "taken"}}
            body = json.dumps(review | {"response": verdict}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(flux.plane.ca_file, flux.plane.folder / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        bundle = base64.b64encode(flux.plane.ca_file.read_bytes()).decode()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
        hook = {
            "name": "unique.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "rules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": flux.namespace}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "ValidatingWebhookConfiguration"
        flux.api.create(manifest("admissionregistration.k8s.io/v1", kind, flux.namespace, {"webhooks": [hook]}))
        try:
            yield
        finally:
            server.shutdown()


def test_under_a_webhook_that_wants_unique_objects(flux, api):
    asked = []

    def is_unique(obj):
        asked.append(obj)
        return not api.names("ConfigMap")

    with webhook(flux, is_unique):
        app = flux.deploy(frozen("old"), force=True)
        app.source.commit(frozen("new"))
        app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == asked[-1]["data"] == {"key": "new"}


def test_the_one_default_priority_class(flux, api):
    def files(value):
        body = {"value": value, "globalDefault": True}
        return {"p.yaml": manifest("scheduling.k8s.io/v1", "PriorityClass", flux.namespace, body)}

    app = flux.deploy(files(100), force=True, retryInterval="1s")
    app.source.commit(files(200))
    app.wait_ready()
    assert api.get("PriorityClass", flux.namespace)["value"] == 200
    app.delete()


def test_under_a_full_quota(flux, api):
    """The test does the counting of the quota controller, which does not run here."""
    hard = {"count/configmaps": "1"}
    api.create(manifest("v1", "ResourceQuota", "quota", {"spec": {"hard": hard}}))
    empty = {"hard": hard, "used": {"count/configmaps": "0"}}
    api.set_status("ResourceQuota", "quota", empty)
    app = flux.deploy(frozen("old"), force=True, retryInterval="1s")
    assert api.get("ResourceQuota", "quota")["status"]["used"] == hard
    app.source.commit(frozen("new"))
    api.wait_gone("ConfigMap", "a")
    api.set_status("ResourceQuota", "quota", empty)
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"key": "new"}


def test_a_service_with_a_fixed_node_port(flux, api):
    def files(address):
        obj = service("s")
        obj["spec"] |= {"type": "NodePort", "clusterIP": address, "ports": [{"port": 80, "nodePort": 30042}]}
        return {"s.yaml": obj}

    app = flux.deploy(files("10.96.0.42"), force=True, retryInterval="1s")
    app.source.commit(files("10.96.0.43"))
    app.wait_ready()
    assert api.get("Service", "s")["spec"]["clusterIP"] == "10.96.0.43"
    app.delete()


@pytest.mark.parametrize("annotations", [KEEP, {f"{FLUX}/force": "disabled"}], ids=["prune", "force"])
def test_not_an_object_that_has_opted_out(flux, api, annotations):
    app = flux.deploy(frozen("old", annotations=annotations), force=True)
    app.source.commit(frozen("new", annotations=annotations))
    app.wait_reason("ReconciliationFailed", "recreated")
    assert api.get("ConfigMap", "a")["data"] == {"key": "old"}


@pytest.mark.parametrize("force", [True, False])
def test_not_because_of_an_ignored_field(flux, api, force):
    ignore = [{"paths": ["/data", "/immutable"]}]
    app = flux.deploy({"s.yaml": secret("ca", {"key": "placeholder"})}, ignore=ignore, force=force)
    issued = api.patch("Secret", "ca", {"stringData": {"key": "issued"}, "immutable": True}, manager="issuer")
    app.reconcile()
    assert app.condition()["status"] == "True"
    assert (uid(api, "ca", "Secret"), api.get("Secret", "ca")["data"]) == (issued["metadata"]["uid"], issued["data"])


def test_an_ignored_field_that_cannot_go_back_blocks_no_other_change(flux, api):
    group = f"{flux.namespace}.example.com"
    crd = schemaless_crd("Database", group)
    level = {"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]}
    spec = {"type": "object", "properties": {"level": level, "colour": {"type": "string"}}}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"spec": spec}
    api.install_crd(crd)

    def files(colour):
        return {"d.yaml": manifest(f"{group}/v1", "Database", "d", {"spec": {"level": 3, "colour": colour}})}

    app = flux.deploy(files("red"), ignore=[{"paths": ["/spec/level"]}])
    api.patch(f"Database.{group}", "d", {"spec": {"level": 4}}, manager="upgrader")
    app.source.commit(files("blue"))
    app.wait_ready()
    assert api.get(f"Database.{group}", "d")["spec"] == {"level": 4, "colour": "blue"}
