from tests.support.kustomization import Kustomization
from tests.support.manifests import manifest, service_account
from tests.support.waiting import eventually

FLUX = "kustomize.toolkit.fluxcd.io"
RBAC = "rbac.authorization.k8s.io"
KEEP = {f"{FLUX}/prune": "disabled"}
IGNORED = {f"{FLUX}/reconcile": "disabled"}
LIMIT = "kustos/prune-limit"
# It opens for one minute in four years.
CLOSED_WINDOW = {"kustos/windows": "0 3 29 2 * 1m UTC"}
TYPO = "a: ["


def is_alive(api, kind, name, namespace=None):
    obj = api.find(kind, name, namespace)
    return obj is not None and "deletionTimestamp" not in obj["metadata"]


def wait_deleted(api, kind, name, namespace=None):
    """Waits for the delete itself, since a Namespace takes seconds more to go."""
    eventually(lambda: not is_alive(api, kind, name, namespace), what=f"{kind}/{name} to be deleted")


def siblings(flux, source, *names, **spec):
    """Creates a Kustomization for each of these folders, and waits until all are Ready."""
    created = [flux.kustomization(source, name=name, path=name, **spec) for name in names]
    for each in created:
        each.wait_ready()
    return created


def applied_by_parent(api, name, source, namespace=None):
    api.wait_for(f"Kustomization.{FLUX}", name, namespace)
    return Kustomization(api, name, namespace, source)


def wait_deferred(ks, cause, containing=""):
    """Returns the message of the PruneDeferred condition."""
    return ks.wait_reason(cause, containing, condition="PruneDeferred")["message"]


def wait_nothing_deferred(ks):
    ks.wait_ready()
    eventually(lambda: not ks.condition("PruneDeferred"), what="the deferral to end")


def approve(ks):
    message = ks.wait_reason("PruneFailed", "is held")["message"]
    ks.annotate({"kustos/approve-prune": message.partition("(set ")[2].partition(")")[0]})


def account(namespace, *resources, within=None):
    """The ServiceAccount `tenant`, with all rights on these resources in one namespace, by default its own."""
    name, within = f"tenant-of-{namespace}", within or namespace
    rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["*"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": namespace}],
    }
    return [
        service_account("tenant", namespace=namespace),
        manifest(f"{RBAC}/v1", "Role", name, {"rules": rules}, namespace=within),
        manifest(f"{RBAC}/v1", "RoleBinding", name, binding, namespace=within),
    ]


def tenant(flux, name, *resources, within=None):
    """Creates a namespace with that account. Returns the options for a Kustomization that runs as it."""
    namespace = flux.new_namespace(name)
    for obj in account(namespace, *(resources or ["*"]), within=within):
        flux.api.create(obj)
    return {"namespace": namespace, "serviceAccountName": "tenant", "retryInterval": "1s"}
