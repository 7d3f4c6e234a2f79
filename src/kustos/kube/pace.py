"""How many requests are worth having in flight to one API server."""

import asyncio
import contextlib
import math
from collections.abc import Iterator

MOST_IN_FLIGHT = 64
# Over all clusters. One process cannot use more, and each takes a socket and a handshake.
MOST_IN_ALL = 192
# A server that answers faster than this is busy rather than far away, and more requests would only queue there.
NEARBY = 0.003
# One more request is in flight for each such share of the round trip that is spent on the network.
SECONDS_PER_REQUEST = 0.0005
# The fastest answer of this long ago is forgotten, in case the route has changed.
MEMORY = 300.0


class Pace:
    """Grows with the server's distance, shrinks when it sheds load, and is split between those who use it.

    The distance is taken from the fastest recent answer, so that a server which is slow from overload does not look far
    away. A 429 halves a ceiling, which then grows back by one for each ceiling's worth of answers, as in TCP.
    """

    def __init__(self, beside: "Pace | None" = None) -> None:
        """A pace that is made `beside` another shares the process's limit with it."""
        # The paces that have users at present.
        self._in_use: set[Pace] = beside._in_use if beside else set()
        # The fastest answer of the present period, and of the one before.
        self._fastest = (math.inf, math.inf)
        self._period_ends = 0.0
        self._ceiling = float(MOST_IN_FLIGHT)
        self._halved_at = -math.inf
        self._users = 0

    def record(self, started: float, code: int) -> None:
        """Notes an answer to a request that was sent at `started`, by the event loop's clock."""
        now = asyncio.get_running_loop().time()
        if code == 429:
            # The requests that were in flight together are refused together, which counts once.
            if started > self._halved_at:
                self._ceiling, self._halved_at = max(min(self._ceiling, self._worthwhile()) / 2, 1), now
            return
        if now >= self._period_ends:
            self._fastest, self._period_ends = (math.inf, self._fastest[0]), now + MEMORY
        self._fastest = min(self._fastest[0], now - started), self._fastest[1]
        self._ceiling = min(self._ceiling + 1 / self._ceiling, MOST_IN_FLIGHT)

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        """Counts the caller among those who get a share."""
        self._users += 1
        self._in_use.add(self)
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._in_use.remove(self)

    def share(self, usual: int) -> int:
        """Returns how many requests one user may have in flight. That is below `usual` only after a 429."""
        users = max(self._users, 1)
        wanted = max(usual, int(min(self._worthwhile(), MOST_IN_ALL / max(len(self._in_use), 1))) // users)
        return wanted if self._ceiling >= MOST_IN_FLIGHT else max(min(wanted, int(self._ceiling) // users), 1)

    def _worthwhile(self) -> float:
        fastest = min(self._fastest)
        on_the_network = 0 if fastest == math.inf else max(fastest - NEARBY, 0)
        return min(4 + on_the_network / SECONDS_PER_REQUEST, MOST_IN_FLIGHT)
