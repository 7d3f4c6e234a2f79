"""Kustomizations in all the states that the status page has to show. Its tests share them."""

from tests.support.manifests import config_map, deployment, manifest, secret, service_account

MARKUP = "<img src=x onerror=\"document.title='run'\"><b id=injected>"
LONG = "payments-reconciliation-service"
RBAC = "rbac.authorization.k8s.io/v1"


def stall(api, name, message="timed out", namespace=None):
    api.wait_for("Deployment", name, namespace)
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "message": message}
    api.set_status("Deployment", name, {"observedGeneration": 1, "conditions": [stuck]}, namespace)


def add_pod(api, name, app, reason, message, namespace=None):
    api.wait_for("ServiceAccount", "default", namespace)
    spec = {"spec": {"containers": [{"name": app, "image": "app:1"}]}}
    api.create(manifest("v1", "Pod", name, spec, labels={"app": app}, namespace=namespace or api.namespace))
    state = {"waiting": {"reason": reason, "message": message}}
    container = {"name": app, "image": "app:1", "imageID": "", "ready": False, "restartCount": 3, "state": state}
    api.set_status("Pod", name, {"containerStatuses": [container]}, namespace)


def fail_source(api, source, message):
    condition = {"type": "Ready", "status": "False", "reason": "AuthenticationFailed", "message": message}
    api.set_status(
        source.kind, source.name, {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    )


def viewer_token(api, *rules):
    """Returns the token of a user who may read Kustomizations and these (group, plural) pairs, in one namespace."""
    api.create(service_account("viewer"))
    allowed = [
        {"apiGroups": [group], "resources": [plural], "verbs": ["get", "list", "watch"]}
        for group, plural in [("kustomize.toolkit.fluxcd.io", "kustomizations"), *rules]
    ]
    api.create(manifest(RBAC, "Role", "viewer", {"rules": allowed}))
    subject = {"kind": "ServiceAccount", "name": "viewer", "namespace": api.namespace}
    api.create(
        manifest(RBAC, "RoleBinding", "viewer", {"roleRef": {"kind": "Role", "name": "viewer"}, "subjects": [subject]})
    )
    return api.service_account_token("viewer")


class Incident:
    """A test may change only the Kustomizations that no other test looks at."""

    def __init__(self, flux):
        self.flux, self.api, self.namespace = flux, flux.api, flux.namespace
        self.other_namespace = flux.new_namespace("other")
        api, source = flux.api, flux.source()
        webhooks = manifest(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", flux.unique("policies")
        )
        source.commit(
            {
                "db/all.yaml": [deployment("db"), secret("login", {"password": "hunter2-hunter2"})],
                "web/a.yaml": config_map("web"),
                "parent/child.yaml": flux.manifest(source, name="child", path="./broken"),
                "broken/a.yaml": "a: [",
                "unwatched/all.yaml": [deployment("api"), config_map("api"), webhooks],
            }
        )
        self.ks = {
            name: flux.kustomization(source, **{"name": name, "path": f"./{name}", **spec})
            for name, spec in {
                "db": {"wait": True},
                "web": {"dependsOn": [{"name": "db"}]},
                "parent": {},
                "unwatched": {},
                "hen": {"dependsOn": [{"name": "egg"}]},
                "egg": {"dependsOn": [{"name": "hen"}]},
                "farm": {"dependsOn": [{"name": "hen"}]},
            }.items()
        }
        for namespace, stage in (
            (self.namespace, "production"),
            (self.namespace, "staging"),
            (self.other_namespace, "production"),
        ):
            flux.kustomization(source, name=f"{LONG}-{stage}", namespace=namespace, suspend=True)
        locked = flux.deploy({"a.yaml": config_map("locked-out")}, name="locked-out").source
        api.patch(locked.kind, locked.name, {"spec": {"url": "https://bot:hunter2@git.example.com/fleet"}})
        fail_source(api, locked, "https://bot:hunter2@git.example.com/fleet: authentication required")
        stall(api, "db", MARKUP)
        stall(api, "api")
        add_pod(api, "api-1", "api", "CrashLoopBackOff", "back-off 40s")
        self.viewer_token = viewer_token(api, ("apps", "deployments"))
        for name in ("hen", "egg", "farm", "web"):
            self.ks[name].wait_reason("DependencyNotReady")

    def id(self, name):
        return f"{self.namespace}/{name}"
