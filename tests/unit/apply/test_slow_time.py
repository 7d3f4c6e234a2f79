import pytest

from kustos.apply.slow_time import SlowTime


@pytest.mark.parametrize(
    ("requests", "seconds"),
    [
        ([(each / 2, each / 2 + 0.5) for each in range(1000)], 0),
        ([(0, 1), (1, 2), (5, 6)], 3),
        ([(0, 10)] * 64, 10),
        ([(0, 10), (10, 10.5), (8, 18)], 18),
    ],
    ids=["many fast ones", "a webhook's shortest timeout", "side by side", "overlapping"],
)
def test_only_the_wait_for_slow_objects_counts(requests, seconds):
    slow = SlowTime()
    for started, ended in requests:
        slow.add(started, ended)
    assert slow.seconds == seconds
