"""Works out when a schedule is due, and says so in words. Times are compared in UTC, where none occurs twice."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from broker.errors import RequestError

MAX_COUNTED_MISSES = 100
NEXT_TIMES = 3
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
CRON_HELP = "It has five fields: minute, hour, day, month and weekday, as in 0 8 * * 1-5."


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Timing:
    """When a schedule is due: by either `cron` or `at`."""

    cron: str | None
    at: datetime | None
    timezone: str

    @classmethod
    def parse(cls, cron: str | None, at: str | None, timezone: str | None) -> "Timing":
        """Reads a timing as it was typed. It reads the disk. Raises RequestError."""
        if bool(cron) == bool(at):
            raise RequestError("bad_schedule", "Give either `cron`, to repeat, or `at`, to run once.")
        zone = _zone(timezone or local_zone())
        if at:
            return cls(None, _moment(at, zone), zone.key)
        return cls(_checked_cron(cron or ""), None, zone.key)

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yields the due times after a moment.

        A fixed time of day comes once, even on a day on which the clocks skip it or show it twice.
        """
        if self.cron is None:
            yield from [self.at] if self.at and self.at > moment else []
            return
        from cronsim import CronSim

        for each in CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone))):
            if (due := each.astimezone(UTC)) > moment:
                yield (moment := due)

    def first(self, moment: datetime) -> datetime | None:
        """Returns when a schedule that starts at a moment is first due. A single time is due even if it has passed."""
        return self.at or next(self.after(moment), None)

    def latest(self, first_due: datetime, moment: datetime) -> tuple[datetime, int]:
        """Returns the last time that has come by a moment, and how many came before it, from `first_due` on."""
        later = list(islice(takewhile(lambda due: due <= moment, self.after(first_due)), MAX_COUNTED_MISSES))
        if self.cron and len(later) == MAX_COUNTED_MISSES:
            from cronsim import CronSim

            end = moment.replace(microsecond=1).astimezone(ZoneInfo(self.timezone))
            return max(later[-1], next(CronSim(self.cron, end, reverse=True)).astimezone(UTC)), len(later)
        return (later[-1] if later else first_due), len(later)

    @property
    def words(self) -> str:
        if self.at:
            return f"Once, on {self.show(self.at)} ({self.timezone})"
        from cronsim import CronSim

        return f"{CronSim(self.cron or '', now()).explain()} ({self.timezone})"

    @property
    def next_in_words(self) -> str:
        return f"Next: {', '.join(map(self.show, islice(self.after(now()), NEXT_TIMES)))}" if self.cron else ""

    def show(self, moment: datetime) -> str:
        there = moment.astimezone(ZoneInfo(self.timezone))
        year = "" if there.year == now().year else f" {there.year}"
        return f"{there:%a} {there.day} {there:%b}{year} at {there:%H:%M}"


def local_zone() -> str:
    import tzlocal

    try:
        return ZoneInfo(tzlocal.get_localzone_name() or "UTC").key
    except (KeyError, ValueError, OSError):
        return "UTC"


def delay_in(text: str) -> timedelta | None:
    """Reads a delay such as `+1h30m`."""
    if not re.fullmatch(r"\+(\s*[0-9]{1,4}[dhms]){1,4}", text.strip()):
        return None
    parts = re.findall(r"([0-9]+)([dhms])", text)
    return sum((timedelta(**{UNITS[unit]: int(number)}) for number, unit in parts), timedelta())


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        raise RequestError("bad_schedule", f"{name!r} is not a time zone. One looks like Europe/Paris.") from None


def _moment(text: str, zone: ZoneInfo) -> datetime:
    if (delay := delay_in(text)) is not None:
        return now() + delay
    try:
        moment = datetime.fromisoformat(text.strip())
        if not 2000 <= moment.year < 3000:
            raise ValueError
    except ValueError:
        raise RequestError("bad_schedule", f"{text!r} is not a time such as 2030-05-17T08:00, or +90m.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def _checked_cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    cron = " ".join(NICKNAMES.get(text.strip().lower(), text).split())
    try:
        if cron.count(" ") != 4:
            raise CronSimError("Wrong number of fields")
        if next(CronSim(cron, now()), None) is None:
            raise CronSimError("No such day ever comes")
    except CronSimError as error:
        raise RequestError("bad_schedule", f"{error} in the cron expression {text!r}. {CRON_HELP}") from None
    return cron
