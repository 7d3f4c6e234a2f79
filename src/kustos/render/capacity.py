"""How many workers and how much memory rendering may use, from the container's limits."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_MIB = 1 << 20


@dataclass(frozen=True, slots=True)
class Capacity:
    workers: int
    slow_workers: int
    """Further workers, for the builds that take long or wait on the network."""
    worker_bytes: int
    cache_bytes: int
    slow_after: float = 1.0
    """The seconds after which a build counts as slow."""

    @classmethod
    def detect(cls, cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> "Capacity":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        for folder in _own_cgroups(cgroups, membership):
            quota = _numbers(folder / "cpu.max") or [
                *_numbers(folder / "cpu/cpu.cfs_quota_us"),
                *_numbers(folder / "cpu/cpu.cfs_period_us"),
            ]
            if len(quota) == 2:
                cores = min(cores, math.ceil(quota[0] / quota[1]))
            limits = _numbers(folder / "memory.max") or _numbers(folder / "memory/memory.limit_in_bytes")
            memory = min([memory, *limits])
        affordable = memory // (256 * _MIB)
        return cls(
            workers=max(1, min(cores, affordable, 8)),
            slow_workers=max(1, min(affordable - 1, 16)),
            worker_bytes=worker_bytes_for(memory),
            cache_bytes=min(memory // 4, 1024 * _MIB),
        )


def worker_bytes_for(memory: int) -> int:
    """Returns how much one build may take in a container with this limit."""
    return max(256 * _MIB, min(memory // 2, 4096 * _MIB))


def _own_cgroups(root: Path, membership: Path) -> Iterator[Path]:
    """Yields the control groups whose limits apply.

    A container sees its own group as the root. Elsewhere the limit may be on any group above the process.
    """
    yield root
    for line in _read(membership).splitlines():
        if line.startswith("0::/"):
            own = Path(line.removeprefix("0::/"))
            yield from (root / group for group in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """Returns the positive numbers in a file. No limit is written `max` or `-1`."""
    return [int(word) for word in _read(file).split() if word.isdecimal() and int(word)]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
