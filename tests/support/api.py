"""The tests' view of an API server."""

from kustos.localcluster.admin import Admin
from kustos.localcluster.crds import install_crds
from kustos.localcluster.errors import RequestFailed
from tests.support.waiting import TIMEOUT, eventually


class Api(Admin):
    """`Admin` (get, find, list, create, apply, patch, delete, request), and what tests add to it."""

    def __init__(self, plane, namespace="default", token=None):
        super().__init__(plane.server, token or plane.token, plane.ca_file, namespace)
        self.plane = plane

    def names(self, kind, namespace=None, **query):
        return {obj["metadata"]["name"] for obj in self.list(kind, namespace, **query)}

    def wait_for(self, kind, name, namespace=None, timeout=TIMEOUT):
        return eventually(lambda: self.find(kind, name, namespace), timeout, f"{kind}/{name} to exist")

    def wait_gone(self, kind, name, namespace=None, timeout=TIMEOUT):
        eventually(lambda: self.find(kind, name, namespace) is None, timeout, f"{kind}/{name} to go")

    def set_status(self, kind, name, status, namespace=None):
        return self.patch(kind, name, {"status": status}, namespace, subresource="status")

    def roll_out(self, name, namespace=None):
        """Reports a Deployment as available, which no controller does here."""
        deployment = self.wait_for("Deployment", name, namespace)
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        status = dict.fromkeys(counts, deployment["spec"]["replicas"]) | {
            "observedGeneration": deployment["metadata"]["generation"],
            "conditions": [
                {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ],
        }
        return self.set_status("Deployment", name, status, namespace)

    def events(self, kind, name, namespace=None):
        """The object's Events, oldest first."""
        events = self.list("Event", namespace, fieldSelector=f"involvedObject.kind={kind},involvedObject.name={name}")
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def install_crd(self, crd):
        install_crds(self, [crd])

    def service_account_token(self, name, namespace=None):
        path = f"{self.path('ServiceAccount', namespace)}/{name}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def force_delete(self, kind, name, namespace=None):
        """Deletes the object if it is there, whatever finalizers it has."""
        try:
            self.delete(kind, name, namespace)
            self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        except RequestFailed as error:
            if error.status != 404:
                raise
