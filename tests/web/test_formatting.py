import time
from datetime import UTC, datetime

from web.formatting import date_and_time


def test_a_time_is_shown_in_the_servers_zone_and_names_it(monkeypatch):
    try:
        with monkeypatch.context() as patched:
            patched.setenv("TZ", "JST-9")
            time.tzset()
            assert date_and_time(datetime(2026, 3, 1, 20, 5, tzinfo=UTC)) == "2026-03-02 05:05 JST"
    finally:
        time.tzset()
