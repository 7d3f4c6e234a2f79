"""Reads tags and layers from a repository of an OCI registry."""

import base64
import re
from typing import TypeVar
from urllib.parse import quote, urlencode, urljoin
from urllib.request import parse_http_list, parse_keqv_list

import msgspec

from kustos.api.meta import Model
from kustos.charts.downloads import Downloads, Reply, digest_of
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.logins import registry_login

T = TypeVar("T")

CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_MANIFESTS = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
_MOST_PAGES = 1000


class _Layer(Model, frozen=True):
    media_type: str
    digest: str


class _Manifest(Model, frozen=True):
    layers: tuple[_Layer, ...] = ()


class _Tags(Model, frozen=True):
    tags: tuple[str, ...] | None = None


class _Token(msgspec.Struct):
    token: str = ""
    access_token: str = ""


class Registry:
    def __init__(self, downloads: Downloads, url: str, *, insecure: bool) -> None:
        if not url.startswith("oci://"):
            raise ReleaseFailed("the URL of an OCI repository must start with oci://")
        self._downloads = downloads
        self._host, _, name = url.removeprefix("oci://").strip("/").partition("/")
        host = "registry-1.docker.io" if self._host in ("docker.io", "index.docker.io") else self._host
        self._base = f"{'http' if insecure else 'https'}://{host}/v2/{name}/"
        self._headers = {"Accept": _MANIFESTS}

    def tags(self) -> list[str]:
        tags: list[str] = []
        url = f"{self._base}tags/list"
        for _ in range(_MOST_PAGES):
            reply = self._get(url)
            tags += _decode(reply.content(), _Tags).tags or ()
            following = re.match("<([^>]+)>", reply.headers.get("Link", ""))
            if not following or not (url := urljoin(url, following[1])).startswith(self._base):
                break
        return tags

    def layer(self, reference: str, media_type: str) -> tuple[bytes, str]:
        """Returns the first layer of this type, or of any if it is empty, and the digest of the manifest."""

        def download() -> bytes:
            return self._get(f"{self._base}manifests/{quote(reference, safe=':')}").content()

        manifest = self._downloads.by_digest(reference, download) if ":" in reference else download()
        layers = [each for each in _decode(manifest, _Manifest).layers if media_type in ("", each.media_type)]
        if not layers:
            raise ReleaseFailed(f"{reference} has no layer of the type {media_type or CHART_LAYER}")
        digest = layers[0].digest
        content = self._downloads.by_digest(digest, lambda: self._get(f"{self._base}blobs/{digest}").content())
        return content, digest_of(manifest)

    def _get(self, url: str) -> Reply:
        reply = self._downloads.get(url, self._headers)
        if reply.status == 401 and (authorization := self._answer(reply.headers.get("WWW-Authenticate", ""))):
            self._headers["Authorization"] = authorization
            return self._downloads.get(url, self._headers)
        return reply

    def _answer(self, challenge: str) -> str:
        scheme, _, rest = challenge.partition(" ")
        login = registry_login(self._host)
        if scheme.lower() != "bearer":
            return f"Basic {base64.b64encode(':'.join(login).encode()).decode()}" if login else ""
        fields = parse_keqv_list([each for each in parse_http_list(rest) if each.partition("=")[2]])
        realm = fields.pop("realm", "")
        if self._base.startswith("https:") and not realm.startswith("https:"):
            login = None
        query = urlencode({name: value for name, value in fields.items() if name in ("service", "scope")})
        token = _decode(self._downloads.get(f"{realm}?{query}", login=login).content(), _Token)
        return f"Bearer {token.token or token.access_token}"


def _decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise Unavailable(f"the answer is not a registry's: {error}") from None
