from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from broker.errors import RequestError
from broker.triggers.schedules.timing import Timing


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2030-03-30T12:00", ["2030-03-31T01:00", "2030-04-01T00:30"]),  # 02:30 is skipped.
        ("30 2 * * *", "2030-10-26T12:00", ["2030-10-27T00:30", "2030-10-28T01:30"]),  # 02:30 comes twice.
        ("30 2 * * *", "2030-10-27T01:10", ["2030-10-28T01:30"]),
        ("0 * * * *", "2030-10-26T23:30", ["2030-10-27T00:00", "2030-10-27T01:00", "2030-10-27T02:00"]),
        ("0,30 2,3 * * *", "2030-03-30T12:00", ["2030-03-31T01:00", "2030-03-31T01:30", "2030-04-01T00:00"]),
    ],
)
def test_daylight_saving_neither_skips_nor_doubles_a_time(cron, start, expected):
    times = Timing.parse(cron, None, "Europe/Berlin").after(utc(start))
    assert list(islice(times, len(expected))) == [utc(each) for each in expected]


def test_a_year_of_missed_minutes_is_one_time():
    when = Timing.parse("* * * * *", None, "UTC")
    assert when.latest(utc("2030-01-01T00:00"), utc("2031-01-01T00:05")) == (utc("2031-01-01T00:05"), 100)


def test_a_single_time_is_read_in_its_zone_or_as_a_delay():
    assert Timing.parse(None, "2030-07-01T08:00", "Europe/Berlin").at == utc("2030-07-01T06:00")
    assert abs(Timing.parse(None, "+1h30m", None).at - datetime.now(UTC) - timedelta(minutes=90)).total_seconds() < 60


@pytest.mark.parametrize(
    "given",
    [
        ("* * * * * *", None, "UTC"),
        ("0 0 30 2 *", None, "UTC"),
        ("@daily", None, "../etc/passwd"),
        ("@daily", None, "Europe"),
        ("@daily", "+1h", "UTC"),
        (None, "tomorrow", "UTC"),
        (None, "9999-12-31T23:59-12:00", "UTC"),
    ],
)
def test_nonsense_is_refused(given):
    with pytest.raises(RequestError):
        Timing.parse(*given)
