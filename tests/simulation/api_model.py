"""A model of an API server, for the simulation alone: versions, watches, finalizers, preconditions and faults.

Its apply just replaces content. What server-side apply really does is tested in tests/cluster.
"""

import asyncio
import contextlib
from dataclasses import dataclass

import msgspec

from kustos.api.meta import timestamp
from kustos.kube.errors import ApiError, Unreachable
from kustos.kube.resource import CONFIG_MAPS, KUSTOMIZATIONS, NAMESPACES, SECRETS, SOURCES
from kustos.kube.transport import Response

RESOURCES = {each.plural: each for each in (CONFIG_MAPS, SECRETS, NAMESPACES, KUSTOMIZATIONS, *SOURCES.values())}
VERBS = ["get", "list", "watch", "create", "patch", "delete"]
encode, decode = msgspec.json.encode, msgspec.json.decode


def now():
    return timestamp(asyncio.get_running_loop().time())


def refusal(code, reason, name=""):
    return ApiError(code, encode({"message": f"{reason} {name}", "reason": reason, "details": {"name": name}}))


@dataclass
class Faults:
    """Probabilities."""

    lose_event: float = 0.0
    freeze_watch: float = 0.0
    refuse: float = 0.0
    lose_reply: float = 0.0
    delay: float = 0.0


class ApiModel:
    """Stands in for a Transport. Objects are keyed by plural, namespace and name."""

    host = "model"

    def __init__(self, random, on_delete=lambda key: None):
        self.random = random
        self.faults = Faults()
        self.objects = {}
        self.mutations = 0
        self.requests = 0
        self._on_delete = on_delete
        self._log = []
        self._forgotten = 0
        self._streams = []

    def get(self, key):
        return decode(self.objects[key]) if key in self.objects else None

    def all(self, plural):
        return {key: decode(body) for key, body in self.objects.items() if key[0] == plural}

    def put(self, key, obj):
        old, metadata = self.get(key), obj["metadata"]
        if obj == old:
            return obj
        metadata.setdefault("uid", f"uid-{len(self._log)}")
        metadata.setdefault("creationTimestamp", now())
        metadata["resourceVersion"] = str(len(self._log) + 1)
        if key[0] == "kustomizations":
            edited = not old or old["spec"] != obj["spec"]
            metadata["generation"] = metadata.get("generation", 0) + edited
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            self._remove(key, obj)
        else:
            self.objects[key] = encode(obj)
            self._record("MODIFIED", key, obj)
        return obj

    def delete(self, key):
        obj = self.get(key)
        if not obj["metadata"].get("finalizers"):
            self._remove(key, obj)
        elif "deletionTimestamp" not in obj["metadata"]:
            obj["metadata"] |= {"deletionTimestamp": now(), "generation": obj["metadata"]["generation"] + 1}
            self.put(key, obj)

    def restart(self):
        """Ends every watch, and forgets the history that they would resume from."""
        self._forgotten = len(self._log)
        for stream in self._streams:
            stream.put_nowait(None)

    def _remove(self, key, obj):
        del self.objects[key]
        obj["metadata"]["resourceVersion"] = str(len(self._log) + 1)
        self._record("DELETED", key, obj)

    def _record(self, event, key, obj):
        self._log.append((key, obj["metadata"].get("labels") or {}, encode({"type": event, "object": obj})))
        for stream in self._streams:
            stream.put_nowait(self._log[-1])

    def _chance(self, probability):
        return probability and self.random.random() < probability

    async def _travel(self):
        await asyncio.sleep(self.random.uniform(0, 8 if self._chance(self.faults.delay) else 0.02))

    async def send(self, request):
        self.requests += 1
        await self._travel()
        if self._chance(self.faults.refuse):
            raise refusal(*self.random.choice([(409, "Conflict"), (429, "TooManyRequests"), (500, ""), (503, "")]))
        reply = encode(self._answer(request))
        if request.method != "GET":
            await self._travel()
        if self._chance(self.faults.lose_reply):
            raise Unreachable("the reply was lost")
        return Response(200, reply, "")

    @contextlib.asynccontextmanager
    async def stream(self, request):
        since, queue = int(request.params["resourceVersion"]), asyncio.Queue()
        if since < self._forgotten:
            raise refusal(410, "Expired")
        for entry in self._log[since:]:
            queue.put_nowait(entry)
        self._streams.append(queue)
        try:
            yield self._lines(queue, _route(request.path)[0], request.params)
        finally:
            self._streams.remove(queue)

    async def _lines(self, queue, scope, params):
        while entry := await queue.get():
            key, labels, line = entry
            if not _selects(scope, params, key, labels) or self._chance(self.faults.lose_event):
                continue
            if self._chance(self.faults.freeze_watch):
                await asyncio.sleep(150)
                raise Unreachable("the watch fell silent")
            if self._chance(self.faults.delay):
                await self._travel()
            yield line

    def _answer(self, request):
        if request.path in ("/api", "/apis"):
            return _discovery(core=request.path == "/api")
        key, params = _route(request.path)[0], request.params or {}
        if not key[2]:
            found = self.all(key[0]).items()
            items = [obj for at, obj in found if _selects(key, params, at, obj["metadata"].get("labels") or {})]
            return {"metadata": {"resourceVersion": str(len(self._log))}, "items": items}
        obj, body = self.get(key), request.body and decode(request.body)
        if request.method == "PATCH" and isinstance(body, dict):
            return self._apply(key, obj, body, dry_run="dryRun" in params)
        if obj is None:
            raise refusal(404, "NotFound", key[2])
        if request.method == "PATCH":
            return self.put(key, _patched(obj, body))
        if request.method == "DELETE":
            if any(obj["metadata"][field] != value for field, value in body["preconditions"].items()):
                raise refusal(409, "Conflict", key[2])
            self.mutations += 1
            contents = [each for each in self.objects if key[0] == "namespaces" and each[1] == key[2]]
            for doomed in (*contents, key):
                self._on_delete(doomed)
                self.delete(doomed)
        return obj

    def _apply(self, key, live, body, dry_run):
        if key[1] and ("namespaces", "", key[1]) not in self.objects:
            raise refusal(404, "NotFound", key[1])
        merged = {**(live or {}), **body, "metadata": {**(live or {}).get("metadata", {}), **body["metadata"]}}
        if dry_run:
            return merged
        self.mutations += 1
        return self.put(key, merged)


def _route(path):
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    namespace = ""
    if parts[0] == "namespaces" and len(parts) > 2:
        namespace, parts = parts[1], parts[2:]
    return (parts[0], namespace, parts[1] if len(parts) > 1 else ""), parts[2:]


def _selects(scope, params, key, labels):
    label, _, value = params.get("labelSelector", "").partition("=")
    name = params.get("fieldSelector", "").partition("=")[2]
    labelled = not label or (label in labels and value in ("", labels[label]))
    return key[0] == scope[0] and scope[1] in ("", key[1]) and name in ("", key[2]) and labelled


def _patched(obj, operations):
    for operation in operations:
        *path, last = (part.replace("~1", "/") for part in operation["path"].split("/")[1:])
        parent = obj
        for part in path:
            parent = parent[part]
        if operation["op"] == "test" and (parent.get(last) or None) != operation["value"]:
            raise refusal(422, "Invalid")
        if operation["op"] == "add":
            parent[last] = operation["value"]
        if operation["op"] == "remove":
            del parent[last]
    return obj


def _discovery(core):
    def group(resource):
        scope = "Namespaced" if resource.namespaced else "Cluster"
        served = {"resource": resource.plural, "responseKind": {"kind": resource.kind}, "scope": scope, "verbs": VERBS}
        return {"metadata": {"name": resource.group}, "versions": [{"version": "v1", "resources": [served]}]}

    items = [group(each) for each in RESOURCES.values() if core == (not each.group)]
    return {"kind": "APIGroupDiscoveryList", "items": items}
