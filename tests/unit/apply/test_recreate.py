"""Whether `force` may delete an object."""

import msgspec
import pytest

from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.apply.recreate import is_forced, objection_to_deleting, refusal_as_new
from kustos.kube.errors import ApiError
from kustos.kube.resource import CONFIG_MAPS
from tests.support.manifests import manifest

FORCE, NO_FORCE = ({"kustomize.toolkit.fluxcd.io/force": word} for word in ("enabled", "disabled"))
KEEP = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}


def obj(annotations=None, kind="ConfigMap", **body):
    return manifest("v1", kind, "a", body, namespace="team", annotations=annotations or {})


def refusal(code, message="", reason=""):
    return ApiError(code, msgspec.json.encode({"message": message, "reason": reason}))


def quota(requested, used, limited):
    return refusal(403, f"exceeded quota: q, requested: {requested}, used: {used}, limited: {limited}")


class Client:
    """Answers dry-run creates with these refusals in turn."""

    def __init__(self, *refusals, may_create=True, update=None):
        self.refusals, self.may_create, self.update, self.created = list(refusals), may_create, update, []

    async def dry_run_create(self, resource, namespace, body):
        self.created.append(body)
        raise self.refusals.pop(0)

    async def dry_run_apply(self, resource, key, body, manager):
        if self.update:
            raise self.update

    async def may(self, verb, resource, key):
        return self.may_create


EXISTS, TAKEN = refusal(409, reason="AlreadyExists"), refusal(400, "admission webhook: that host is taken")


@pytest.mark.parametrize(
    ("spec_force", "desired", "live", "error", "forced"),
    [
        (False, {}, {}, refusal(422), False),
        (True, {}, {}, refusal(422), True),
        (False, FORCE, {}, refusal(422), True),
        (False, {}, FORCE, refusal(422), True),
        (True, {}, {}, refusal(400, "the zone is immutable"), True),
        (True, {}, {}, refusal(403, "forbidden"), False),
        (True, {}, {}, refusal(503), False),
    ],
)
def test_what_asks_for_a_recreation(spec_force, desired, live, error, forced):
    assert is_forced(DesiredObject.of(obj(desired)), obj(live), error, spec_force=spec_force) is forced


@pytest.mark.parametrize(
    ("kind", "desired", "live", "objection"),
    [
        ("ConfigMap", {}, {}, ""),
        ("ConfigMap", NO_FORCE, FORCE, "force: disabled"),
        ("ConfigMap", {}, NO_FORCE, "force: disabled"),
        ("ConfigMap", FORCE, NO_FORCE, ""),
        ("ConfigMap", KEEP, {}, "opted out"),
        ("ConfigMap", {}, KEEP, "opted out"),
        ("ConfigMap", FORCE, KEEP, ""),
        ("PersistentVolumeClaim", {}, {}, "force: enabled"),
        ("PersistentVolume", {}, {}, "force: enabled"),
        ("Namespace", {}, {}, "force: enabled"),
        ("PersistentVolumeClaim", FORCE, {}, ""),
    ],
)
async def test_what_must_stay(kind, desired, live, objection):
    old = obj(live, kind)
    result = await objection_to_deleting(Client(), ObjectRef.of(old), DesiredObject.of(obj(desired, kind)), old)
    assert objection in result
    assert bool(result) == bool(objection)


@pytest.mark.parametrize(
    ("new", "old", "client", "recreates"),
    [
        (EXISTS, None, {}, True),
        (refusal(422, "a typo"), refusal(422, "a typo"), {}, False),
        (refusal(500, "a webhook is down"), refusal(500, "a webhook is down"), {}, False),
        (TAKEN, TAKEN, {}, True),
        (refusal(422, str(TAKEN)), refusal(422, str(TAKEN)), {}, True),
        (TAKEN, EXISTS, {}, False),
        (TAKEN, refusal(400, "another reason"), {}, False),
        (TAKEN, TAKEN, {"may_create": False}, False),
        (TAKEN, TAKEN, {"update": TAKEN}, False),
        (quota("pods=1", "pods=1", "pods=1"), quota("pods=1", "pods=1", "pods=1"), {}, True),
        (quota("pods=1", "pods=2", "pods=1"), quota("pods=1", "pods=2", "pods=1"), {}, False),
        (quota("memory=1Gi", "memory=600Mi", "memory=1Gi"), quota("memory=600Mi", "-", "-"), {}, True),
        (quota("memory=1Gi", "memory=600Mi", "memory=1G"), quota("memory=600Mi", "-", "-"), {}, False),
        (quota("cpu=1500m,pods=1", "cpu=1,pods=1", "cpu=2,pods=1"), quota("cpu=500m,pods=1", "-", "-"), {}, True),
        (quota("cpu=1501m,pods=1", "cpu=1,pods=1", "cpu=2,pods=1"), quota("cpu=500m,pods=1", "-", "-"), {}, False),
        (quota("cpu=3", "cpu=1", "cpu=2"), EXISTS, {}, False),
    ],
)
async def test_a_refusal_counts_unless_the_old_object_alone_causes_it(new, old, client, recreates):
    result = await refusal_as_new(Client(new, old, **client), CONFIG_MAPS, DesiredObject.of(obj()), obj())
    assert result is (None if recreates else new)


@pytest.mark.parametrize(
    ("live", "desired", "tried"),
    [
        ({"clusterIP": "10.0.0.1"}, {"clusterIP": "10.0.0.1"}, {}),
        ({"clusterIP": "10.0.0.1"}, {"clusterIP": "10.0.0.2"}, {"clusterIP": "10.0.0.2"}),
        ({"clusterIP": "None"}, {"clusterIP": "None"}, {"clusterIP": "None"}),
        ({"healthCheckNodePort": 1}, {"healthCheckNodePort": 1}, {}),
        (
            {"ports": [{"nodePort": 1}]},
            {"ports": [{"port": 80, "nodePort": 2}, {"port": 81, "nodePort": 1}]},
            {"ports": [{"port": 80, "nodePort": 2}, {"port": 81}]},
        ),
    ],
)
async def test_a_service_is_tried_without_the_addresses_that_it_holds_itself(live, desired, tried):
    client, new = Client(EXISTS), DesiredObject.of(obj(kind="Service", spec=desired))
    await refusal_as_new(client, CONFIG_MAPS, new, obj(kind="Service", spec=live))
    assert client.created[0]["spec"] == {"ports": []} | tried
