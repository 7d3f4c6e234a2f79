"""Wall time, and the CPU, memory and requests of a stretch of work. It reads /proc, so it needs Linux."""

import asyncio
import contextlib
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client import REGISTRY

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
SAMPLE_EVERY = 0.25

_REQUESTS = re.compile(r"^apiserver_request_total\{(.*)\} (\S+)$", re.MULTILINE)
# What the API server asks of itself, and the long-lived watches.
_BACKGROUND = re.compile(r'resource="(leases|endpoints|endpointslices|ipaddresses|servicecidrs)"|verb="WATCH"|/readyz')


@dataclass
class Reading:
    seconds: float = 0.0
    requests: int = 0
    server_cpu: float = 0.0
    controller_cpu: float = 0.0
    peak_mib: float = 0.0
    notes: dict = field(default_factory=dict)


def family(pid):
    """A process and all its descendants."""
    pids = [pid] if pid else []
    for each in pids:
        for children in Path(f"/proc/{each}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                pids += map(int, children.read_text().split())
    return pids


def _sum_over(pid, read):
    total = 0
    for each in family(pid):
        with contextlib.suppress(OSError):
            total += read(Path(f"/proc/{each}"))
    return total


def cpu_seconds(pid):
    """Children that have ended count too."""
    return (
        _sum_over(pid, lambda proc: sum(map(int, (proc / "stat").read_text().rpartition(")")[2].split()[11:15])))
        / TICKS
    )


def resident_mib(pid):
    return _sum_over(pid, lambda proc: int((proc / "statm").read_text().split()[1])) * PAGE / 2**20


def private_mib(pid):
    """Leaves out the pages of files, which the kernel drops and reads again as it likes."""

    def pages(proc):
        _, resident, of_files, *_ = map(int, (proc / "statm").read_text().split())
        return resident - of_files

    return _sum_over(pid, pages) * PAGE / 2**20


def open_files(pid):
    return _sum_over(pid, lambda proc: len(list((proc / "fd").iterdir())))


def open_sockets(pid):
    return _sum_over(
        pid, lambda proc: sum(str(each.readlink()).startswith("socket:") for each in (proc / "fd").iterdir())
    )


async def _requests_of_others(client):
    text = (await client.request("GET", "/metrics", accept="text/plain")).decode()
    served = sum(float(count) for labels, count in _REQUESTS.findall(text) if not _BACKGROUND.search(labels))
    own = next(each for each in REGISTRY.collect() if each.name == "rest_client_requests")
    return served - sum(sample.value for sample in own.samples if sample.name.endswith("_total"))


@contextlib.asynccontextmanager
async def measure(rig):
    """The clock stops at the end of the block. The counters wait for the Events that are still on their way."""
    reading = Reading()

    async def sample():
        while True:
            reading.peak_mib = max(reading.peak_mib, resident_mib(rig.contender.pid))
            await asyncio.sleep(SAMPLE_EVERY)

    async def counters():
        requests = await _requests_of_others(rig.client) + rig.contender.requests
        return requests, cpu_seconds(rig.plane.apiserver_pid), cpu_seconds(rig.contender.pid)

    before, sampler, started = await counters(), asyncio.create_task(sample()), time.monotonic()
    try:
        yield reading
        reading.seconds = time.monotonic() - started
        if not reading.notes.pop("keeps running", False):
            await rig.quiet()
    finally:
        sampler.cancel()
    requests, reading.server_cpu, reading.controller_cpu = (
        b - a for a, b in zip(before, await counters(), strict=True)
    )
    reading.requests = round(requests)
