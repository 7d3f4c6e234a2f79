import asyncio
import json

import pytest

from kustos.events.backlog import Backlog
from kustos.events.event import MAX_MESSAGE_BYTES, Event, fit_message
from kustos.events.series import COMBINED, SeriesBook


def event(name, message="m", *, error=False, time=1000.0, reason="R", revision="1"):
    return Event({"uid": name, "name": name}, error, reason, message, {"revision": revision}, time)


def backlog_for(count):
    dropped = []
    return Backlog(lambda each: dropped.append(each.message), count * event("a", "xx").size), dropped


async def take_all(backlog, count):
    messages = []
    for _ in range(count):
        taken = await backlog.take()
        messages.append(taken.message)
        backlog.done(taken)
    await backlog.emptied()
    return messages


async def test_an_error_takes_its_lane_to_the_front_in_order():
    backlog, _ = backlog_for(10)
    for each in (event("a", "a1"), event("b", "b1"), event("b", "b2", error=True), event("b", "b3")):
        backlog.put(each)
    assert await take_all(backlog, 4) == ["b1", "b2", "a1", "b3"]


async def test_one_object_has_one_event_in_flight():
    backlog, _ = backlog_for(10)
    for each in (event("a", "a1"), event("a", "a2"), event("b", "b1")):
        backlog.put(each)
    first, second = await backlog.take(), await backlog.take()
    third = asyncio.create_task(backlog.take())
    await asyncio.sleep(0)
    assert (first.message, second.message, third.done()) == ("a1", "b1", False)
    backlog.done(first)
    assert (await third).message == "a2"


async def test_routine_events_are_dropped_before_errors():
    backlog, dropped = backlog_for(3)
    for each in (event("a", "a1", error=True), event("a", "a2"), event("b", "b1"), event("c", "c1")):
        backlog.put(each)
    assert dropped == ["b1"]
    for name in "def":
        backlog.put(event(name, f"{name}1", error=True))
    backlog.put(event("g", "g1"))
    assert dropped == ["b1", "c1", "a2", "a1", "g1"]
    assert await take_all(backlog, 3) == ["d1", "e1", "f1"]


def enter(book, each):
    if entry := book.enter(each):
        entry[0].stored = True
        return entry[0].name, entry[0].count, entry[1]
    return None


def test_a_repeat_is_counted_and_a_retry_is_not():
    book = SeriesBook()
    name, *_ = enter(book, event("a"))
    assert enter(book, event("a")) == (name, 2, "m")
    assert book.enter(event("a"), again=True)[0].count == 2
    others = [event("b"), event("a", "other"), event("a", error=True), event("a", reason="Other")]
    assert len({name, *(enter(book, each)[0] for each in others)}) == 5


def test_the_same_message_about_another_revision_has_its_own_event():
    book = SeriesBook()
    entries = [enter(book, event("a", revision=revision)) for revision in "1223"]
    assert [count for _, count, _ in entries] == [1, 1, 2, 1]
    assert len({name for name, _, _ in entries}) == 3
    assert book.enter(event("a", revision="3"), again=True)[0].name == entries[-1][0]


def test_a_flood_of_revisions_is_rationed_too():
    book = SeriesBook()
    assert sum(enter(book, event("a", revision=str(number))) is not None for number in range(100)) == 26
    assert enter(book, event("a", revision="last", time=1300.0))[1] == 1


def test_messages_that_come_once_an_hour_keep_their_events():
    book = SeriesBook()
    entries = [enter(book, event("a", message, time=hour * 3600.0)) for hour in (1, 2, 3) for message in "xy"]
    assert [count for _, count, _ in entries] == [1, 1, 2, 2, 3, 3]


def test_the_tenth_similar_message_starts_a_combined_event_until_a_pause():
    book = SeriesBook()
    entries = [enter(book, event("a", f"run {number}")) for number in range(12)]
    assert len({name for name, _, _ in entries}) == 10
    assert entries[-1][1:] == (3, f"{COMBINED}run 11")
    assert enter(book, event("a", "later", time=1601.0))[1:] == (1, "later")


def test_a_flood_of_repeats_is_thinned_but_news_and_errors_pass():
    book = SeriesBook()
    assert sum(enter(book, event("a")) is not None for _ in range(100)) == 26
    assert enter(book, event("a", "news"))
    assert enter(book, event("a", error=True))
    assert enter(book, event("a", time=1300.0))[1] == 101


def test_only_the_events_of_a_deleted_kustomization_are_forgotten():
    book = SeriesBook()
    for name in ("kept", "deleted"):
        for number in range(40):
            enter(book, event(name, f"run {number}"))
    book.retain({"kept"})
    assert enter(book, event("deleted", "again"))[1:] == (1, "again")
    assert enter(book, event("deleted", "again"))[1] == 2
    assert enter(book, event("kept", "again")) is None
    assert enter(book, event("kept", "again", time=1300.0))[1:] == (33, f"{COMBINED}again")


def test_the_longest_name_still_gives_a_valid_one():
    name = enter(SeriesBook(), event("a" * 235 + "-" + "b" * 17, time=2e9))[0]
    assert len(name) <= 253
    assert "-." not in name


@pytest.mark.parametrize("filler", ["x", "\x01", "\N{SNOWMAN}", "\udc80"])
def test_a_huge_message_keeps_its_start(filler):
    message = fit_message("cause: " + filler * 2_000_000)
    assert message.startswith("cause: ")
    assert message.endswith("(truncated)")
    assert MAX_MESSAGE_BYTES / 2 < len(json.dumps(message, ensure_ascii=False).encode()) <= MAX_MESSAGE_BYTES
