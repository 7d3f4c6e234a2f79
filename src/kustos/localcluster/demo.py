"""A control plane, a folder served as a source, a Kustomization of it, and the controller as a child process."""

import os
import queue
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kustos.api import names
from kustos.api.crd import kustomization_crd
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diff.repository.catalog import decoded, is_bootstrap
from kustos.diff.repository.sources import Layout
from kustos.localcluster.admin import Admin, Object
from kustos.localcluster.admission import KustomizationWebhook, fitted
from kustos.localcluster.crds import install_crds, other_flux_crds, source_crds
from kustos.localcluster.errors import RequestFailed
from kustos.localcluster.folder_sources import FolderSources
from kustos.localcluster.notifications import NotificationReceiver
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.process import Child, free_port
from kustos.localcluster.results import Result, State, results_of
from kustos.localcluster.source import ArtifactServer
from kustos.render.pipeline import build_path

EXAMPLE = Path(__file__).with_name("example")
NAMESPACE = "flux-system"
NAME = "demo"
INTERVAL = "10s"
KUSTOMIZATION = f"{names.KIND}.{names.GROUP}"
ROOT = Key(NAMESPACE, NAME)
SOURCE = ("GitRepository", ROOT)
_POLL_SECONDS = 0.5


class Demo:
    def __init__(
        self,
        plane: ControlPlane,
        admin: Admin,
        source: FolderSources,
        receiver: NotificationReceiver,
        controller: Child,
    ) -> None:
        self.plane = plane
        self.admin = admin
        self.source = source
        self.controller = controller
        self.results: dict[Key, Result] = {}
        self._receiver = receiver
        self._polled_at = 0.0
        self._retried_at: object = None
        self._settled = False

    def next_notification(self, timeout: float) -> Object | None:
        """Returns the next notification, or None after `timeout`. Raises LocalClusterError once a process has died."""
        if time.monotonic() > self._polled_at + _POLL_SECONDS:
            self._poll()
        try:
            return self._receiver.received.get(timeout=timeout)
        except queue.Empty:
            self.plane.check()
            self.controller.check()
            return None

    def request_run(self, key: Key = ROOT) -> None:
        patch = {"metadata": {"annotations": {names.REQUESTED_AT: str(time.time())}}}
        self.admin.patch(KUSTOMIZATION, key.name, patch, key.namespace)

    def is_settled(self) -> bool:
        """Whether each Kustomization has its result, and no retry would change one."""
        self._poll()
        return self._settled

    def _poll(self) -> None:
        """Gives each Kustomization its source, and retries those that failed before another succeeded."""
        everyone = [decoded(each, Kustomization) for each in self.admin.list(KUSTOMIZATION, "")]
        published = self.source.provide(each.source_key for each in everyone if not each.spec.suspend)
        self.results = results_of(everyone, self.source.unmapped, self.source.broken)
        self._polled_at = time.monotonic()
        if published and len(everyone) > 1:
            self._retried_at = None
        self._settled = not published and all(each.state is not State.BUSY for each in self.results.values())
        # One may have lacked a namespace or a CRD that another has made since, and its own retry can be far off.
        progress = {(each.key, each.status.last_applied_revision, len(each.status.entries)) for each in everyone}
        if self._settled and len(everyone) > 1 and progress != self._retried_at:
            self._retried_at = progress
            for each in everyone:
                if not (each.is_ready or each.spec.suspend or each.source_key in self.source.unmapped):
                    self._settled = False
                    with suppress(RequestFailed):  # It may have been deleted since.
                        self.request_run(each.key)


@contextmanager
def running_demo(work: Path, layout: Layout, target_namespace: str | None) -> Iterator[Demo]:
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
        layout = replace(layout, sources={**layout.sources, f"GitRepository/{ROOT}": layout.root})
        source = FolderSources(layout, SOURCE, admin, stack.enter_context(ArtifactServer()))
        source.publish()

        def is_entry(ks: Kustomization) -> bool:
            own = ks.source_key in (SOURCE, source.own) or is_bootstrap(*ks.source_key)
            return own and build_path(ks.spec.path) == build_path(layout.entry)

        webhook = stack.enter_context(KustomizationWebhook(work, lambda obj: fitted(obj, ROOT, is_entry)))
        admin.create(webhook.configuration())
        root = _kustomization(layout.entry, target_namespace)
        controller.wait_until(lambda: _is_fitted(admin, root))
        admin.create(root)
        yield Demo(plane, admin, source, receiver, controller)


def _start_controller(plane: ControlPlane, receiver: NotificationReceiver) -> Child:
    command = [
        *(sys.executable, "-m", "kustos", "controller"),
        f"--kubeconfig={plane.controller_kubeconfig}",
        f"--events-addr=http://{receiver.address}/",
        f"--metrics-addr=127.0.0.1:{free_port()}",
        f"--health-addr=127.0.0.1:{free_port()}",
        "--feature-gates=ExternalArtifact=true",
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
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec}


def _is_fitted(admin: Admin, obj: Object) -> bool:
    """Whether the server calls the webhook yet. Until it does, a Kustomization could reach a real cluster."""
    probe = obj | {"spec": obj["spec"] | {"wait": True}}
    return not admin.request("POST", f"{admin.path(KUSTOMIZATION, NAMESPACE)}?dryRun=All", probe)["spec"].get("wait")
