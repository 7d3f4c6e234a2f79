"""A control plane, a folder served as a source, one Kustomization of it, and the controller as a child process."""

import os
import queue
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kustos.api import names
from kustos.api.crd import kustomization_crd
from kustos.localcluster.admin import Admin, Object
from kustos.localcluster.crds import install_crds, other_flux_crds, source_crds
from kustos.localcluster.folder import Listing, list_folder, read_files
from kustos.localcluster.notifications import NotificationReceiver
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.process import Child, free_port
from kustos.localcluster.source import ArtifactServer, digest_of, pack, publish, source_object

EXAMPLE = Path(__file__).with_name("example")
NAMESPACE = "flux-system"
NAME = "demo"
INTERVAL = "10s"
KUSTOMIZATION = f"{names.KIND}.{names.GROUP}"
# The controller runs only the Kustomization with this label. One from the folder could name a real cluster.
SHARD_LABEL, SHARD = "sharding.fluxcd.io/key", "kustos-demo"


class FolderSource:
    """Publishes a folder as a GitRepository's artifact."""

    def __init__(self, folder: Path, admin: Admin, server: ArtifactServer) -> None:
        self.folder = folder
        self.revision = ""
        self._admin = admin
        self._server = server
        self._object = admin.create(_in_shard(source_object("GitRepository", NAME, NAMESPACE)))
        self._seen: Listing | None = None
        self._published: Listing | None = None

    def publish(self) -> bool:
        """Publishes the folder as it is now. False if its content is that of the current revision."""
        listing = list_folder(self.folder)
        archive = pack(read_files(self.folder, listing))
        self._published = listing
        digest = digest_of(archive)
        if (revision := f"local@{digest}") == self.revision:
            return False
        url = self._server.add(f"/{digest.partition(':')[2]}.tar.gz", archive)
        publish(self._admin, self._object, url=url, digest=digest, revision=revision)
        self.revision = revision
        for path in list(self._server.archives)[:-3]:
            if not url.endswith(path):
                del self._server.archives[path]
        return True

    def publish_edits(self) -> bool:
        """Publishes once two calls in a row see the same edits, so that a file caught mid-save is not pruned."""
        before, self._seen = self._seen, list_folder(self.folder)
        return self._seen == before and self._seen != self._published and self.publish()


class Demo:
    def __init__(
        self, plane: ControlPlane, admin: Admin, source: FolderSource, receiver: NotificationReceiver, controller: Child
    ) -> None:
        self.plane = plane
        self.admin = admin
        self.source = source
        self.controller = controller
        self._receiver = receiver

    def next_notification(self, timeout: float) -> Object | None:
        """None if there is none in time. Raises LocalClusterError once a process has died."""
        try:
            return self._receiver.received.get(timeout=timeout)
        except queue.Empty:
            self.plane.check()
            self.controller.check()
            return None

    def request_run(self) -> None:
        patch = {"metadata": {"annotations": {names.REQUESTED_AT: str(time.time())}}}
        self.admin.patch(KUSTOMIZATION, NAME, patch, NAMESPACE)

    def other_kustomizations(self) -> int:
        return len(self.admin.list(KUSTOMIZATION, "", labelSelector=f"{SHARD_LABEL}!={SHARD}"))


@contextmanager
def running_demo(work: Path, folder: Path, path: str, target_namespace: str | None) -> Iterator[Demo]:
    """Keeps all its files in `work`."""
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(work))
        admin = stack.enter_context(Admin(plane.server, plane.token, plane.ca_file))
        install_crds(admin, [kustomization_crd(), *source_crds(), *other_flux_crds()])
        receiver = stack.enter_context(NotificationReceiver())
        controller = _start_controller(plane, receiver)
        stack.callback(controller.stop)
        for namespace in filter(None, (NAMESPACE, target_namespace)):
            admin.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        source = FolderSource(folder, admin, stack.enter_context(ArtifactServer()))
        source.publish()
        admin.create(_kustomization(path, target_namespace))
        yield Demo(plane, admin, source, receiver, controller)


def _start_controller(plane: ControlPlane, receiver: NotificationReceiver) -> Child:
    command = [
        *(sys.executable, "-m", "kustos", "controller"),
        f"--kubeconfig={plane.controller_kubeconfig}",
        f"--events-addr=http://{receiver.address}/",
        f"--metrics-addr=127.0.0.1:{free_port()}",
        f"--health-addr=127.0.0.1:{free_port()}",
        f"--watch-label-selector={SHARD_LABEL}={SHARD}",
    ]
    # An override of the source's host, as a Flux developer may have set, would miss our server.
    env = {name: value for name, value in os.environ.items() if name != "SOURCE_CONTROLLER_LOCALHOST"}
    return Child("the controller", command, plane.folder / "controller.log", env | {"TMPDIR": str(plane.folder)})


def _kustomization(path: str, target_namespace: str | None) -> Object:
    spec = {
        "sourceRef": {"kind": "GitRepository", "name": NAME},
        "path": path,
        "prune": True,
        "interval": INTERVAL,
        "timeout": "5m",
    }
    if target_namespace:
        spec["targetNamespace"] = target_namespace
    metadata = {"name": NAME, "namespace": NAMESPACE}
    return _in_shard({"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec})


def _in_shard(obj: Object) -> Object:
    obj["metadata"]["labels"] = {SHARD_LABEL: SHARD}
    return obj
