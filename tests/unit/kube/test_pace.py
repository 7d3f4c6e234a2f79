import asyncio
import contextlib

import pytest

from kustos.apply.batch import for_each
from kustos.kube.pace import MOST_IN_FLIGHT, Pace


def answer(pace, seconds, code=200):
    pace.record(asyncio.get_running_loop().time() - seconds, code)


@pytest.mark.parametrize(("round_trip", "least", "most"), [(0, 4, 4), (0.03, 50, MOST_IN_FLIGHT), (5, 64, 64)])
async def test_a_distant_server_gets_more_at_once(round_trip, least, most):
    pace = Pace()
    assert pace.share(4) == 4
    answer(pace, round_trip)
    assert least <= pace.share(4) <= most


async def test_a_busy_server_does_not_pass_for_a_distant_one():
    pace = Pace()
    for seconds in (0, *[2] * 100):
        answer(pace, seconds)
    assert pace.share(4) == 4


async def test_users_share_alike_and_none_gets_less_than_the_usual():
    pace = Pace()
    answer(pace, 1)
    shares = []
    with contextlib.ExitStack() as stack:
        for _ in range(32):
            stack.enter_context(pace.shared())
            shares.append(pace.share(4))
    assert (shares[:4], shares[-1], pace.share(4)) == ([64, 32, 21, 16], 4, 64)


async def test_many_distant_clusters_share_one_limit():
    first = Pace()
    answer(first, 1)
    shares = []
    with first.shared():
        with contextlib.ExitStack() as stack:
            for _ in range(99):
                stack.enter_context(Pace(beside=first).shared())
                shares.append(first.share(4))
        assert (shares[:3], shares[-1], first.share(4)) == ([64, 64, 48], 4, 64)


async def test_a_burst_of_429s_halves_it_once_and_it_grows_back():
    pace = Pace()
    answer(pace, 1)
    for _ in range(10):
        answer(pace, 1, 429)
    assert pace.share(4) == 32
    for _ in range(2000):
        answer(pace, 1)
    assert pace.share(4) == 64


async def test_a_batch_follows_a_limit_that_is_lowered_and_finishes_all_the_same():
    limit, running, seen = [8], set(), []

    async def act(item):
        running.add(item)
        seen.append(len(running))
        await asyncio.sleep(0)
        running.remove(item)
        limit[0] = 2

    await for_each(range(40), act, lambda: limit[0])
    assert (len(seen), max(seen), max(seen[10:])) == (40, 8, 2)
