import math
import random

import pytest

from kustos.api.meta import Key
from kustos.scheduler.schedule import AGEING_AFTER, AGEING_TURN, NO_REQUEUE, Priority, Requeue, Schedule, State

A, B, C = (Key("ns", name) for name in "abc")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def schedule(clock):
    return Schedule(clock)


def drain(schedule):
    return [taken.key for taken in iter(schedule.take, None)]


def test_requests_go_before_changes_and_changes_before_intervals(schedule):
    for key, priority in ((A, Priority.INTERVAL), (B, Priority.CHANGE), (C, Priority.REQUEST)):
        schedule.trigger(key, priority)
    assert drain(schedule) == [C, B, A]


def test_a_key_is_queued_once_at_its_highest_priority(schedule):
    for key, priority in ((A, Priority.CHANGE), (B, Priority.INTERVAL), (B, Priority.REQUEST), (B, Priority.INTERVAL)):
        schedule.trigger(key, priority)
    assert drain(schedule) == [B, A]


def test_changes_during_a_run_cause_exactly_one_more(schedule):
    schedule.trigger(A, Priority.CHANGE)
    schedule.take()
    for cause in ("source", "spec", "source"):
        schedule.trigger(A, Priority.CHANGE, cause)
    assert schedule.take() is None
    schedule.finish(A, Requeue(60))
    assert drain(schedule) == [A]
    schedule.finish(A, Requeue(60))
    assert schedule.state(A) is State.WAITING


def test_a_change_that_the_run_went_on_to_read_causes_none(schedule):
    schedule.trigger(A, Priority.CHANGE)
    schedule.take()
    schedule.trigger(A, Priority.CHANGE, "source")
    schedule.absorb(A, "source")
    schedule.finish(A, NO_REQUEUE)
    assert schedule.state(A) is State.PARKED


def test_an_overtaken_timer_does_not_fire(schedule, clock):
    for delay in (10, 100):
        schedule.trigger(A, Priority.CHANGE)
        schedule.take()
        schedule.finish(A, Requeue(delay))
    clock.now = 50
    assert schedule.fire_timers() == 100
    assert drain(schedule) == []
    clock.now = 100
    assert schedule.fire_timers() == math.inf
    assert drain(schedule) == [A]


def test_a_recreated_namesake_waits_for_the_old_run(schedule):
    schedule.trigger(A, Priority.CHANGE)
    schedule.take()
    schedule.remove(A)
    schedule.trigger(A, Priority.CHANGE)
    assert schedule.take() is None
    schedule.finish(A, NO_REQUEUE)
    assert drain(schedule) == [A]


def test_a_stream_of_changes_does_not_starve_an_interval(schedule, clock):
    schedule.trigger(A, Priority.INTERVAL)
    clock.now = AGEING_AFTER + 1
    for number in range(100):
        schedule.trigger(Key("ns", str(number)), Priority.CHANGE)
    assert A in drain(schedule)[:AGEING_TURN]


@pytest.mark.parametrize("seed", range(20))
def test_no_trigger_is_lost_and_no_key_runs_twice_at_once(seed, schedule, clock):
    chance, running, owed = random.Random(seed), [], set()
    for _ in range(500):
        key, step = chance.choice([A, B, C]), chance.randrange(5)
        if step == 0:
            schedule.trigger(key, chance.choice(list(Priority)))
            owed.add(key)
        elif step == 1 and (taken := schedule.take()):
            assert taken.key not in running
            running.append(taken.key)
            owed.discard(taken.key)
        elif step == 2 and running:
            schedule.finish(
                running.pop(chance.randrange(len(running))), chance.choice([NO_REQUEUE, Requeue(1), Requeue(9)])
            )
        elif step == 3:
            clock.now += 1
            schedule.fire_timers()
        elif step == 4 and chance.random() < 0.2:
            schedule.remove(key)
            owed.discard(key)
    for key in running:
        schedule.finish(key, NO_REQUEUE)
    assert owed <= set(drain(schedule))
