"""Leader election on a Lease, by the rules of Kubernetes' own clients, so that we can take turns with them."""

import asyncio
import hashlib
import math
import random
import socket
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import structlog

from kustos.api.meta import Json, Key
from kustos.api.names import CONTROLLER
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import LEASES

log = structlog.get_logger()

RELEASE_TIMEOUT = 5.0


class LeaseLost(KubeError):
    pass


@dataclass(frozen=True)
class LeaseTimes:
    """The times of leader election, in seconds.

    Others wait `duration` for a silent leader, which gives up sooner, after `renew_deadline`.
    """

    duration: float = 35.0
    renew_deadline: float = 30.0
    retry_period: float = 5.0


def lease_name(shard_selector: str) -> str:
    name = f"{CONTROLLER}-leader-election"
    return f"{name}-{hashlib.sha256(shard_selector.encode()).hexdigest()[:8]}" if shard_selector else name


class Lease:
    def __init__(self, client: Client, key: Key, times: LeaseTimes) -> None:
        self.key = key
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client
        self._times = times
        self._clock = asyncio.get_running_loop().time
        self._ours: Json | None = None  # As we last wrote it.
        self._safe_until = -math.inf
        # Clocks differ between machines, so a holder's silence is timed on ours, from when we saw it last write.
        self._seen: Json = {}
        self._seen_at = 0.0

    def check(self) -> None:
        """Raises unless nobody else can be leading. It needs no task to have run, so it holds after a freeze too."""
        if self._clock() >= self._safe_until:
            raise LeaseLost(f"the lease {self.key} was not renewed in time")

    async def acquire(self) -> None:
        while not await self._try_claim():
            await asyncio.sleep(self._times.retry_period * random.uniform(1, 1.2))

    async def hold(self) -> None:
        """Renews for as long as it can, then raises LeaseLost."""
        while True:
            try:
                async with asyncio.timeout_at(self._safe_until):
                    await asyncio.sleep(self._times.retry_period)
                    while not await self._try_claim():
                        if (holder := self._seen.get("holderIdentity")) and holder != self.identity:
                            raise LeaseLost(f"the lease {self.key} was taken by {holder}")
                        await asyncio.sleep(min(1.0, self._times.retry_period))
            except TimeoutError:
                self._safe_until = -math.inf
                raise LeaseLost(f"the lease {self.key} was not renewed in time") from None
            except LeaseLost:
                self._safe_until = -math.inf
                raise

    async def release(self) -> None:
        """Lets the next leader start at once. Call it only when all writing has stopped."""
        self._safe_until = -math.inf
        try:
            async with asyncio.timeout(RELEASE_TIMEOUT):
                while (lease := await self._client.find(LEASES, self.key)) and self._is_ours(lease):
                    try:
                        await self._write(lease, {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _now()})
                        return
                    except ApiError as error:
                        if error.code != 409:  # A renewal that we gave up on may still land.
                            raise
        except (KubeError, TimeoutError) as error:
            log.error("failed to release the lease", lease=str(self.key), error=str(error) or "timed out")

    async def _try_claim(self) -> bool:
        started = self._clock()
        try:
            # One request that hangs must leave time for another.
            async with asyncio.timeout(self._times.renew_deadline / 2):
                claimed = await self._claim()
        except (KubeError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.code == 409):
                log.error("failed to claim the lease", lease=str(self.key), error=str(error) or "timed out")
            return False
        if claimed:
            self._safe_until = started + self._times.renew_deadline
        return claimed

    async def _claim(self) -> bool:
        lease, self._ours = self._ours, None
        lease = lease or await self._client.find(LEASES, self.key)
        spec = (lease or {}).get("spec", {})
        if spec != self._seen:
            self._seen, self._seen_at = spec, self._clock()
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._times.duration),
            "renewTime": _now(),
        }
        if lease is None:
            spec = claim | {"acquireTime": _now(), "leaseTransitions": 0}
            new = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": {"name": self.key.name}, "spec": spec}
            self._ours = await self._client.create(LEASES, self.key.namespace, new)
            return True
        if not self._is_ours(lease):
            if spec.get("holderIdentity") and self._clock() < self._seen_at + spec.get("leaseDurationSeconds", 0):
                return False
            claim |= {"acquireTime": _now(), "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        self._ours = await self._write(lease, claim)
        return True

    def _is_ours(self, lease: Json) -> bool:
        return bool(lease.get("spec", {}).get("holderIdentity") == self.identity)

    async def _write(self, lease: Json, changes: Json) -> Json:
        """Updates the lease. The resourceVersion in `lease` makes this fail if anyone has written since it was read."""
        body = lease | {"spec": lease.get("spec", {}) | changes}
        reply = await self._client.request("PUT", LEASES.path(*self.key), body=body, attempts=1)
        try:
            return msgspec.json.decode(reply, type=Json)
        except msgspec.DecodeError as error:
            raise KubeError("the server's answer is not a Lease") from error


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
