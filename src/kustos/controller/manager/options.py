"""What an operator can set about the process, as against the reconciler."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.kube.lease import LeaseTimes


class Address(NamedTuple):
    """An empty host is every interface; port 0 is any free port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ProcessOptions:
    metrics_address: Address | None = None
    health_address: Address | None = None
    events_addr: str = ""
    leader_election: bool = False
    # Only compare with another controller. That takes no lease and sends no events.
    shadow: bool = False
    release_on_exit: bool = True
    lease_times: LeaseTimes = field(default_factory=LeaseTimes)
