"""Adds schedules during the storm, and checks that each of their runs happened once."""

import threading
import time
from contextlib import suppress

import httpx2

from tests.support.server import Session, data_of
from tests.support.waiting import wait

PROMPT = "A scheduled job"


def all_sessions(app):
    listed = app.get("/api/sessions", limit=200)
    sessions = listed["sessions"]
    while listed["next"]:
        listed = app.get("/api/sessions", limit=200, cursor=listed["next"])
        sessions += listed["sessions"]
    return sessions


def audit_runs(app, schedule, sessions, loses_power=False):
    """Returns what is wrong with a schedule's runs: each has one session with one message, and there is no other."""
    runs = app.get(f"/api/schedules/{schedule}/runs")["runs"]
    runs = [run for run in runs if not (loses_power and "ended by a reboot" in (run["result"] or ""))]
    made = sorted(each["id"] for each in sessions if (each["trigger"] or {}).get("id") == schedule)
    violations = [] if made == sorted(run["session"] or "" for run in runs) else [f"{made} are not those of {runs}"]
    for id in made:
        if len(messages := data_of("user_message", Session(app, id).events())) != 1:
            violations.append(f"the run {id} has {len(messages)} messages")
    return violations


class Planner:
    """Keeps adding schedules that are due in a moment. Each has a command that leaves a mark."""

    def __init__(self, app, dice):
        self.app, self.dice = app, dice
        self.acknowledged, self.is_adding = [], True
        self.thread = threading.Thread(target=self.add, daemon=True)

    def add(self):
        http, number = self.app.client(Authorization=f"Bearer {self.app.token}"), 0
        while self.is_adding:
            number += 1
            fields = {"prompt": PROMPT, "name": f"s{number}", "at": f"+{self.dice.choice([0, 1, 3])}s"}
            with suppress(httpx2.TransportError):
                answer = http.post("/api/schedules", json=fields | {"command": f"echo s{number} >> checks"})
                self.acknowledged += [answer.json()["id"]] if answer.is_success else []
            time.sleep(self.dice.random() * 4)

    def audit(self, counts, loses_power=False):
        """A power cut may end a run's command before it has left its mark."""
        self.is_adding = False
        self.thread.join(120)

        def schedules():
            return self.app.get("/api/schedules")["schedules"]

        wait(lambda: not any(each["next_at"] or each["is_running"] for each in schedules()), 120)
        stored, marks = schedules(), (self.app.workspace / "checks").read_text().split()
        counts["scheduled runs"], sessions = len(stored), all_sessions(self.app)
        violations = [f"the schedule {id} is lost" for id in set(self.acknowledged) - {each["id"] for each in stored}]
        for each in stored:
            runs = self.app.get(f"/api/schedules/{each['id']}/runs")["runs"]
            if len(runs) != 1 or marks.count(each["name"]) not in ((0, 1) if loses_power else (1,)):
                violations.append(f"{each['name']} had {len(runs)} runs and {marks.count(each['name'])} checks")
            violations += audit_runs(self.app, each["id"], sessions, loses_power)
        return violations
