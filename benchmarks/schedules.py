"""How late many schedules fire on a real server, and what they cost while nothing is due.

Run it from the checkout: `.venv/bin/python -m benchmarks.schedules [--schedules N] [--seconds N]`. The schedules' times
are spread evenly over those seconds, so with 0 all are due at once.
"""

import argparse
import json
import sqlite3
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from broker.store.database.sqlite import FILE
from broker.triggers.schedules.registry import RUNS_OF
from tests.support.provider import Provider
from tests.support.server import Moorage

IDLE_SECONDS = 20
LEAD_SECONDS = 60


def delays(home: Path) -> list[tuple[float, float]]:
    """Returns for each finished run how long after its time it was claimed, and its message was stored."""
    with closing(sqlite3.connect(f"file:{home / FILE}?mode=ro", uri=True)) as database:
        runs = [
            json.loads(it) for (it,) in database.execute("SELECT value FROM records WHERE kind GLOB ?", [f"{RUNS_OF}*"])
        ]
        sent = dict(database.execute("SELECT session, at / 1000.0 FROM events WHERE type = 'user_message'"))
    times = [[datetime.fromisoformat(run[name]).timestamp() for name in ("due", "claimed_at")] for run in runs]
    return [(claimed - due, sent[run["session"]] - due) for run, (due, claimed) in zip(runs, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--runs", type=int, help="stop after this many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, Provider() as provider, Moorage(Path(root), provider) as app:
        app.start().session().ask("Warm up")
        server, first = psutil.Process(app.process.pid), datetime.now(UTC) + timedelta(seconds=LEAD_SECONDS)

        def add(index: int) -> None:
            at = first + timedelta(seconds=options.seconds * index / options.schedules)
            app.http.post("/api/schedules", json={"prompt": "Tick", "at": at.isoformat()}).raise_for_status()

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(add, range(options.schedules)))
        before = sum(server.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        if datetime.now(UTC) < first:
            print(f"CPU in {IDLE_SECONDS} s with nothing due: {sum(server.cpu_times()[:2]) - before:.2f} s", flush=True)
        memory = 0
        while len(found := delays(app.home)) < (options.runs or options.schedules):
            memory = max(memory, server.memory_info().rss)
            time.sleep(2)
    for name, seconds in zip(("claimed", "its message stored"), zip(*found, strict=True), strict=True):
        p99 = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
        print(f"Until {name}: median {statistics.median(seconds):.3f} s, p99 {p99:.3f} s, worst {max(seconds):.3f} s")
    print(f"The server's memory at its peak: {memory / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
