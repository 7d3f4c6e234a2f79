from types import SimpleNamespace

import pytest

from kustos.api.objects import DesiredObject
from kustos.check.kinds import judge_unserved

SERVED = {
    ("networking.k8s.io", "Ingress"),
    ("scheduling.k8s.io", "PodGroup"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("eks.aws.example.com", "Cluster"),
}
DISCOVERY = SimpleNamespace(
    known=lambda group, kind: (group, kind) in SERVED and SimpleNamespace(api_version=f"{group}/v1", version="v1"),
    kinds_in=lambda group: [kind for each, kind in SERVED if each == group],
    groups_with=lambda kind: [group for group, each in SERVED if each == kind],
)


@pytest.mark.parametrize(
    ("api_version", "kind", "code"),
    [
        ("network.k8s.io/v1", "Ingress", "unknown-kind"),
        ("kustomize.toolkit.flux.io/v1", "Kustomization", "unknown-kind"),
        ("Example.com/v1", "Backup", "unknown-kind"),
        ("example.com/v1.", "Backup", "unknown-kind"),
        ("v1", "Ingress", "unknown-kind"),
        ("example.com/v1", "Backup", "no-crd"),
        ("config.openshift.io/v1", "Ingress", "no-crd"),
        ("scheduling.x-k8s.io/v1alpha1", "PodGroup", "no-crd"),
        ("ecs.aws.example.com/v1", "Cluster", "no-crd"),
    ],
)
def test_a_slip_in_the_group_is_told_from_a_missing_crd(api_version, kind, code):
    obj = DesiredObject.of({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}})
    assert judge_unserved(obj, DISCOVERY, ()).code == code
