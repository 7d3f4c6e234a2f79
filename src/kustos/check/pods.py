"""Pod Security and policies on Pods, which in a cluster refuse only a workload's Pods, long after it was applied."""

from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.check.fields import Trail, value_at
from kustos.check.verdict import Outcome, Verdict
from kustos.kube.client import Cluster
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource

_PODS = Resource("", "v1", "Pod", "pods")
_POD_MAKER = "system:serviceaccount:kube-system:replicaset-controller"
_TEMPLATES: dict[tuple[str, str], Trail] = {
    **{("apps", kind): ("spec", "template") for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")},
    ("batch", "Job"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
}


async def judge_pod(cluster: Cluster, ref: ObjectRef, workload: Json) -> list[Verdict]:
    """Dry-runs the Pod that a valid workload would make."""
    trail = _TEMPLATES.get(ref.group_kind)
    if trail is None:
        return []
    template = value_at(workload, trail)
    claims = [each["metadata"].get("name") for each in workload["spec"].get("volumeClaimTemplates") or ()]
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in claims]
    volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    metadata = {part: value_at(template, ("metadata", part)) for part in ("labels", "annotations")}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"name": ref.name},
        "spec": template["spec"] | {"volumes": volumes or None},
    }
    try:
        await cluster.tenant(_POD_MAKER).dry_run_create(_PODS, ref.namespace, pod)
    except ApiError as refusal:
        if refusal.transient:
            raise
        # A webhook may complete a Pod, so one that is merely invalid here is no finding.
        for sign, code in (("violates PodSecurity", "pod-security"), ("ValidatingAdmissionPolicy '", "policy")):
            if sign in str(refusal):
                cause = str(refusal)[str(refusal).index(sign) :]
                return [Verdict(Outcome.FINDING, code, f"its Pods would be refused: {cause}", (*trail, "spec"))]
    return []
