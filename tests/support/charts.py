"""A chart, a chart repository that helm has indexed, and a real OCI registry, both on loopback."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from kustos.localcluster.certificates import write_loopback_certificate
from kustos.localcluster.process import Child, free_port
from kustos.localcluster.server import LoopbackServer
from tests.support.archives import write_files
from tests.support.offline import flux_object

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {chart: {{ .Chart.Version | replace "+" "_" | quote }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: shop, image: "shop:{{ .Chart.AppVersion }}"}]}
"""
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {values: {{ toJson .Values | quote }}}
"""
CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: carts.shop.test}
spec:
  group: shop.test
  scope: Cluster
  names: {kind: Cart, plural: carts}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


def chart_files(version="1.0.0", more=None, name="shop", folder=""):
    files = {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\nappVersion: '{version}'\n",
        "values.yaml": "replicas: 1\n",
        "templates/deployment.yaml": DEPLOYMENT,
        "templates/settings.yaml": SETTINGS,
    }
    return {folder + path: text for path, text in (files | (more or {})).items()}


def helm_release(name="shop", *, chart=None, kind="HelmRepository", source="charts", **spec):
    if "chartRef" not in spec:
        spec["chart"] = {"spec": {"chart": "shop", "sourceRef": {"kind": kind, "name": source}} | (chart or {})}
    return flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, interval="1h", **spec)


def values_in(config_map):
    return json.loads(config_map["data"]["values"])


def helm(*arguments):
    return subprocess.run(
        ["helm", *map(str, arguments)], check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


class ChartRepository(LoopbackServer):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.url = f"http://{self.address}"
        self.requests = []
        self.login = ""
        self.redirect_to = ""

    def add(self, *charts):
        """Packages and indexes charts, each given as its files."""
        for files in charts:
            helm("package", write_files(self.folder / "source", files), "--destination", self.folder)
            shutil.rmtree(self.folder / "source")
        helm("repo", "index", self.folder)

    def respond(self, request):
        self.requests.append(request.path)
        file = self.folder / request.path.lstrip("/")
        if self.login and request.headers["Authorization"] != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            request.send_error(401)
        elif request.path.endswith(".tgz") and self.redirect_to:
            request.send_response(302)
            request.send_header("Location", self.redirect_to + request.path)
            request.end_headers()
        elif not file.is_file():
            request.send_error(404)
        else:
            request.send_response(200)
            request.end_headers()
            request.wfile.write(file.read_bytes())


class TokenService(LoopbackServer):
    """Signs a registry's bearer tokens, as public registries demand them, for those with the login."""

    def __init__(self, folder, login):
        super().__init__()
        self._login = f"Basic {base64.b64encode(login.encode()).decode()}"
        write_loopback_certificate(folder / "token.crt", folder / "token.key")
        self._key = serialization.load_pem_private_key((folder / "token.key").read_bytes(), None)
        self._certificate = "".join((folder / "token.crt").read_text().splitlines()[1:-1])
        names = {"realm": f"http://{self.address}/token", "service": "registry", "issuer": "test"}
        self.settings = {"token": names | {"rootcertbundle": str(folder / "token.crt")}}

    def respond(self, request):
        if request.headers["Authorization"] != self._login:
            request.send_error(401)
            return
        query = parse_qs(urlsplit(request.path).query)
        scopes = [each.split(":") for each in query.get("scope", ())]
        access = [{"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in scopes]
        claims = {"iss": "test", "aud": query["service"][0], "exp": 2**32, "access": access}
        parts = [json.dumps(each).encode() for each in ({"alg": "ES256", "x5c": [self._certificate]}, claims)]
        signed = b".".join(base64.urlsafe_b64encode(each).rstrip(b"=") for each in parts)
        numbers = utils.decode_dss_signature(self._key.sign(signed, ec.ECDSA(hashes.SHA256())))
        signature = base64.urlsafe_b64encode(b"".join(each.to_bytes(32) for each in numbers)).rstrip(b"=")
        request.send_response(200)
        request.end_headers()
        request.wfile.write(json.dumps({"token": (signed + b"." + signature).decode()}).encode())


@contextlib.contextmanager
def oci_registry(folder, **settings):
    """Runs the program of Debian's package docker-registry, and yields its address."""
    port = free_port()
    settings |= {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    write_files(folder, {"registry.yaml": json.dumps(settings)})
    registry = Child("the registry", ["docker-registry", "serve", folder / "registry.yaml"], folder / "registry.log")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        registry.wait_until(listens)
        yield f"127.0.0.1:{port}"
    finally:
        registry.stop()
