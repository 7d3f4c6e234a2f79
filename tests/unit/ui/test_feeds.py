"""The watches of sources and workloads end when they are told to."""

import asyncio

import pytest

from kustos.kube.errors import NoSuchKind
from kustos.ui.feeds import Feeds


class EmptyCluster:
    @property
    def discovery(self):
        return self

    async def find(self, group, kind):
        raise NoSuchKind(f"{kind}.{group}")


@pytest.mark.parametrize("turns", range(4))
async def test_it_can_be_cancelled_just_as_another_kind_is_wanted(turns):
    feeds = Feeds(EmptyCluster(), print)
    task = asyncio.create_task(feeds.run())
    await asyncio.sleep(0.01)
    feeds.want(("apps", "Deployment"))
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    for _ in range(20):
        await asyncio.sleep(0)
    assert task.cancelled()
