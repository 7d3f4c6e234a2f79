"""A handle on one Kustomization."""

import uuid

from tests.support.waiting import TIMEOUT, eventually

API_VERSION = "kustomize.toolkit.fluxcd.io/v1"
KIND = "Kustomization.kustomize.toolkit.fluxcd.io"


def condition_of(obj, condition_type="Ready"):
    """The condition, or {} where there is none."""
    return next((c for c in obj.get("status", {}).get("conditions", ()) if c["type"] == condition_type), {})


class Kustomization:
    """Every read goes to the API server. The waits return the object, or the condition, that ended them."""

    def __init__(self, api, name, namespace=None, source=None):
        self.api, self.name, self.namespace, self.source = api, name, namespace or api.namespace, source

    def get(self):
        return self.api.get(KIND, self.name, self.namespace)

    @property
    def status(self):
        return self.get().get("status", {})

    def condition(self, condition_type="Ready"):
        return condition_of(self.get(), condition_type)

    @property
    def inventory(self):
        """The entries' ids, each `namespace_name_group_Kind`."""
        return {entry["id"] for entry in self.status.get("inventory", {}).get("entries") or ()}

    @property
    def inventory_names(self):
        """The entries as `Kind/name`."""
        return {f"{entry.rpartition('_')[2]}/{'_'.join(entry.split('_')[1:-2])}" for entry in self.inventory}

    def patch(self, **spec):
        """Merges into the spec; None removes a field."""
        return self.api.patch(KIND, self.name, {"spec": spec}, self.namespace)

    def annotate(self, annotations):
        return self.api.patch(KIND, self.name, {"metadata": {"annotations": annotations}}, self.namespace)

    def request_reconcile(self):
        token = uuid.uuid4().hex
        self.annotate({"reconcile.fluxcd.io/requestedAt": token})
        return token

    def reconcile(self, timeout=TIMEOUT):
        """Requests a run, and waits until it has ended, well or badly."""
        token = self.request_reconcile()
        return self.wait(
            lambda obj: obj["status"]["lastHandledReconcileAt"] == token and condition_of(obj)["status"] != "Unknown",
            timeout,
            "the requested run",
        )

    def wait(self, accept, timeout=TIMEOUT, what="a condition"):
        """Waits until `accept(object)` is true."""
        __tracebackhide__ = True

        def accepted():
            obj = self.get()
            assert accept(obj), condition_of(obj)
            return obj

        return eventually(accepted, timeout, f"{what} of Kustomization {self.namespace}/{self.name}")

    def wait_ready(self, revision=None, timeout=TIMEOUT):
        """Waits until the current spec is Ready at the revision: by default the last one committed to its source."""
        __tracebackhide__ = True
        revision = revision or (self.source and self.source.revision)

        def is_ready(obj):
            return (
                condition_of(obj).get("status") == "True"
                and obj["status"].get("observedGeneration") == obj["metadata"]["generation"]
                and revision in (None, obj["status"].get("lastAppliedRevision"))
            )

        return self.wait(is_ready, timeout, f"Ready at {revision}")

    def wait_reason(self, reason, containing="", *, condition="Ready", timeout=TIMEOUT):
        """Waits until the condition has this reason, for the current spec, with that text in its message."""
        __tracebackhide__ = True

        def has_reason(obj):
            found = condition_of(obj, condition)
            return (
                found.get("reason") == reason
                and containing in found["message"]
                and found.get("observedGeneration") == obj["metadata"]["generation"]
            )

        return condition_of(self.wait(has_reason, timeout, f"{condition} {reason} {containing!r}"), condition)

    def events(self):
        return self.api.events("Kustomization", self.name, self.namespace)

    def wait_event(self, containing="", *, reason=None, timeout=TIMEOUT):
        """The latest Event with that text and reason, once there is one."""
        __tracebackhide__ = True

        def latest():
            events = self.events()
            matches = [e for e in events if containing in e["message"] and reason in (None, e["reason"])]
            assert matches, [(e["reason"], e["message"]) for e in events]
            return matches[-1]

        return eventually(latest, timeout, f"an Event {reason or ''} {containing!r}")

    def delete(self, wait=True):
        self.api.delete(KIND, self.name, self.namespace)
        if wait:
            self.api.wait_gone(KIND, self.name, self.namespace)
