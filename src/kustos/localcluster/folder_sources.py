"""Publishes a local folder as each source that it stands for."""

import contextlib
from collections.abc import Iterable

from kustos.api.meta import Key
from kustos.api.names import SOURCE_GROUP
from kustos.api.objects import DesiredObject
from kustos.api.sources import SOURCE_PLURALS
from kustos.diff.repository.catalog import Catalog, Folder, Source, SourceKey, Unmapped
from kustos.diff.repository.generators import GENERATOR_KIND
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import own_source
from kustos.localcluster.admin import Admin, Object
from kustos.localcluster.errors import RequestFailed
from kustos.localcluster.folder import Listing, list_folder, read_files
from kustos.localcluster.source import ArtifactServer, digest_of, pack, publish, source_object
from kustos.tree import TreeError


class FolderSources:
    """Plays source-controller and source-watcher. The source objects in the cluster say what is in each artifact."""

    def __init__(self, layout: Layout, main: SourceKey, admin: Admin, server: ArtifactServer) -> None:
        self.folder = layout.root
        self.revision = ""
        self.unmapped: dict[SourceKey, str] = {}
        self.broken: dict[SourceKey, str] = {}
        self.own: SourceKey | None = None
        self._layout = layout
        self._main = main
        self._admin = admin
        self._server = server
        self._wanted = {main}
        self._digests: dict[Source, str] = {}
        self._catalog = Catalog(layout, local=True)
        self._seen: Listing | None = None
        self._published: Listing | None = None

    def publish(self) -> bool:
        """Publishes the folder as it is now. False if its content is that of the current revision."""
        listing = list_folder(self.folder)
        digest = self._serve(read_files(self.folder, listing))
        self._published = listing
        if (revision := f"local@{digest}") == self.revision:
            return False
        # Those of the last revision stay, for a download that has just begun.
        for path in self._server.archives.keys() - {_path(each) for each in (digest, *self._digests.values())}:
            del self._server.archives[path]
        self.revision, self.own = revision, own_source(self._layout)
        self._digests, self._catalog = {Folder(self.folder): digest}, Catalog(self._layout, local=True)
        self.provide(self._wanted)
        return True

    def publish_edits(self) -> bool:
        """Publishes once two calls in a row see the same edits, so that a file caught mid-save is not pruned."""
        before, self._seen = self._seen, list_folder(self.folder)
        return self._seen == before and self._seen != self._published and self.publish()

    def provide(self, wanted: Iterable[SourceKey]) -> bool:
        """Gives each of these sources its artifact, where it has another or none. Says whether there was any."""
        self._wanted = {self._main, *wanted}
        kinds = [*(f"{kind}.{SOURCE_GROUP}" for kind in SOURCE_PLURALS), ".".join(reversed(GENERATOR_KIND))]
        objects = [each for kind in kinds for each in self._list(kind)]
        live = {(each["kind"], Key(each["metadata"]["namespace"], each["metadata"]["name"])): each for each in objects}
        self._catalog.clear()
        self._catalog.add(map(DesiredObject.of, objects))
        self._catalog.own, self.unmapped, self.broken, news = self.own, {}, {}, False
        for key in self._wanted:
            try:
                digest = self._digest(self._catalog.find(*key))
            except Unmapped as reason:
                self.unmapped[key] = str(reason)
            except TreeError as error:
                self.broken[key] = str(error)
            else:
                if live.get(key, {}).get("status", {}).get("artifact", {}).get("digest") != digest:
                    news |= self._announce(key, live.get(key), digest)
        return news

    def _list(self, kind: str) -> list[Object]:
        with contextlib.suppress(RequestFailed):  # The folder may bring Flux's own CRDs, and take them away again.
            return self._admin.list(kind, "")
        return []

    def _announce(self, key: SourceKey, obj: Object | None, digest: str) -> bool:
        kind, (namespace, name) = key
        with contextlib.suppress(RequestFailed):  # Its namespace may be yet to come.
            obj = obj or self._admin.create(source_object(kind, name, namespace))
            url = f"http://{self._server.address}{_path(digest)}"
            publish(self._admin, obj, url=url, digest=digest, revision=f"local@{digest}")
            return True
        return False

    def _digest(self, source: Source) -> str:
        if source not in self._digests:
            if isinstance(source, Folder) and not source.includes:
                files = read_files(source.path, list_folder(source.path, source.ignore))
            else:
                tree = self._catalog.tree(source)
                files = {path: tree.read(path) for path in tree.files("")}
            self._digests[source] = self._serve(files)
        return self._digests[source]

    def _serve(self, files: dict[str, bytes]) -> str:
        digest = digest_of(archive := pack(files))
        self._server.add(_path(digest), archive)
        return digest


def _path(digest: str) -> str:
    return f"/{digest.partition(':')[2]}.tar.gz"
