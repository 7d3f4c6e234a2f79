"""What a rollback keeps, what `kustos/protect` holds, and what does not count against a prune limit."""

import pytest

from kustos.api.extensions import PruneLimit, parse_kinds
from kustos.api.meta import Key
from kustos.api.prune_record import KEEP_PREFIX, Cause, approval_token
from kustos.api.refs import ObjectRef
from kustos.apply.contents import container_of
from kustos.prune.facts import Candidate, Claims, Guard, Other, PruneFacts
from kustos.prune.rules import decide

OWNER = Key("team", "app")
MAP = ObjectRef("shop", "settings", "", "ConfigMap")
CLAIM = ObjectRef("shop", "data", "", "PersistentVolumeClaim")
SHOP, OTHER = (ObjectRef("", name, "", "Namespace") for name in ("shop", "other"))
CRD = ObjectRef("", "things.example.com", "apiextensions.k8s.io", "CustomResourceDefinition")
CRD_BODY = {"spec": {"group": "example.com", "names": {"kind": "Thing"}}}
OLD, NEW = (MAP._replace(name=f"settings-{suffix}") for suffix in ("5g2k8b7mtd", "h9c6f4t2bk"))


def verdicts(*refs, **known):
    candidates = [Candidate(ref, OWNER, container=container_of(ref, CRD_BODY)) for ref in refs]
    decision = decide(PruneFacts(OWNER, candidates, **known))
    found = {each: why.cause for each, why in decision.defer.items()}
    for name, group in (
        ("delete", decision.delete),
        ("release", decision.release),
        ("hold", decision.awaiting_approval),
    ):
        assert not found.keys() & set(group)
        found |= dict.fromkeys(group, name)
    return [found[each] for each in candidates]


def guard(limit="", protect="", approval=""):
    return Guard(
        PruneLimit.parse(limit) if limit else None,
        3,
        "uid",
        approval,
        protected=parse_kinds(protect) if protect else (),
    )


def token(*refs):
    return approval_token("uid", [ref.id for ref in refs])


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        (MAP, "delete"),
        (CLAIM._replace(group="example.com"), "delete"),
        (CLAIM, Cause.HOLDS_DATA),
        (ObjectRef("", "disk", "", "PersistentVolume"), Cause.HOLDS_DATA),
        (SHOP, Cause.HOLDS_DATA),
        (CRD, Cause.HOLDS_DATA),
        (ObjectRef("team", "child", "kustomize.toolkit.fluxcd.io", "Kustomization"), Cause.HOLDS_DATA),
    ],
)
def test_a_rollback_keeps_what_holds_data(ref, expected):
    assert verdicts(ref, rolling_back=True) == [expected]
    assert verdicts(ref) == ["delete"]


def test_a_rollback_is_under_the_other_rules():
    moved = Claims(wanted_by={CLAIM: [Other(Key("team", "taker"))]})
    assert verdicts(CLAIM, rolling_back=True, claims=moved) == [Cause.TRANSFERRING]
    assert verdicts(CLAIM, MAP, rolling_back=True, guard=guard("0")) == [Cause.HOLDS_DATA, "hold"]
    assert verdicts(CLAIM, MAP, rolling_back=True, disabled="prune is off") == ["release", "release"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (guard(protect="Secret"), "delete delete delete delete"),
        (guard(protect="PersistentVolumeClaim.example.com"), "delete delete delete delete"),
        (guard(protect="PersistentVolumeClaim"), "delete hold hold delete"),
        (guard(protect="Namespace"), "delete delete hold hold"),
        (guard(protect="Namespace, PersistentVolumeClaim"), "delete hold hold hold"),
        (guard("9", "PersistentVolumeClaim"), "delete hold hold delete"),
        (guard("3", "PersistentVolumeClaim"), "hold hold hold hold"),
        (guard("", "PersistentVolumeClaim", token(CLAIM, SHOP)), "delete delete delete delete"),
        (guard("", "PersistentVolumeClaim", token(CLAIM)), "delete hold hold delete"),
        (guard("3", "PersistentVolumeClaim", token(CLAIM, SHOP)), "hold hold hold hold"),
        (guard("", "PersistentVolumeClaim", KEEP_PREFIX + token(CLAIM, SHOP)), "delete release release delete"),
        (guard("0", "", KEEP_PREFIX + token(MAP, CLAIM, SHOP, OTHER)), "release release release release"),
        (guard("0", "", KEEP_PREFIX + token(MAP)), "hold hold hold hold"),
    ],
)
def test_protected_kinds_and_the_answers_to_a_hold(settings, expected):
    assert verdicts(MAP, CLAIM, SHOP, OTHER, guard=settings) == expected.split()


@pytest.mark.parametrize(
    ("old", "new", "protect", "expected"),
    [
        (OLD, NEW, "", "delete"),
        (OLD._replace(kind="Secret"), NEW._replace(kind="Secret"), "", "delete"),
        (OLD, NEW, "ConfigMap", "hold"),
        (OLD, MAP, "", "hold"),
        (OLD, NEW._replace(namespace="other"), "", "hold"),
        (OLD, NEW._replace(kind="Secret"), "", "hold"),
        (OLD, NEW._replace(name="prices-h9c6f4t2bk"), "", "hold"),
        (OLD._replace(kind="Service"), NEW._replace(kind="Service"), "", "hold"),
        (MAP._replace(name="settings-production"), MAP._replace(name="settings-preproduct"), "", "hold"),
    ],
)
def test_a_generated_object_that_has_a_successor_does_not_count(old, new, protect, expected):
    assert verdicts(old, listed={new}, guard=guard("25%", protect)) == [expected]
