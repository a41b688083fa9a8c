"""Prepares what the page of schedules shows."""

import re
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from broker.triggers.schedules.timing import Timing
from broker.triggers.schedules.views import RunInfo, ScheduleInfo
from web.formatting import cost
from web.pages.sidebar import abbreviate
from web.text.markdown import inline

__all__ = ["ScheduleRow", "When", "abbreviate", "cost", "inline", "zones"]

PLAIN_CRON = re.compile(r"([0-9]{1,2}) ([0-9]{1,2}) \* \* (\*|1-5|[0-6])")


@dataclass(frozen=True)
class ScheduleRow:
    schedule: ScheduleInfo
    timing: Timing
    runs: list[RunInfo]
    is_open: bool


@dataclass(frozen=True)
class When:
    """The form's fields for a timing. `repeat` is `once`, `cron`, or the weekday field of a cron expression."""

    repeat: str = "*"
    time: str = "08:00"
    at: str = ""
    cron: str = "0 * * * *"

    @classmethod
    def of(cls, schedule: ScheduleInfo | None) -> "When":
        if schedule is None:
            return cls()
        if schedule.at:
            return cls("once", at=f"{schedule.at.astimezone(ZoneInfo(schedule.timezone)):%Y-%m-%dT%H:%M}")
        cron = schedule.cron or ""
        if plain := PLAIN_CRON.fullmatch(cron):
            return cls(plain[3], f"{plain[2]:0>2}:{plain[1]:0>2}", cron=cron)
        return cls("cron", cron=cron)


@cache
def zones() -> list[str]:
    return sorted(available_timezones())
