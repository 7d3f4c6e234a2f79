import asyncio

import pytest

from kustos.credentials.cache import Expiring, ExpiringCache


class Issuer:
    def __init__(self, lifetime=100):
        self.now = 0
        self.issued = 0
        self._lifetime = lifetime

    def cache(self, size=10, duration=3600):
        return ExpiringCache(size, duration, lambda: self.now)

    async def __call__(self):
        await asyncio.sleep(0)
        self.issued += 1
        return Expiring(self.issued, self.now + self._lifetime)


@pytest.mark.parametrize(("duration", "renewed_at"), [(3600, 80), (10, 10)])
async def test_token_is_renewed_before_it_ends(duration, renewed_at):
    issuer = Issuer()
    cache = issuer.cache(duration=duration)
    for issuer.now, expected in [(0, 1), (renewed_at - 1, 1), (renewed_at, 2)]:
        assert (await cache.get("key", issuer)).value == expected


@pytest.mark.parametrize(("size", "issued"), [(0, 6), (2, 4), (3, 3)])
async def test_least_recently_used_goes(size, issued):
    issuer = Issuer()
    cache = issuer.cache(size)
    for key in "abacab":
        await cache.get(key, issuer)
    assert issuer.issued == issued


async def test_callers_share_a_fetch_and_outlive_one_that_is_cancelled():
    issuer = Issuer()
    cache = issuer.cache()
    stuck = asyncio.create_task(cache.get("key", asyncio.Event().wait))
    others = asyncio.gather(*(cache.get("key", issuer) for _ in range(5)))
    await asyncio.sleep(0)
    stuck.cancel()
    assert {token.value for token in await others} == {1}
