"""The Pods of workloads, and what is wrong with them."""

import asyncio
import contextlib
from collections.abc import Iterable

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.diagnose.objects import CONCURRENT_READS, PODS, Observed
from kustos.diagnose.reader import Reader
from kustos.diagnose.unhealthy import pod_trouble
from kustos.kube.errors import KubeError


class PodRow(msgspec.Struct, frozen=True):
    name: str
    # Ready, NotReady or Succeeded.
    state: str
    message: str
    restarts: int

    @classmethod
    def of(cls, pod: Json) -> "PodRow":
        status, trouble = pod.get("status") or {}, pod_trouble(pod)
        state = "NotReady" if trouble else "Succeeded" if status.get("phase") == "Succeeded" else "Ready"
        restarts = sum(each.get("restartCount", 0) for each in status.get("containerStatuses") or ())
        return cls(pod["metadata"]["name"], state, trouble, restarts)


async def pods_by_workload(
    reader: Reader, ks: Kustomization, objects: Iterable[Observed]
) -> dict[ObjectRef, list[PodRow]]:
    """Returns each workload's Pods, those in trouble first. A workload whose Pods cannot be read is left out."""
    workloads = [each for each in objects if each.pod_selector]
    if not workloads:
        return {}
    target, slots = await reader.target_of(ks), asyncio.Semaphore(CONCURRENT_READS)
    found = {}

    async def read(workload: Observed) -> None:
        with contextlib.suppress(KubeError):
            async with slots:
                pods = await target.select(PODS, workload.ref.namespace, selector=workload.pod_selector)
            found[workload.ref] = sorted(map(PodRow.of, pods), key=lambda pod: (not pod.message, pod.name))

    await asyncio.gather(*map(read, workloads))
    return found
