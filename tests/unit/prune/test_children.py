import math

import pytest
from msgspec.structs import replace

from kustos.api.prune_record import Cause, Deferral, PruneRecord, short_hash
from kustos.api.refs import CRD_KIND, RBAC_GROUP
from kustos.prune.children import (
    containers_used_by,
    has_work_left,
    is_stuck,
    keeps_a_container_of,
    objects_needed_by,
    patience_for,
)
from tests.unit.prune.builders import kustomization, ref

HOME = ref("team", "", "Namespace")
ACCOUNT = ref("deployer", kind="ServiceAccount")
REMOTE = {"kubeConfig": {"secretRef": {"name": "spoke"}}}


def test_only_a_child_that_is_going_to_delete_has_work_left():
    child = kustomization("child")
    finalized = replace(child, metadata=replace(child.metadata, finalizers=()))
    idle = finalized, kustomization("child", prune=False), kustomization("child", suspend=True)
    assert has_work_left(child)
    assert not any(map(has_work_left, idle))


@pytest.mark.parametrize(
    ("deleted", "reason", "generation", "causes", "stuck"),
    [
        (True, "PruneFailed", 2, [Cause.DELETE_FAILED, Cause.UNREADABLE], True),
        (True, "ReconciliationFailed", 2, [], True),
        (False, "PruneFailed", 2, [Cause.DELETE_FAILED], False),
        (True, "PruneFailed", 1, [Cause.DELETE_FAILED], False),
        (True, "BuildFailed", 2, [], False),
        (True, None, 2, [], False),
        (True, "PruneFailed", 2, [Cause.AWAITING_APPROVAL], False),
        (True, "PruneFailed", 2, [Cause.DELETE_FAILED, Cause.SIBLING_BROKEN], False),
    ],
)
def test_a_child_is_stuck_once_only_failures_are_left(deleted, reason, generation, causes, stuck):
    record = PruneRecord(deferrals=tuple(Deferral(each, ("object",)) for each in causes))
    ready = reason and {"reason": reason, "observedGeneration": generation}
    assert is_stuck(kustomization("child", deleted=deleted, record=record, ready=ready)) is stuck


@pytest.mark.parametrize(
    ("fields", "failure", "waited", "expected"),
    [
        ({"deleted": False, "prune": False}, "denial", 1000, True),
        ({"prune": False}, None, 0, False),
        (REMOTE, None, 1000, True),
        ({}, "denial", 19, True),
        ({}, "denial", 20, False),
        (REMOTE, "denial", 20, False),
        ({}, "outage", 1000, True),
        (REMOTE, "outage", 59, True),
        (REMOTE, "outage", 60, False),
    ],
)
def test_how_long_a_parent_waits_for_a_child(fields, failure, waited, expected):
    ready = failure and {"reason": "PruneFailed", "observedGeneration": 2}
    child = kustomization("child", ready=ready, timeout="60s", **{"deleted": True} | fields)
    if failure == "outage":
        (failed,) = child.status.conditions
        conditions = failed, replace(failed, type="Reconciling", status="True")
        child = replace(child, status=replace(child.status, conditions=conditions))
    assert (waited < patience_for(child)) is expected


@pytest.mark.parametrize(
    ("cause", "seconds"),
    [
        (Cause.TRANSFERRING, 20),
        (Cause.OUTSIDE_NAMESPACE, 20),
        (Cause.HAS_CONTENTS, 60),
        (Cause.AWAITING_APPROVAL, math.inf),
        (Cause.SIBLING_BROKEN, math.inf),
        (Cause.NEEDED_BY_CHILD, math.inf),
        (Cause.OWN_RIGHTS, 20),
        (Cause.CLAIMS_UNKNOWN, math.inf),
    ],
)
def test_how_long_a_parent_waits_for_a_denied_child_that_has_another_deferral(cause, seconds):
    record = PruneRecord(deferrals=(Deferral(Cause.DELETE_FAILED, ("one",)), Deferral(cause, ("other",))))
    ready = {"reason": "PruneFailed", "observedGeneration": 2}
    assert patience_for(kustomization("child", deleted=True, record=record, ready=ready, timeout="60s")) == seconds


@pytest.mark.parametrize(
    ("spec", "default_account", "needed"),
    [
        ({}, "", set()),
        ({}, "deployer", {ACCOUNT}),
        ({"serviceAccountName": "deployer"}, "default", {ACCOUNT}),
        ({"kubeConfig": {"secretRef": {"name": "far"}}}, "", {ref("far", kind="Secret")}),
        ({"kubeConfig": {"configMapRef": {"name": "far"}}}, "", {ref("far")}),
    ],
)
def test_a_child_needs_its_namespace_account_and_kubeconfig(spec, default_account, needed):
    assert set(objects_needed_by(kustomization("child", **spec), {}, default_account)) == {HOME, *needed}


@pytest.mark.parametrize(
    ("namespace", "subject", "grants"),
    [
        ("shop", {"kind": "ServiceAccount", "name": "deployer", "namespace": "team"}, True),
        ("team", {"kind": "ServiceAccount", "name": "deployer"}, True),
        ("shop", {"kind": "ServiceAccount", "name": "deployer"}, False),
        ("team", {"kind": "ServiceAccount", "name": "viewer"}, False),
        ("shop", {"kind": "Group", "name": "system:serviceaccounts:team"}, True),
        ("shop", {"kind": "Group", "name": "system:serviceaccounts"}, True),
        ("shop", {"kind": "Group", "name": "system:authenticated"}, True),
        ("shop", {"kind": "Group", "name": "system:serviceaccounts:shop"}, False),
        ("shop", {"kind": "User", "name": "system:serviceaccount:team:deployer"}, True),
        ("team", {"kind": "User", "name": "deployer"}, False),
    ],
)
@pytest.mark.parametrize("role_kind", ["Role", "ClusterRole"])
def test_a_child_needs_the_bindings_and_roles_of_its_account(namespace, subject, grants, role_kind):
    binding = ref("binding", namespace, "RoleBinding", RBAC_GROUP)
    role = ref("role", namespace if role_kind == "Role" else "", role_kind, RBAC_GROUP)
    bindings = {
        binding: {"subjects": [subject], "roleRef": {"kind": role_kind, "name": "role"}},
        binding._replace(name="empty"): {"roleRef": {"kind": role_kind, "name": "unused"}},
    }
    needed = set(objects_needed_by(kustomization("child"), bindings, "deployer"))
    assert needed - {HOME, ACCOUNT} == ({binding, role} if grants else set())


@pytest.mark.parametrize(
    ("kept", "cause", "holds"),
    [
        (ref("shop", "", "Namespace"), Cause.HAS_CONTENTS, True),
        (ref("shop", "", "Namespace"), Cause.TRANSFERRING, False),
        (ref("bank", "", "Namespace"), Cause.HAS_CONTENTS, False),
        (ref("widgets.example.com", "", *reversed(CRD_KIND)), Cause.HAS_CONTENTS, True),
        (ref("widgets.example.org", "", *reversed(CRD_KIND)), Cause.HAS_CONTENTS, False),
    ],
)
def test_a_kept_container_may_hold_the_objects_of_another(kept, cause, holds):
    keeper = kustomization(
        "keeper", has=[kept], record=PruneRecord(deferrals=(Deferral(cause, (short_hash(kept.id),)),))
    )
    user = kustomization("user", has=[ref("w", "shop", "Widget", "example.com")])
    assert keeps_a_container_of(keeper, user) is holds


def test_a_child_uses_the_namespaces_and_kinds_of_its_objects_in_this_cluster():
    has = [ref("w", "shop", "Widget", "example.com"), "unparsable"]
    assert containers_used_by(kustomization("child", has=has)) == {"shop", ("example.com", "Widget")}
    assert containers_used_by(kustomization("child", has=has, kubeConfig={"secretRef": {"name": "far"}})) == set()
