"""States, notes and graphs, from Kustomizations that are written out here."""

import random

import msgspec
import pytest

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diagnose.fleet import on_cycles
from kustos.diagnose.graph import GraphNode, as_dot, as_mermaid, needs_of, related_to
from kustos.diagnose.notes import notes_on
from kustos.diagnose.reader import Event, Reader
from kustos.diagnose.summary import summarize
from kustos.diagnose.unhealthy import pod_trouble
from kustos.diagnose.why import chain_from


def manifest(*conditions, name="app", generation=1, metadata=None, **spec):
    """A condition is written `Type=Status Reason`."""
    words = [condition.replace("=", " ").split() for condition in conditions]
    fixed = {"message": "text", "lastTransitionTime": "", "observedGeneration": 1}
    return {
        "metadata": {"name": name, "namespace": "ns", "generation": generation, **(metadata or {})},
        "spec": {"sourceRef": {"kind": "Bucket", "name": "b"}, "interval": "1h", "prune": True, **spec},
        "status": {"conditions": [dict(zip(("type", "status", "reason"), w, strict=True)) | fixed for w in words]},
    }


def ks(*conditions, **options):
    return msgspec.convert(manifest(*conditions, **options), Kustomization)


DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("kustomization", "phase"),
    [
        (ks(), "Progressing"),
        (ks("Ready=True ReconciliationSucceeded"), "Ready"),
        (ks("Ready=True ReconciliationSucceeded", generation=2), "Progressing"),
        (ks("Ready=False BuildFailed", generation=2), "Progressing"),
        (ks("Ready=False BuildFailed"), "Failed"),
        (ks("Ready=False HealthCheckCanceled"), "Progressing"),
        (ks("Ready=True OutsideWindow"), "Waiting"),
        (ks("Ready=False BuildFailed", suspend=True), "Suspended"),
        (ks("Stalled=True InvalidAnnotation", suspend=True), "Failed"),
        (ks("Ready=True ReconciliationSucceeded", metadata=DELETED), "Deleting"),
        (ks("Ready=False PruneFailed", metadata=DELETED), "Failed"),
    ],
)
def test_phases(kustomization, phase):
    assert summarize(kustomization).phase == phase


def test_every_setting_and_its_events_get_a_note():
    annotations = {
        "kustos/drift": "watch",
        "kustos/plan": "true",
        "kustos/prune-limit": "25%",
        "kustos/approve-prune": "0123",
        "kustos/depends-on": "[{apiVersion: v1, kind: Secret, name: s}]",
        "kustos/wait-for": "Deployment",
        "kustos/windows": "* * * * * 1h UTC",
        "kustos/substitute": "typed",
        "kustos/limit-to-namespace": "true",
    }
    reasons = ["DriftContested", "OwnershipConflict"]
    events = [Event("noon", True, reason, f"about {reason}", 1) for reason in [*reasons, "BuildWarning", "Progressing"]]
    kustomization = ks(metadata={"annotations": annotations}, suspend=True, dependsOn=[{"name": "base"}])
    assert [note.title for note in notes_on(kustomization, events)] == [*reasons, *annotations]
    assert needs_of(kustomization) == ("ns/base", "Secret s")


def test_a_bad_annotation_is_pointed_out_where_the_controller_ignores_it():
    (note,) = notes_on(ks("Ready=True Succeeded", metadata={"annotations": {"kustos/drift": "no"}}), [])
    assert (note.title, note.warning) == ("InvalidAnnotation", True)


async def test_a_chain_may_be_deeper_than_the_stack():
    class Chain(Reader):
        async def kustomization_json(self, key):
            if key.name == "3000":
                return manifest("Ready=False BuildFailed", name=key.name)
            return manifest(
                "Ready=False DependencyNotReady", name=key.name, dependsOn=[{"name": str(int(key.name) + 1)}]
            )

    reader = Chain(access=None, cluster=object())
    chain = await chain_from(reader, await reader.kustomization(Key("ns", "0")))
    assert [(finding.name, finding.depth) for finding in chain if finding.advice] == [("3000", 3000)]


@pytest.mark.parametrize(
    ("status", "trouble"),
    [
        ({"conditions": [{"type": "Ready", "status": "True"}]}, ""),
        ({"phase": "Succeeded"}, ""),
        ({"phase": "Running"}, "it is Running and not ready"),
        ({"phase": "Failed", "reason": "Evicted", "message": "no disk"}, "Evicted: no disk"),
        ({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}, "Unschedulable"),
        (
            {
                "initContainerStatuses": [
                    {
                        "name": "init",
                        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
                    }
                ],
                "containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "PodInitializing"}}}],
            },
            "container init: CrashLoopBackOff, exited with code 137 (OOMKilled)",
        ),
    ],
)
def test_pod_troubles(status, trouble):
    assert pod_trouble({"status": status}) == trouble


def test_related_nodes_leave_out_siblings_and_their_edges():
    needs = {"base": (), "a": ("base",), "sibling": ("base",), "top": ("a", "sibling")}
    nodes = related_to([GraphNode(name, "Ready", each) for name, each in needs.items()], "a")
    assert {node.id: node.depends_on for node in nodes} == {"base": (), "a": ("base",), "top": ("a",)}


def test_a_name_cannot_add_syntax_to_a_graph():
    nodes = [GraphNode('ns/"]\n<b>\\', "NotFound")]
    assert '  n0["ns/#34;#93;#10;#60;b#62;#92;<br/>NotFound"]:::NotFound' in as_mermaid(nodes).splitlines()
    assert r'  "ns/\"]?<b>\\" [label=' in as_dot(nodes)


@pytest.mark.parametrize("seed", range(20))
def test_the_members_of_cycles_are_those_that_reach_themselves(seed):
    rng = random.Random(seed)
    edges = {str(node): [str(rng.randrange(18)) for _ in range(rng.randrange(3))] for node in range(15)}

    def reached_from(start):
        found = list(edges[start])
        for node in found:
            found += [each for each in edges.get(node, ()) if each not in found]
        return found

    assert on_cycles(edges) == {node for node in edges if node in reached_from(node)}
