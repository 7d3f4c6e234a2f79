import asyncio

import msgspec
import pytest

from kustos.api.meta import Key
from kustos.api.sources import Source
from kustos.cache.store import Store

KEY = Key("ns", "repo")


class StoppedClock:
    def monotonic(self):
        return 0.0


def body(version):
    return msgspec.json.encode({"metadata": {"namespace": "ns", "name": "repo", "resourceVersion": str(version)}})


def versions_after(*steps):
    seen = []
    store = Store(Source, lambda key, old, new: seen.append(new and int(new.metadata.resource_version)), StoppedClock())
    for origin, version in steps:
        if origin == "reply":
            store.from_reply(body(version))
        else:
            store.from_watch(KEY, version and body(version))
    return seen


def test_a_reply_outranks_older_news_from_the_watch():
    assert versions_after(("watch", 1), ("reply", 9), ("watch", 5), ("watch", 9), ("watch", 10)) == [1, 9, 10]


def test_a_late_reply_does_not_undo_newer_news():
    assert versions_after(("watch", 10), ("reply", 9)) == [10]


def test_a_late_reply_does_not_bring_a_deleted_object_back():
    assert versions_after(("watch", 1), ("watch", None), ("reply", 2)) == [1, None]


def test_versions_may_go_backwards_after_a_restore():
    assert versions_after(("watch", 1), ("reply", 90), ("watch", 90), ("watch", 7)) == [1, 90, 7]


def test_a_reply_that_a_restore_has_undone_does_not_stand_for_ever(monkeypatch):
    monkeypatch.setattr("kustos.cache.store.LONGEST_LEAD", 0)
    assert versions_after(("watch", 1), ("reply", 90), ("watch", 7)) == [1, 90, 7]


@pytest.mark.parametrize(("live", "rewound"), [(7, True), (90, False), (91, False)])
async def test_a_live_read_that_is_older_than_what_was_known_shows_a_restore(live, rewound):
    store, rewinds = Store(Source, lambda *_: None, StoppedClock()), []
    store.on_rewind = lambda: rewinds.append(True)
    store.from_watch(KEY, body(90))
    found = await store.refresh(KEY, asyncio.sleep(0, body(live)))
    assert (found, found.metadata.resource_version, bool(rewinds)) == (store.get(KEY), str(live), rewound)
