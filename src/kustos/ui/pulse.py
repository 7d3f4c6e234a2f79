"""Asks the API server every few seconds whether it still answers.

A watch is silent both when nothing changes and when the network has gone, so only a request can tell the two apart.
"""

import asyncio
import time

from kustos.kube.client import METADATA_LIST, Client
from kustos.kube.errors import KubeError, has_code
from kustos.kube.resource import KUSTOMIZATIONS

PAUSE_SECONDS = 1.5
TIMEOUT_SECONDS = 5.0


class Pulse:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._path = KUSTOMIZATIONS.path(namespace)
        self._failure = ""
        # By the wall clock, which goes on while a laptop sleeps and its connections die.
        self._answered_at = time.time()
        self._recovered = asyncio.Event()

    @property
    def problem(self) -> str:
        """Why what was read may be out of date. Empty while the server answers."""
        silence = time.time() - self._answered_at
        return self._failure or ("the API server does not answer" if silence > PAUSE_SECONDS + TIMEOUT_SECONDS else "")

    async def recovery(self) -> None:
        """Waits until the server answers again after a problem. Connections from before then may be dead."""
        await self._recovered.wait()

    async def run(self) -> None:
        """Asks until it is cancelled."""
        while True:
            failure = await self._ask()
            if not failure:
                if self.problem:
                    self._recovered.set()
                    self._recovered.clear()
                self._answered_at = time.time()
            self._failure = failure
            await asyncio.sleep(PAUSE_SECONDS)

    async def _ask(self) -> str:
        try:
            await self._client.request(
                "GET", self._path, params={"limit": "1"}, accept=METADATA_LIST, timeout=TIMEOUT_SECONDS, attempts=1
            )
        except KubeError as error:
            # A server that sheds load still serves its watches, and listing again would only add to the load.
            return "" if has_code(error, 429) else str(error)
        return ""
