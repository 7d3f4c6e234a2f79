import msgspec
import pytest

from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import NO_EXTENSIONS, PruneLimit, Requirement, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.refs import ObjectRef


def parse(annotations, **spec):
    spec = {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": "repo"}, **spec}
    metadata = {"name": "app", "namespace": "team", "annotations": annotations}
    return extensions_of(msgspec.convert({"metadata": metadata, "spec": spec}, Kustomization))


def test_other_annotations_and_the_defaults_mean_nothing():
    defaults = {"kustos/drift": "correct", "kustos/plan": "false", "kustos/limit-to-namespace": "false"}
    assert parse({"example.com/kustos": "x", **defaults}) == NO_EXTENSIONS


def test_wait_for_matches_by_kind_and_optionally_by_group():
    extensions = parse({"kustos/wait-for": "Job,\n Service.serving.knative.dev,"})
    kinds = [("batch", "Job"), ("serving.knative.dev", "Service"), ("", "Service"), ("batch", "CronJob")]
    assert [extensions.waits_for(ObjectRef("ns", "a", *kind)) for kind in kinds] == [True, True, False, False]


def test_depends_on():
    text = "- {apiVersion: apps/v1, kind: Deployment, name: db, namespace: data, readyExpr: 'true'}"
    (requirement,) = parse({"kustos/depends-on": text}).depends_on
    assert requirement == Requirement(ObjectRef("data", "db", "apps", "Deployment"), "v1", "true")


@pytest.mark.parametrize(("text", "most"), [("0", 0), ("3", 3), ("0%", 0), ("25%", 2), ("30%", 3), ("100%", 10)])
def test_the_largest_prune_of_ten_objects_that_a_limit_allows(text, most):
    limit = PruneLimit.parse(text)
    assert (max(count for count in range(11) if limit.allows(count, 10)), str(limit)) == (most, text)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("drift", value) for value in ("", "Watch")),
        *(("prune-limit", value) for value in ("", "-1", "1.5", "101%", "\u0663")),
        *(("wait-for", value) for value in ("", "deployment", "apps/Deployment")),
        *(("depends-on", value) for value in ("", "[", "[" * 5000, "- {kind: A, name: a}", "- 2025-13-45")),
        *(("depends-on", value) for value in ("- !!bool name", "- !!timestamp name", "- !!timestamp {=: a}")),
        ("depends-on", "- {apiVersion: v1, kind: A, name: a, readyexpr: 'true'}"),
        ("depends-on", "- {apiVersion: v1, kind: A, name: ''}"),
        ("windows", ""),
        ("substitute", "true"),
        ("limit-to-namespace", "team"),
        ("plan", "1"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_value_is_named(key, value):
    with pytest.raises(InvalidAnnotation, match=f"annotation kustos/{key} has the invalid value"):
        parse({f"kustos/{key}": value})


@pytest.mark.parametrize(
    ("annotations", "spec", "cause"),
    [
        ({"Kustos/Drift": "watch"}, {}, "did you mean kustos/drift"),
        ({"kustos/zzz": ""}, {}, "the known ones are"),
        ({"kustos/plan": "true"}, {}, "needs spec.suspend"),
    ],
)
def test_unknown_keys_and_bad_combinations(annotations, spec, cause):
    with pytest.raises(InvalidAnnotation, match=cause):
        parse(annotations, **spec)
