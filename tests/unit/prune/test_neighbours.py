"""Which other Kustomizations have a say about an object."""

from dataclasses import dataclass, field, replace

import pytest

from kustos.api.meta import Key
from kustos.api.prune_record import Cause, Deferral, FilesSeen, PruneRecord, short_hash
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource
from kustos.prune.facts import Claims, Other
from kustos.prune.neighbours import Neighbours
from kustos.prune.outlook import Outlook, Unrenderable, Want
from tests.unit.prune.builders import OTHER, cache_of, candidate, commit, kustomization, namespace, ref

A = candidate("a")
APP = kustomization("app")
SIBLING = kustomization("other")
TENANT = kustomization("other", serviceAccountName="tenant")
WANTED, DOUBTED = Claims(wanted_by={A.ref: [OTHER]}), Claims(doubted_by={A.ref: [OTHER]})


@dataclass(frozen=True)
class Client:
    """Knows every kind. A right is an account, a verb, a namespace and a name, which is empty for all names."""

    rights: tuple = ()
    uids_by_group: dict = field(default_factory=dict)
    refusal: int = 0
    account: str = ""
    questions: list = field(default_factory=list)

    @property
    def discovery(self):
        return self

    def known(self, group, kind):
        return Resource(group, "v1", kind, f"{kind.lower()}s")

    def impersonating(self, user):
        return replace(self, account=user.rpartition(":")[2])

    async def may(self, verb, resource, key):
        self.questions.append(key)
        if self.refusal:
            raise ApiError(self.refusal, b"")
        return (self.account, verb, *key) in self.rights

    async def request(self, method, path, **_):
        assert path == "/readyz"

    async def find(self, resource, key, metadata_only):
        if self.refusal:
            raise ApiError(self.refusal, b"")
        uid = self.uids_by_group.get(resource.group)
        return uid and {"metadata": {"uid": uid}}


def neighbours(me=APP, others=(), **client):
    return Neighbours(me, Client(**client), cache_of(me, *others), "")


async def claims(*wants, broken=(), of=(A,), earlier=None, leaving=(), pending="", **options):
    earlier = {A.ref: earlier} if earlier else {}
    return await neighbours(**options).claims(Outlook(wants, broken, pending), of, earlier, commit(5), leaving)


def broken(ks=SIBLING, since=6):
    return [Unrenderable(ks, "files", FilesSeen("files", commit(since), commit(6)))]


def deferring(cause, *refs, **fields):
    return PruneRecord(deferrals=(Deferral(cause, tuple(short_hash(each.id) for each in refs)),), **fields)


@pytest.mark.parametrize(
    ("claimant", "client", "counts"),
    [
        (SIBLING, {}, True),
        (TENANT, {}, False),
        (TENANT, {"rights": [("tenant", "patch", "team", "")]}, True),
        (TENANT, {"rights": [("tenant", "patch", "team", "a")]}, True),
        (TENANT, {"rights": [("tenant", "patch", "team", "b"), ("tenant", "get", "team", "")]}, False),
        (TENANT, {"rights": [("tenant", "patch", "shop", "")]}, False),
        (TENANT, {"refusal": 403}, True),
        (kustomization("other", annotations={"kustos/limit-to-namespace": "true"}), {}, True),
        (kustomization("other", annotations={"kustos/limit-to-namespace": "true"}, targetNamespace="shop"), {}, False),
    ],
)
async def test_only_one_that_could_apply_an_object_wants_it_or_raises_doubt(claimant, client, counts):
    assert await claims(Want(claimant, A.ref), **client) == (WANTED if counts else Claims())
    assert await claims(broken=broken(claimant), **client) == (DOUBTED if counts else Claims())


async def test_one_that_tracks_objects_is_powerless_only_if_it_could_apply_none_of_them():
    both = [A.ref, ref("b")]
    others = [kustomization(name, has=both, serviceAccountName=name) for name in ("none", "first", "second")]
    rights = [("first", "patch", "team", "a"), ("second", "patch", "team", "b")]
    assert await neighbours(others=others, rights=rights).powerless(both) == {Key("team", "none")}


async def test_a_failed_question_is_no_answer():
    with pytest.raises(ApiError):
        await claims(Want(TENANT, A.ref), refusal=503)


@pytest.mark.parametrize("code", [401, 500, 503])
async def test_a_failed_read_does_not_tell_an_object_from_its_namesake_in_another_group(code):
    with pytest.raises(ApiError):
        await claims(Want(SIBLING, ref("a", group="example.com")), refusal=code)


async def test_one_question_answers_for_a_whole_kind():
    many, questions = [candidate(name) for name in "abc"], []
    wants = [Want(TENANT, each.ref) for each in many]
    result = await claims(*wants, of=many, rights=[("tenant", "patch", "team", "")], questions=questions)
    assert (len(result.wanted_by), questions) == (3, [Key("team", "")])


@pytest.mark.parametrize(
    ("subject", "spelling", "uid", "same"),
    [
        (A, ref("a", "shop"), None, False),
        (A, ref("a", kind="Secret"), None, False),
        (namespace("shop"), ref("shop", "team", "Namespace"), None, True),
        (A, ref("a", group="example.com"), A.uid, True),
        (A, ref("a", group="example.com"), "another", False),
        (A, ref("a", group="example.com"), None, False),
    ],
)
async def test_a_want_is_for_the_live_object_however_it_is_spelt(subject, spelling, uid, same):
    result = await claims(Want(SIBLING, spelling), of=[subject], uids_by_group={"example.com": uid})
    assert result.wanted_by == ({subject.ref: [OTHER]} if same else {})


@pytest.mark.parametrize("claimant", [kustomization("other", suspend=True), kustomization("other", has=[A.ref])])
async def test_a_claimant_that_is_suspended_or_tracks_the_object_is_not_at_work_on_it(claimant):
    result = await claims(Want(claimant, A.ref), others=[claimant])
    assert result.wanted_by == {A.ref: [replace(OTHER, active=False, tracks=not claimant.spec.suspend)]}


async def test_its_own_newer_render_counts_unless_it_is_deleted():
    assert await claims(Want(APP, A.ref)) == Claims(wanted_again={A.ref})
    assert await claims(Want(APP, A.ref), me=kustomization("app", deleted=True)) == Claims()


async def test_half_of_the_answers_is_none():
    assert await claims(Want(SIBLING, A.ref), pending="rendering") == Claims(unknown="rendering")
    result = await claims(Want(TENANT, A.ref, rights_pending=True), broken=broken())
    assert ("about to get the right" in result.unknown, result.doubted_by) == (True, {})


@pytest.mark.parametrize(
    ("earlier", "since", "doubt"),
    [
        (None, 6, True),
        (None, 5, False),
        ({"waiting_on": (short_hash(OTHER.key),)}, 1, True),
        ({"waiting_on": (short_hash("team/third"),)}, 6, False),
        ({"undecided": True, "left_after": commit(2)}, 3, True),
        ({"undecided": True, "left_after": commit(2)}, 2, False),
    ],
)
async def test_doubt_is_judged_once_and_then_lasts(earlier, since, doubt):
    earlier = earlier and Deferral(Cause.CLAIMS_UNKNOWN, (), **earlier)
    assert await claims(broken=broken(since=since), earlier=earlier) == (DOUBTED if doubt else Claims())


CHILD = kustomization("other", parent="parent")


@pytest.mark.parametrize(
    ("parent", "doubt"),
    [
        ({}, True),
        ({"deleted": True}, False),
        ({"deleted": True, "prune": False}, True),
        ({"record": deferring(Cause.SIBLING_BROKEN, CHILD.ref)}, False),
        ({"record": deferring(Cause.TRANSFERRING, CHILD.ref)}, True),
    ],
)
async def test_one_that_its_parent_is_deleting_raises_no_doubt(parent, doubt):
    others = [CHILD, kustomization("parent", has=[CHILD.ref], **parent)]
    assert await claims(broken=broken(CHILD), others=others) == (DOUBTED if doubt else Claims())


async def test_one_that_this_prune_deletes_raises_no_doubt_unless_another_parent_takes_it_over():
    parent = kustomization("parent", parent="app", has=[CHILD.ref])
    known = {"of": [A, candidate(parent.ref)], "leaving": [parent, CHILD], "others": [parent, CHILD]}
    assert await claims(broken=broken(CHILD) + broken(APP), **known) == Claims()
    result = await claims(Want(kustomization("third"), parent.ref), broken=broken(CHILD), **known)
    assert result.doubted_by[A.ref] == [OTHER]


INSIDE = ref("a", "shop")
WAITS_FOR_APP = deferring(Cause.NEEDED_BY_CHILD, INSIDE, children=(short_hash(APP.key),))


@pytest.mark.parametrize(
    ("name", "fields", "holds"),
    [
        ("other", {}, True),
        ("other", {"deleted": True}, True),
        ("other", {"has": [A.ref]}, False),
        ("other", {"serviceAccountName": "tenant"}, False),
        ("other", {"kubeConfig": {"secretRef": {"name": "far"}}}, False),
        ("other", {"record": WAITS_FOR_APP}, False),
        ("other", {"record": WAITS_FOR_APP, "has": [INSIDE, ref("b", "shop")]}, True),
        ("shop/resident", {}, False),
        ("leaving", {}, False),
    ],
)
async def test_who_holds_a_namespace(name, fields, holds):
    other = kustomization(name, **{"has": [INSIDE], **fields})
    me = kustomization("app", has=[INSIDE])
    found = await neighbours(me, [other]).holders(namespace("shop"), [kustomization("leaving")])
    assert found == ([Other(other.key, active=other.is_deleting)] if holds else [])


@pytest.mark.parametrize(
    ("name", "rights", "visible"),
    [("team/other", [], True), ("rival/other", [], False), ("rival/other", [("tenant", "get", "rival", "")], True)],
)
async def test_a_tenant_sees_its_own_namespace_and_what_it_may_read(name, rights, visible):
    me = kustomization("app", serviceAccountName="tenant")
    assert (await neighbours(me, rights=rights).other(kustomization(name))).visible is visible
