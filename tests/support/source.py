"""A source whose files a test commits, and an artifact server that can misbehave."""

import hashlib
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager

import yaml

from kustos.localcluster.source import ArtifactServer, digest_of, pack, publish, source_object


def file_bytes(content):
    """Text and bytes stand as they are; a dict is one YAML document, and a list is several."""
    if isinstance(content, dict):
        content = [content]
    if isinstance(content, list):
        content = yaml.dump_all(content, Dumper=yaml.CSafeDumper, sort_keys=False)
    return content.encode() if isinstance(content, str) else content


class FaultyServer(ArtifactServer):
    """Counts downloads, holds them and spoils them, for each source's folder."""

    def __init__(self):
        super().__init__()
        self.downloads = Counter()
        self.faults = defaultdict(list)
        self.gates = {}
        self._lock = threading.Lock()

    def respond(self, request):
        folder = request.path.rpartition("/")[0]
        with self._lock:
            self.downloads[folder] += 1
            fault = self.faults[folder].pop(0) if self.faults[folder] else None
        gate = self.gates.get(folder)
        archive = self.archives.get(request.path)
        if isinstance(fault, int):
            request.send_error(fault)
        elif archive and (fault == "cut" or gate):
            request.send_response(200)
            request.send_header("Content-Length", str(len(archive)))
            request.end_headers()
            request.wfile.write(archive[: len(archive) // 2])
            if fault != "cut":
                gate.wait()
                request.wfile.write(archive[len(archive) // 2 :])
        else:
            super().respond(request)


class Source:
    """A source object in the cluster. It has no artifact until the first commit."""

    def __init__(self, api, server, kind, name, namespace, labels=None):
        self.api, self.kind, self.name, self.namespace = api, kind, name, namespace
        self.files = {}
        self.revision = None
        self._server = server
        self._folder = f"/{kind.lower()}/{namespace}/{name}"
        self._commits = 0
        obj = source_object(kind, name, namespace)
        obj["metadata"]["labels"] = labels or {}
        self._object = api.create(obj)

    @property
    def ref(self):
        return {"kind": self.kind, "name": self.name, "namespace": self.namespace}

    def commit(self, files, **options):
        """Replaces all files. Returns the new revision. The options are those of `publish`."""
        self.files = dict(files)
        return self.publish(pack({name: file_bytes(content) for name, content in files.items()}), **options)

    def update(self, changes, **options):
        """Commits the last files with these changes; None removes a file."""
        files = self.files | changes
        return self.commit({name: content for name, content in files.items() if content is not None}, **options)

    def publish(self, archive, *, revision=None, digest=None, metadata=None, host=None):
        """Publishes any bytes as the artifact. `digest` and `host` replace the true ones in the status."""
        self._commits += 1
        commit = hashlib.sha1(f"{self._folder}/{self._commits}".encode()).hexdigest()
        self.revision = revision or f"main@sha1:{commit}"
        url = self._server.add(f"{self._folder}/{commit}.tar.gz", archive)
        publish(
            self.api,
            self._object,
            url=url.replace(self._server.address, host) if host else url,
            digest=digest or digest_of(archive),
            revision=self.revision,
            metadata=metadata,
        )
        return self.revision

    def delete(self):
        self.api.delete(self.kind, self.name, self.namespace)

    @property
    def downloads(self):
        """How many downloads have begun."""
        return self._server.downloads[self._folder]

    def fail_downloads(self, *faults):
        """Spoils the next downloads, one for each fault: an HTTP status, or "cut" to hang up half-way."""
        self._server.faults[self._folder] = list(faults)

    @contextmanager
    def stalled_downloads(self):
        """Downloads stop half-way, and go on when the block ends."""
        gate = self._server.gates[self._folder] = threading.Event()
        try:
            yield
        finally:
            del self._server.gates[self._folder]
            gate.set()
