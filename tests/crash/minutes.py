"""Kills the real server again and again while a schedule fires every minute, and checks that each minute ran once.

python -m tests.crash.minutes --kills 30 --seed 1 [--postgres]
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from tests.crash.schedules import all_sessions, audit_runs
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Provider, Say
from tests.support.server import Moorage
from tests.support.waiting import wait

MINUTE = timedelta(minutes=1)


def answer(request):
    if "echo ran" in request.text:
        return Say([f"w{index} " for index in range(40)], gap=0.02)
    return Call("bash", command="echo ran >> ran; sleep 0.5")


def kill_through_a_minute(app, dice, kills):
    """Kills just after the full minute, while the run is claimed, checked or started, and then as it recovers."""
    time.sleep(60 - time.time() % 60 + dice.choice([0, 0.005, 0.02, 0.1, 0.3]) * dice.random())
    for _ in range(kills):
        app.crash()
        app.start()
        time.sleep(dice.choice([0, 0.1, 0.5, 1.5]) * dice.random())


def minutes(root, *, kills, seed, database_url=None):
    """Returns the violations, and counts of what was exercised."""
    dice = random.Random(seed)
    with Provider() as provider, Moorage(root, provider) as app:
        provider.otherwise = answer
        app.env |= {"MOORAGE_DATABASE_URL": database_url} if database_url else {}
        app.start()
        fields = {"prompt": "Tick", "cron": "* * * * *", "command": "echo checked >> checked; sleep 0.1"}
        schedule = app.http.post("/api/schedules", json=fields).json()
        path = f"/api/schedules/{schedule['id']}"
        for done in range(0, kills, 3):
            kill_through_a_minute(app, dice, min(3, kills - done))
        next_at = datetime.fromisoformat(app.get(path)["next_at"])
        app.http.patch(path, json={"paused": True})
        wait(lambda: not app.get(path)["is_running"], 120)

        runs, first = app.get(f"{path}/runs")["runs"], datetime.fromisoformat(schedule["next_at"])
        expected = [first + index * MINUTE for index in range((next_at - first) // MINUTE)]
        violations = audit_runs(app, schedule["id"], all_sessions(app))
        if (dues := sorted(datetime.fromisoformat(run["due"]) for run in runs)) != expected:
            violations.append(f"the runs were due at {dues}, not at {expected}")
        for name in ("checked", "ran"):
            if (times := len((app.workspace / name).read_text().split())) != len(expected):
                violations.append(f"{name} {times} times in {len(expected)} minutes")
        if "Traceback" in (server_log := app.log.read_text()):
            violations.append(f"the server logged an error: {server_log}")
        return violations, Counter(run["status"] for run in runs) + Counter(kills=kills, minutes=len(expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    url = shared_postgres().new_database() if arguments.postgres else None
    root = Path(tempfile.mkdtemp(prefix="moorage-minutes-"))
    violations, counts = minutes(root, kills=arguments.kills, seed=arguments.seed, database_url=url)
    print(*(f"{name}: {value}" for name, value in sorted(counts.items())), *violations, sep="\n")
    print(f"{len(violations)} violations. The home and the server's log are in {root}")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
