from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from kustos.api.windows import Windows


def closed_until(text, now):
    until = Windows.parse(text).closed_until(datetime.fromisoformat(now))
    return until and until.isoformat()


@pytest.mark.parametrize(
    ("text", "now", "until"),
    [
        ("0 9 * * MON-FRI 8h Europe/Berlin", "2025-06-02T06:59:59.9Z", "2025-06-02T09:00:00+02:00"),
        ("0 9 * * MON-FRI 8h Europe/Berlin", "2025-06-02T07:00:00Z", None),
        ("0 9 * * MON-FRI 8h Europe/Berlin", "2025-06-02T14:59:59.9Z", None),
        ("0 9 * * MON-FRI 8h Europe/Berlin", "2025-06-06T15:00:00Z", "2025-06-09T09:00:00+02:00"),
        ("0 22 * * FRI 4h UTC", "2025-06-07T01:00:00Z", None),
        ("0 9 * * * 1h UTC; 0 9 * * * 1h Asia/Tokyo", "2025-06-02T12:00:00Z", "2025-06-03T09:00:00+09:00"),
        ("0 9 * * * 1h UTC\n\n0 12 * * * 1h UTC\n", "2025-06-02T12:30:00Z", None),
        # A time that is skipped opens when the clocks jump, and one that is repeated opens once.
        ("30 2 * * * 10m Europe/Berlin", "2025-03-30T00:00:00Z", "2025-03-30T03:00:00+02:00"),
        ("30 2 * * * 10m Europe/Berlin", "2025-03-30T01:05:00Z", None),
        ("30 2 * * * 10m Europe/Berlin", "2025-10-26T00:35:00Z", None),
        ("30 2 * * * 10m Europe/Berlin", "2025-10-26T01:35:00Z", "2025-10-27T02:30:00+01:00"),
        # The length is time that passes, not a reading of the clock.
        ("0 0 * * * 4h Europe/Berlin", "2025-03-30T02:59:00Z", None),
        ("0 0 * * * 4h Europe/Berlin", "2025-10-26T02:00:00Z", "2025-10-27T00:00:00+01:00"),
    ],
)
def test_when_it_is_closed(text, now, until):
    assert closed_until(text, now) == until


@pytest.mark.parametrize("cron", ["30 2 * * *", "45 1 * * *", "0 0 * * *", "10 * * * *", "*/30 2 * * *"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2025-03-30"),
        ("Europe/Berlin", "2025-10-26"),
        ("America/Santiago", "2025-09-07"),
        ("Australia/Lord_Howe", "2025-04-06"),
    ],
)
def test_around_a_change_of_the_clocks_it_opens_exactly_when_it_says(cron, zone, day):
    windows = Windows.parse(f"{cron} 12m {zone}")
    start = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) - timedelta(hours=2)
    promised = None
    for now in (start + timedelta(minutes=5 * step) for step in range(90)):
        until = windows.closed_until(now)
        until = until and until.astimezone(UTC)
        if promised:
            assert until == (promised if now < promised else None), now
        promised = until


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "five cron fields"),
        ("0 9 * * * 1h", "five cron fields"),
        ("0 9 * * * 1h UTC; nonsense", "five cron fields"),
        ("0 9 * * * 1d UTC", "invalid duration"),
        ("0 9 * * * 0s UTC", "between zero and a year"),
        ("0 9 * * * 1h Europe", "unknown time zone"),
        ("0 9 * * * 1h ../UTC", "unknown time zone"),
        ("61 9 * * * 1h UTC", "bad minute"),
        ("0 9 30 2 * 1h UTC", "cron schedule"),
    ],
)
def test_bad_windows(text, cause):
    with pytest.raises(ValueError, match=cause):
        Windows.parse(text)
