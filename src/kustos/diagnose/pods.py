"""The Pods of workloads, and what is wrong with them."""

import asyncio
from collections.abc import Iterable

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.diagnose.objects import CONCURRENT_READS, Observed, pods_of
from kustos.diagnose.reader import Reader
from kustos.diagnose.unhealthy import pod_trouble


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
    reader: Reader, ks: Kustomization, objects: Iterable[Observed], most: int | None = None
) -> dict[ObjectRef, list[PodRow]]:
    """Returns the Pods of the first `most` workloads among the objects, those in trouble first."""
    workloads = [each for each in objects if each.pod_selector][:most]
    if not workloads:
        return {}
    target, slots = await reader.target_of(ks), asyncio.Semaphore(CONCURRENT_READS)

    async def read(workload: Observed) -> tuple[ObjectRef, list[PodRow]]:
        async with slots:
            pods = await pods_of(target, workload.ref.namespace, workload.pod_selector)
        return workload.ref, sorted(map(PodRow.of, pods), key=lambda pod: (not pod.message, pod.name))

    return dict(await asyncio.gather(*map(read, workloads)))
