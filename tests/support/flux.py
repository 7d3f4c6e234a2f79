"""What a cluster test works with: a namespace, sources, Kustomizations and a controller."""

import os
import re
import uuid
from pathlib import Path

import yaml

from kustos.localcluster.crds import SOURCE_PLURALS, install_crds, source_crds
from tests.support import manifests
from tests.support.api import Api
from tests.support.controller import OTHER_PROGRAM, RUNTIME_NAMESPACE, Controller
from tests.support.kustomization import API_VERSION, KIND, Kustomization
from tests.support.source import Source
from tests.support.waiting import eventually

# Left behind, these would get in the way of the next test.
ADMISSION_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding")


def flux_crds():
    """The CRDs in the folder that KUSTOS_TEST_FLUX_CRDS names, or else our own."""
    if folder := os.environ.get("KUSTOS_TEST_FLUX_CRDS"):
        files = sorted(Path(folder).glob("*.yaml"))
        assert files, f"KUSTOS_TEST_FLUX_CRDS: no CRDs in {folder}"
        return [crd for file in files for crd in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if crd]
    from kustos.api.crd import kustomization_crd

    return [kustomization_crd(), *source_crds()]


def install_flux(plane):
    """Prepares a control plane for a controller."""
    with Api(plane) as api:
        api.apply(manifests.namespace(RUNTIME_NAMESPACE))
        install_crds(api, flux_crds())


class Flux:
    """One test's part of the cluster.

    The shared controller runs from the first Kustomization on, unless the test has started its own.
    """

    is_upstream = bool(OTHER_PROGRAM)

    def __init__(self, plane, artifact_server, shared_controller, folder, test_name):
        self.plane = plane
        self.artifact_server = artifact_server
        words = re.sub("[^a-z0-9]+", "-", test_name.lower().removeprefix("test_"))[:24].strip("-")
        self.namespace = f"t-{words}-{uuid.uuid4().hex[:5]}"
        self.api = Api(plane, self.namespace)
        self.api.create(manifests.namespace(self.namespace))
        self._folder = folder
        self._shared = shared_controller
        self._private = []
        shared_controller.forget_log()

    def unique(self, name):
        """A name that no other test uses, for what has no namespace."""
        return f"{self.namespace}-{name}"

    def new_namespace(self, name):
        return self.api.create(manifests.namespace(self.unique(name)))["metadata"]["name"]

    def source(self, files=None, *, name="repo", kind="GitRepository", namespace=None, labels=None):
        source = Source(self.api, self.artifact_server, kind, name, namespace or self.namespace, labels)
        if files is not None:
            source.commit(files)
        return source

    def manifest(self, source, *, name="app", namespace=None, labels=None, annotations=None, **spec):
        """A Kustomization's manifest. `source` is a Source or a sourceRef. None leaves a default out of the spec.

        The intervals are long, so that only an event can make a test pass.
        """
        namespace = namespace or self.namespace
        defaults = {"interval": "1h", "path": "./", "prune": True, "targetNamespace": namespace}
        spec = {"sourceRef": source.ref if isinstance(source, Source) else source, **defaults, **spec}
        metadata = {"namespace": namespace, "labels": labels, "annotations": annotations}
        return manifests.manifest(API_VERSION, "Kustomization", name, {"spec": _set(spec)}, **_set(metadata))

    def kustomization(self, source, **options):
        """Creates a Kustomization. The options are those of `manifest`."""
        self.use_controller()
        metadata = self.api.create(self.manifest(source, **options))["metadata"]
        known = source if isinstance(source, Source) else None
        return Kustomization(self.api, metadata["name"], metadata["namespace"], known)

    def deploy(self, files, *, name="app", **options):
        """Creates a source with these files and a Kustomization of it, and waits until that is Ready."""
        kustomization = self.kustomization(self.source(files, name=name), name=name, **options)
        kustomization.wait_ready()
        return kustomization

    def use_controller(self):
        """The controller that this test started last, or else the shared one, started if need be."""
        if self._private:
            return self._private[-1]
        return self._shared if self._shared.running else self._shared.restart()

    controller = property(use_controller)

    def start_controller(self, *flags, env=None, kubeconfig=None, program=None, wait=True):
        """Stops the shared controller, and starts one for this test alone. A test may start several."""
        self._shared.kill()
        folder = self._folder / f"controller-{len(self._private)}"
        controller = Controller(folder, kubeconfig or self.plane.controller_kubeconfig, flags, env, program)
        self._private.append(controller)
        return controller.start(wait)

    def report(self):
        """Titled texts that help to explain a failure."""
        for controller in (self._shared, *self._private):
            if text := controller.log_text:
                yield f"log of {controller.folder.name}", text[-20_000:]

    def close(self):
        """Ends the test's controllers and Kustomizations. Fails if a controller had crashed."""
        try:
            for controller in (self._shared, *self._private):
                controller.check()
        finally:
            for controller in self._private:
                controller.kill()
            if not self._shared.running:
                self._shared.kill()
            with self.api:
                self._clear_cluster()

    def _clear_cluster(self):
        for kind in ADMISSION_KINDS:
            self.api.request("DELETE", self.api.path(kind))
        for service in self.api.list("APIService", labelSelector="!kube-aggregator.kubernetes.io/automanaged"):
            self.api.force_delete("APIService", service["metadata"]["name"])
        eventually(lambda: not self._delete_all(KIND), what="all Kustomizations to go")
        for kind in SOURCE_PLURALS:
            self._delete_all(kind)
        self.artifact_server.archives.clear()

    def _delete_all(self, kind):
        objects = self.api.list(kind, "")
        for obj in objects:
            self.api.force_delete(kind, obj["metadata"]["name"], obj["metadata"]["namespace"])
        return objects


def _set(fields):
    return {name: value for name, value in fields.items() if value is not None}
