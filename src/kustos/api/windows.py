"""Deployment windows: lines such as `0 9 * * MON-FRI 8h Europe/Berlin` (opening, length, time zone)."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from kustos.api.duration import parse_duration

LONGEST_WINDOW = timedelta(days=366)


@dataclass(frozen=True)
class Window:
    cron: str
    length: timedelta
    zone: ZoneInfo

    @classmethod
    def parse(cls, line: str) -> "Window":
        words = line.split()
        if len(words) != 7:
            raise ValueError("expected five cron fields, a length and a time zone, as in '0 9 * * MON-FRI 8h UTC'")
        length = timedelta(seconds=parse_duration(words[5]))
        if not timedelta() < length <= LONGEST_WINDOW:
            raise ValueError(f"the length {words[5]} is not between zero and a year")
        try:
            window = cls(" ".join(words[:5]), length, ZoneInfo(words[6]))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {words[6]!r}") from None
        try:
            window.opening_after(datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"cron schedule {window.cron!r}: {str(error).lower()}") from error
        except StopIteration:
            raise ValueError(f"cron schedule {window.cron!r} never comes") from None
        return window

    def opening_after(self, moment: datetime) -> datetime:
        # Around a change of the clocks, the first answer can lie before the moment asked about.
        openings = CronSim(self.cron, moment.astimezone(self.zone))
        return next(opening for opening in openings if opening.astimezone(UTC) > moment)


@dataclass(frozen=True)
class Windows:
    windows: tuple[Window, ...]

    @classmethod
    def parse(cls, text: str) -> "Windows":
        lines = [line for line in text.replace(";", "\n").splitlines() if line.strip()]
        return cls(tuple(map(Window.parse, lines or [""])))

    def closed_until(self, now: datetime) -> datetime | None:
        """Returns when the next window opens, or None while any window is open."""
        now = now.astimezone(UTC)
        earliest = min((each.opening_after(now - each.length) for each in self.windows), key=datetime.timestamp)
        return earliest if earliest.astimezone(UTC) > now else None
