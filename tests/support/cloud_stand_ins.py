"""Loopback stand-ins for the few REST methods of Google Cloud and Azure that are used, in their documented shapes."""

import base64
import json
import re
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import jwt

from kustos.localcluster.certificates import write_loopback_certificate


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def fields(self):
        return json.loads(self.body) if self.body.startswith(b"{") else dict(parse_qsl(self.body.decode()))

    @property
    def bearer(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ")


class StandIn:
    """Answers 404 to everything, and records it. A subclass's `routes` map "METHOD path" patterns to its methods."""

    routes = ()

    def __init__(self, folder=None):
        """With a folder for its certificate, it speaks HTTPS."""
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"{'https' if folder else 'http'}://127.0.0.1:{self._server.server_port}"
        if folder:
            self.ca_file = folder / "stand-in.crt"
            write_loopback_certificate(self.ca_file, folder / "stand-in.key")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.ca_file, folder / "stand-in.key")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        """The status, the JSON body, and any headers as further pairs."""
        self.requests.append(request)
        for pattern, method in self.routes:
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                return getattr(self, method)(request, *match.groups())
        return refusal(404, "no such method")

    def _handler(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, unquote(urlsplit(self.path).path), headers, body)
                status, answer, *extra = stand_in.answer(request)
                data = json.dumps(answer).encode()
                self.send_response(status)
                for name, value in [("Content-Type", "application/json"), ("Content-Length", len(data)), *extra]:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = respond

            def log_message(self, *_):
                pass

        return Handler


def refusal(status, message):
    return status, {"error": {"code": status, "message": message}}


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


class Cloud(StandIn):
    """Issues tokens to principals, and opens a data key only for the principal that it was sealed for."""

    def __init__(self, folder=None):
        super().__init__(folder)
        self.tokens = {}
        self._sealed = {}

    def issue(self, principal):
        token = secrets.token_hex(16)
        self.tokens[token] = principal
        return token

    def token_answer(self, principal):
        return 200, {"access_token": self.issue(principal), "token_type": "Bearer", "expires_in": 3600}

    def seal(self, key_name, data_key, principal):
        ciphertext = b"\xfb\xff" + secrets.token_bytes(63)  # the two base64 alphabets spell this differently
        self._sealed[key_name, ciphertext, principal] = data_key
        return ciphertext

    def unseal(self, key_name, ciphertext, request):
        return self._sealed.get((key_name, ciphertext, self.tokens.get(request.bearer)))


class Google(Cloud):
    routes = (
        ("POST /token", "oauth_token"),
        ("POST /v1/token", "exchange_token"),
        ("POST /v1/projects/-/serviceAccounts/(.+):generateAccessToken", "impersonate"),
        ("POST /v1/(projects/.+/cryptoKeys/.+):decrypt", "decrypt"),
        ("GET /v1/(projects/.+/clusters/.+)", "get_cluster"),
    )

    def __init__(self):
        super().__init__()
        self.public_keys = {}
        self.clusters = {}

    def entry(self, resource_id, principal):
        def wrap(data_key):
            sealed = self.seal(resource_id, data_key, principal)
            return {"resource_id": resource_id, "enc": base64.b64encode(sealed).decode()}

        return wrap

    def oauth_token(self, request):
        if request.fields["grant_type"] == "refresh_token":
            return self.token_answer(request.fields["refresh_token"])
        email = claims_of(request.fields["assertion"])["iss"]
        jwt.decode(request.fields["assertion"], self.public_keys[email], ["RS256"], {"verify_aud": False})
        return self.token_answer(email)

    def exchange_token(self, request):
        claims = claims_of(request.fields["subject_token"])
        return self.token_answer((request.fields["audience"], *claims["aud"], claims["sub"]))

    def impersonate(self, request, email):
        return 200, {
            "accessToken": self.issue((self.tokens[request.bearer], email)),
            "expireTime": "2100-01-01T00:00:00Z",
        }

    def decrypt(self, request, name):
        data_key = self.unseal(name, base64.b64decode(request.fields["ciphertext"]), request)
        if data_key is None:
            return refusal(403, "Permission 'cloudkms.cryptoKeyVersions.useToDecrypt' denied")
        return 200, {"plaintext": base64.b64encode(data_key).decode()}

    def get_cluster(self, request, name):
        return (200, self.clusters[name]) if request.bearer in self.tokens else refusal(401, "unauthenticated")


class Azure(Cloud):
    """Microsoft Entra, Key Vault and the Resource Manager in one. A principal is (tenant, client, proof, scope)."""

    routes = (
        (r"GET /([^/]+)/v2\.0/\.well-known/openid-configuration", "openid_configuration"),
        (r"POST /([^/]+)/oauth2/v2\.0/token", "oauth_token"),
        ("(?:GET|POST) /keys/([^/]+/[^/]*)(/decrypt)?", "key_operation"),
        ("GET (/subscriptions/.+/managedClusters/[^/]+)", "get_cluster"),
        ("POST (/subscriptions/.+)/listClusterUserCredential", "list_kubeconfigs"),
    )
    vault_domain = "0.0.1"
    """What follows the first label of its host's name."""

    def __init__(self, folder):
        super().__init__(folder)
        self.certificates = {}
        self.clusters = {}

    def entry(self, tenant, client, proof):
        def wrap(data_key):
            sealed = self.seal("sops/v1", data_key, (tenant, client, proof, f"https://{self.vault_domain}/.default"))
            enc = base64.urlsafe_b64encode(sealed).decode().rstrip("=")
            return {"vault_url": self.url, "name": "sops", "version": "v1", "enc": enc}

        return wrap

    def openid_configuration(self, _, tenant):
        base = f"{self.url}/{tenant}"
        endpoints = {
            f"{name}_endpoint": f"{base}/oauth2/v2.0/{path}"
            for name, path in [("token", "token"), ("authorization", "authorize")]
        }
        return 200, endpoints | {"issuer": f"{base}/v2.0"}

    def oauth_token(self, request, tenant):
        fields = request.fields
        client, proof = fields["client_id"], fields.get("client_secret")
        if client in self.certificates:
            jwt.decode(fields["client_assertion"], self.certificates[client], ["RS256", "PS256"], {"verify_aud": False})
            proof = "chain" if "x5c" in jwt.get_unverified_header(fields["client_assertion"]) else "certificate"
        elif proof is None:
            claims = claims_of(fields["client_assertion"])
            proof = (*claims["aud"], claims["sub"])
        elif proof.startswith("expired"):
            return 401, {"error": "invalid_client", "error_description": f"AADSTS7000222: {proof} has expired"}
        return self.token_answer((tenant, client, proof, fields["scope"]))

    def key_operation(self, request, name, decrypt):
        if not request.bearer:
            challenge = f'Bearer authorization="{self.url}/tenant", resource="https://management.example"'
            return *refusal(401, "AKV10000: Request is missing a Bearer token."), ("WWW-Authenticate", challenge)
        if decrypt and request.fields["alg"] == "RSA-OAEP-256":
            data_key = self.unseal(name, base64.urlsafe_b64decode(request.fields["value"] + "=="), request)
            if data_key:
                return 200, {
                    "kid": f"{self.url}/keys/{name}",
                    "value": base64.urlsafe_b64encode(data_key).decode().rstrip("="),
                }
        return refusal(403, "Caller is not authorized to perform action on resource.")

    def get_cluster(self, request, name):
        if self.tokens[request.bearer][3] != "https://management.example/.default":
            return refusal(401, "wrong audience")
        return 200, {"id": name, "properties": {"aadProfile": {"managed": True} if self.clusters[name] else None}}

    def list_kubeconfigs(self, _, name):
        values = [base64.b64encode(text.encode()).decode() for text in self.clusters[name]]
        return 200, {"kubeconfigs": [{"name": "clusterUser", "value": value} for value in values]}
