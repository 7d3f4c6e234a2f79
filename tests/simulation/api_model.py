"""A model of an API server: versions, watches, finalizers, preconditions, RBAC, Namespaces and CRDs.

Its apply is a three-way merge with one manager. What server-side apply really does is tested in tests/cluster.
"""

import re
from typing import NamedTuple

import msgspec

from kustos.api.meta import timestamp
from kustos.api.refs import RBAC_GROUP
from kustos.kube.errors import ApiError
from kustos.kube.resource import (
    CONFIG_MAPS,
    CRDS,
    KUSTOMIZATIONS,
    NAMESPACES,
    SECRETS,
    SERVICE_ACCOUNTS,
    SOURCES,
    Resource,
)

ROLE_BINDINGS = Resource(RBAC_GROUP, "v1", "RoleBinding", "rolebindings")
BUILT_IN = (CONFIG_MAPS, SECRETS, NAMESPACES, SERVICE_ACCOUNTS, ROLE_BINDINGS, CRDS, KUSTOMIZATIONS, *SOURCES.values())
VERBS = ("get", "list", "watch", "create", "patch", "delete")
# The ClusterRoles that a RoleBinding can name. Each covers every kind.
ROLES = {"admin": VERBS, "view": VERBS[:3], "no-delete": VERBS[:5]}
ESTABLISHED = {"conditions": [{"type": name, "status": "True"} for name in ("Established", "NamesAccepted")]}
# An object with this data is refused.
INVALID = {"value": "invalid"}
encode, decode = msgspec.json.encode, msgspec.json.decode


class Address(NamedTuple):
    plural: str
    namespace: str
    name: str

    def __repr__(self):
        return "/".join(filter(None, self))


def address_of(obj):
    plural = re.sub("y$", "ie", obj["kind"].lower()) + "s"
    return Address(plural, obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def containers_of(address):
    """The addresses of the Namespace and the CRD that would take an object along."""
    crd = Address(CRDS.plural, "", f"{address.plural}.example.com")
    return Address(NAMESPACES.plural, "", address.namespace), crd


def refusal(code, reason, name=""):
    return ApiError(code, encode({"message": f"{reason} {name}", "reason": reason, "details": {"name": name}}))


class ApiModel:
    """`get`, `all`, `put` and `delete` are an administrator's. `answer` serves the controller."""

    def __init__(self, clock):
        self.objects = {}
        # Told the address and the object before each deletion that the controller causes, and the address that it
        # asked for, which differs for the contents of a Namespace or a CRD.
        self.on_delete = []
        self.mutations = 0
        self.log = []
        self.forgotten = 0
        self.streams = []
        self._clock = clock
        self._applied = {}
        self._starting_until = 0

    def get(self, address):
        return decode(self.objects[address]) if address in self.objects else None

    def all(self, plural):
        return {address: decode(body) for address, body in self.objects.items() if address.plural == plural}

    def put(self, obj):
        obj = obj | {"metadata": dict(obj["metadata"])}  # Tests share their manifests.
        address, metadata = address_of(obj), obj["metadata"]
        old = self.get(address)
        if obj == old:
            return obj
        metadata.setdefault("uid", f"uid-{len(self.log)}")
        metadata.setdefault("creationTimestamp", timestamp(self._clock()))
        metadata["resourceVersion"] = str(len(self.log) + 1)
        if address.plural == KUSTOMIZATIONS.plural:
            metadata["generation"] = metadata.get("generation", 0) + (not old or old["spec"] != obj["spec"])
        if address.plural == CRDS.plural:
            obj["status"] = ESTABLISHED
        if "deletionTimestamp" in metadata and not self._lingers(address, obj):
            self._remove(address, obj)
        else:
            self.objects[address] = encode(obj)
            self._record("MODIFIED", address, obj)
        return obj

    def delete(self, address):
        for each in self._contents(address):
            self.delete(each)
        obj = self.get(address)
        if obj and not self._lingers(address, obj):
            self._remove(address, obj)
        elif obj and "deletionTimestamp" not in (metadata := obj["metadata"]):
            metadata |= {"deletionTimestamp": timestamp(self._clock()), "generation": metadata.get("generation", 0) + 1}
            self.put(obj)

    def restart(self, starting_for=0):
        """Ends every watch, forgets the history that they would resume from, and serves no custom kind for a while."""
        self.forgotten = len(self.log)
        self._starting_until = self._clock() + starting_for
        for stream in self.streams:
            stream.put_nowait(None)

    def allows(self, user, verb, namespace):
        """The controller itself, which has no user name here, may do anything. So may an account named `admin`."""
        if not user or user.endswith(":admin"):
            return True
        return any(
            address.namespace == namespace
            and verb in ROLES[binding["roleRef"]["name"]]
            and user in (f"system:serviceaccount:{each['namespace']}:{each['name']}" for each in binding["subjects"])
            for address, binding in self.all(ROLE_BINDINGS.plural).items()
        )

    def answer(self, request):
        user, body = dict(request.headers).get("Impersonate-User"), request.body and decode(request.body)
        if request.path in ("/api", "/apis"):
            return _discovery(each for each in self._served() if (request.path == "/api") == (not each.group))
        if request.path == "/readyz":
            if self._clock() < self._starting_until:
                raise refusal(500, "InternalError")
            return "ok"
        address, params = route(request.path), request.params or {}
        if address.plural == "selfsubjectaccessreviews":
            asked = body["spec"]["resourceAttributes"]
            return {"metadata": {}, "status": {"allowed": self.allows(user, asked["verb"], asked["namespace"])}}
        if not self.allows(user, request.method.lower(), address.namespace):
            raise refusal(403, "Forbidden", address.name)
        self.require_served(address)
        if request.method == "POST":
            body["metadata"]["namespace"] = address.namespace
            if self.get(address_of(body)):
                raise refusal(409, "AlreadyExists", body["metadata"]["name"])
            return self.put(body)
        if not address.name:
            found = self.all(address.plural).items()
            items = [obj for at, obj in found if selects(address, params, at, obj["metadata"].get("labels") or {})]
            return {"metadata": {"resourceVersion": str(len(self.log))}, "items": items}
        obj = self.get(address)
        if request.method == "PATCH" and isinstance(body, dict):
            return self._apply(address, obj, body, dry_run="dryRun" in params)
        if obj is None:
            raise refusal(404, "NotFound", address.name)
        if request.method == "PATCH":
            return self.put(_patched(obj, body))
        if request.method == "DELETE":
            self._delete_as_asked(address, obj, body["preconditions"])
        return obj

    def require_served(self, address):
        if address.plural not in _BUILT_IN_PLURALS and not any(address.plural == r.plural for r in self._served()):
            raise refusal(404, "NotFound")

    def _served(self):
        yield from BUILT_IN
        for crd in self.all(CRDS.plural).values() if self._clock() >= self._starting_until else ():
            yield Resource(crd["spec"]["group"], "v1", crd["spec"]["names"]["kind"], crd["spec"]["names"]["plural"])

    def _apply(self, address, live, body, dry_run):
        if address.namespace and not live:
            namespace = self.get(containers_of(address)[0])
            if namespace is None:
                raise refusal(404, "NotFound", address.namespace)
            if "deletionTimestamp" in namespace["metadata"]:
                raise refusal(403, "Forbidden", address.name)
        if body.get("data") == INVALID:
            raise refusal(422, "Invalid", address.name)
        merged = _merged(live or {}, self._applied.get(address, {}), body)
        if dry_run:
            return merged
        self.mutations += 1
        self._applied[address] = body
        return self.put(merged)

    def _delete_as_asked(self, address, obj, preconditions):
        if any(obj["metadata"][field] != value for field, value in preconditions.items()):
            raise refusal(409, "Conflict", address.name)
        if address == (NAMESPACES.plural, "", "default"):
            raise refusal(403, "Forbidden", address.name)
        self.mutations += address.plural != SECRETS.plural  # A kept revision may go at any time.
        for doomed in (*self._contents(address), address):
            if "deletionTimestamp" not in (live := self.get(doomed))["metadata"]:
                for listener in self.on_delete:
                    listener(doomed, live, address)
        self.delete(address)

    def _contents(self, address):
        is_container = address.plural in (NAMESPACES.plural, CRDS.plural)
        return [each for each in self.objects if address in containers_of(each)] if is_container else []

    def _lingers(self, address, obj):
        return obj["metadata"].get("finalizers") or self._contents(address)

    def _remove(self, address, obj):
        del self.objects[address]
        self._applied.pop(address, None)
        obj["metadata"]["resourceVersion"] = str(len(self.log) + 1)
        self._record("DELETED", address, obj)
        for each in containers_of(address):
            container = self.get(each)
            if container and "deletionTimestamp" in container["metadata"] and not self._lingers(each, container):
                self._remove(each, container)

    def _record(self, event, address, obj):
        self.log.append((address, obj["metadata"].get("labels") or {}, encode({"type": event, "object": obj})))
        for stream in self.streams:
            stream.put_nowait(self.log[-1])


_BUILT_IN_PLURALS = {each.plural for each in BUILT_IN}


def route(path):
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    namespace = ""
    if parts[0] == "namespaces" and len(parts) > 2:
        namespace, parts = parts[1], parts[2:]
    return Address(parts[0], namespace, parts[1] if len(parts) > 1 else "")


def selects(scope, params, address, labels):
    if address.plural != scope.plural or scope.namespace not in ("", address.namespace):
        return False
    label, _, value = params.get("labelSelector", "").partition("=")
    name = params.get("fieldSelector", "").partition("=")[2]
    return name in ("", address.name) and (not label or (label in labels and value in ("", labels[label])))


def _merged(live, before, body):
    """What is applied now replaces what was applied before. Others' fields stay."""
    merged = dict(live)
    for name in {**before, **body}:
        new, old = body.get(name), before.get(name)
        if isinstance(old if new is None else new, dict):
            new = _merged(live.get(name) or {}, old or {}, new or {}) or new
        if new is None:
            merged.pop(name, None)
        else:
            merged[name] = new
    return merged


def _patched(obj, operations):
    for operation in operations:
        *path, last = (part.replace("~1", "/") for part in operation["path"].split("/")[1:])
        parent = obj
        for part in path:
            parent = parent.get(part, {})
        if operation["op"] == "test" and (parent.get(last) or None) != operation["value"]:
            raise refusal(422, "Invalid")
        if operation["op"] == "add":
            parent[last] = operation["value"]
        if operation["op"] == "remove":
            del parent[last]
    return obj


def _discovery(resources):
    def group(resource):
        scope = "Namespaced" if resource.namespaced else "Cluster"
        served = {"resource": resource.plural, "responseKind": {"kind": resource.kind}, "scope": scope, "verbs": VERBS}
        return {"metadata": {"name": resource.group}, "versions": [{"version": "v1", "resources": [served]}]}

    return {"kind": "APIGroupDiscoveryList", "items": [group(each) for each in resources]}
