"""Plays source-controller's part: packs files, serves the archive on loopback and publishes it in a source's status."""

import datetime
import gzip
import hashlib
import io
import tarfile
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from kustos.api.names import SOURCE_GROUP
from kustos.localcluster.admin import Admin, Object
from kustos.localcluster.server import LoopbackServer


def pack(files: Mapping[str, bytes]) -> bytes:
    """Returns a gzipped tar archive. The same files give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), compresslevel=1, mtime=0)


def digest_of(archive: bytes) -> str:
    return f"sha256:{hashlib.sha256(archive).hexdigest()}"


class ArtifactServer(LoopbackServer):
    """Serves `archives`, by URL path."""

    def __init__(self) -> None:
        super().__init__()
        self.archives: dict[str, bytes] = {}

    def add(self, path: str, archive: bytes) -> str:
        """Returns the archive's URL."""
        self.archives[path] = archive
        return f"http://{self.address}{path}"

    def respond(self, request: BaseHTTPRequestHandler) -> None:
        archive = self.archives.get(request.path)
        if archive is None:
            request.send_error(404)
            return
        request.send_response(200)
        request.send_header("Content-Length", str(len(archive)))
        request.end_headers()
        request.wfile.write(archive)


def source_object(kind: str, name: str, namespace: str) -> Object:
    """Returns a source with the fields that Flux's CRD requires. Nothing fetches from its address."""
    specs: dict[str, Object] = {
        "GitRepository": {"interval": "1h", "url": f"http://127.0.0.1/{name}"},
        "OCIRepository": {"interval": "1h", "url": f"oci://127.0.0.1/{name}"},
        "Bucket": {"interval": "1h", "endpoint": "127.0.0.1", "bucketName": name},
        "ExternalArtifact": {},
    }
    return {
        "apiVersion": f"{SOURCE_GROUP}/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": specs[kind],
    }


def publish(
    admin: Admin, source: Object, *, url: str, digest: str, revision: str, metadata: Mapping[str, str] | None = None
) -> None:
    """Makes this the source's artifact, and the source Ready."""
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    generation = source["metadata"].get("generation", 1)
    artifact: Object = {
        "url": url,
        "path": urlsplit(url).path.lstrip("/"),
        "digest": digest,
        "revision": revision,
        "lastUpdateTime": now,
    }
    if metadata:
        artifact["metadata"] = dict(metadata)
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Succeeded",
        "message": f"stored artifact for revision '{revision}'",
        "lastTransitionTime": now,
        "observedGeneration": generation,
    }
    status: Object = {"artifact": artifact, "conditions": [ready]}
    if source["kind"] != "ExternalArtifact":
        status["observedGeneration"] = generation
    admin.patch(
        f"{source['kind']}.{SOURCE_GROUP}",
        source["metadata"]["name"],
        [{"op": "add", "path": "/status", "value": status}],
        source["metadata"]["namespace"],
        subresource="status",
    )
