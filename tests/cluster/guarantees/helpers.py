import time

from tests.support.controller import OTHER_PROGRAM
from tests.support.kustomization import KIND, Kustomization
from tests.support.manifests import config_map, manifest
from tests.support.waiting import eventually

OWNER = "kustomize.toolkit.fluxcd.io/name"
FORCE = {"kustomize.toolkit.fluxcd.io/force": "enabled"}
STATUS = {"plural": "kustomizations", "subresource": "status"}
ONLY_OURS = ("--audit-interval", "--verify-interval")


def flags(*wanted):
    """Upstream gets those that it has, the same four workers, and its gate for cancelling health checks."""
    if not OTHER_PROGRAM:
        return list(wanted)
    gates = "--feature-gates=CancelHealthCheckOnNewRevision=true"
    return ["--concurrent=4", gates, *(flag for flag in wanted if not flag.startswith(ONLY_OURS))]


def config_maps(*names, folder="", value="value"):
    return {f"{folder}/{name}.yaml".lstrip("/"): config_map(name, {"key": value}) for name in names}


def custom(group, kind, name, **metadata):
    return manifest(f"{group}/v1", kind, name, {"spec": {"size": 1}}, **metadata)


def uid(api, name, kind="ConfigMap", namespace=None):
    """Of an object that is not being deleted."""
    metadata = api.get(kind, name, namespace)["metadata"]
    assert "deletionTimestamp" not in metadata, f"{kind}/{name} is being deleted"
    return metadata["uid"]


def owner(api, name, kind="ConfigMap"):
    return api.get(kind, name)["metadata"]["labels"][OWNER]


def child(api, name, source):
    """A Kustomization that another applies, once it exists."""
    api.wait_for(KIND, name)
    return Kustomization(api, name, source=source)


def one_of(*values):
    return lambda value: value in values


def next_run(proxy, app):
    """A run that no request and no change of its files has asked for. Returns its dry-runs."""
    start = time.monotonic()
    app.source.update({"unread.txt": str(start)})
    app.wait(lambda obj: obj["status"]["lastAttemptedRevision"] == app.source.revision and is_over(obj))
    return proxy.seen(start, dry_run=True)


def is_over(obj):
    return all(each["status"] != "Unknown" for each in obj["status"]["conditions"])


def until_skipping(proxy, app):
    eventually(lambda: not next_run(proxy, app), what="a run with no dry-run")
