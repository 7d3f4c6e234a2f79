"""A webhook that fits each Kustomization to a cluster with no node, before the controller can see it."""

import base64
import json
import ssl
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from kustos.api import names
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diff.repository.catalog import BOOTSTRAP, decoded
from kustos.localcluster.admin import Object
from kustos.localcluster.certificates import write_loopback_certificate
from kustos.localcluster.server import LoopbackServer

NOT_RUN = "demo.kustos/not-run"
_ABOUT_HEALTH = ("wait", "healthChecks")
_ANNOTATIONS_ABOUT_HEALTH = ("kustos/wait-for",)


def fitted(obj: Object, root: Key, is_entry: Callable[[Kustomization], bool]) -> Object:
    """Returns a Kustomization that waits for no health, and that is suspended if it must not run here."""
    ks = decoded(obj, Kustomization)
    spec = {name: value for name, value in (obj.get("spec") or {}).items() if name not in _ABOUT_HEALTH}
    annotations = {
        name: value
        for name, value in (ks.metadata.annotations or {}).items()
        if name not in (NOT_RUN, *_ANNOTATIONS_ABOUT_HEALTH)
    }
    reason = ""
    if ks.spec.kube_config:
        reason = "it is for another cluster"
    elif ks.spec.decryption and not ks.spec.decryption.secret_ref:
        reason = "it would decrypt with your own cloud credentials"
    elif ks.key != root and is_entry(ks):
        reason = f"{root} applies its folder"
    if reason:
        spec["suspend"], annotations[NOT_RUN] = True, reason
        annotations.pop("kustos/plan", None)  # A plan is made while suspended.
    elif ks.metadata.annotation(NOT_RUN):
        spec.pop("suspend", None)
    for index, key in enumerate(ks.dependency_keys):
        if key == BOOTSTRAP:
            spec["dependsOn"] = [*spec["dependsOn"][:index], root._asdict(), *spec["dependsOn"][index + 1 :]]
    return obj | {"spec": spec, "metadata": obj["metadata"] | {"annotations": annotations}}


class KustomizationWebhook(LoopbackServer):
    def __init__(self, folder: Path, fit: Callable[[Object], Object]) -> None:
        super().__init__()
        self._fit = fit
        self._certificate, key = folder / "webhook.crt", folder / "webhook.key"
        write_loopback_certificate(self._certificate, key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def configuration(self) -> Object:
        authority = base64.b64encode(self._certificate.read_bytes()).decode()
        rule = {"apiGroups": [names.GROUP], "apiVersions": ["*"], "resources": ["kustomizations"]}
        webhook = {
            "name": "fit.demo.kustos",
            "clientConfig": {"url": f"https://{self.address}/", "caBundle": authority},
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
        }
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "kustos-demo"},
            "webhooks": [webhook],
        }

    def respond(self, request: BaseHTTPRequestHandler) -> None:
        review = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))))
        asked = review.pop("request")
        try:
            obj = self._fit(asked["object"])
            patch = [{"op": "add", "path": f"/{part}", "value": obj[part]} for part in ("metadata", "spec")]
            answer = {
                "allowed": True,
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }
        except ValueError as error:
            answer = {"allowed": False, "status": {"message": f"it is not a valid Kustomization: {error}"}}
        body = json.dumps(review | {"response": answer | {"uid": asked["uid"]}}).encode()
        request.send_response(200)
        request.send_header("Content-Type", "application/json")
        request.send_header("Content-Length", str(len(body)))
        request.end_headers()
        request.wfile.write(body)
