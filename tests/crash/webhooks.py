"""Sends deliveries during the storm, and checks that each accepted one started one run."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count

import httpx2

from tests.crash.schedules import all_sessions
from tests.support.server import Session, data_of
from tests.support.waiting import wait
from tests.support.webhooks import deliver

PROMPT = "A delivered job"


class Courier:
    """Sends each delivery once, as GitHub does. Now and then it repeats one, under its own id or a new one."""

    def __init__(self, app, dice):
        self.app, self.dice = app, dice
        settings = {"prompt": PROMPT, "runs_per_hour": 1000, "worktree": False}
        self.webhook = app.http.post("/api/webhooks", json=settings).json()
        self.answers, self.is_sending = defaultdict(set), True
        self.thread = threading.Thread(target=self.send, daemon=True)

    def send(self):
        http, numbers, sent = self.app.client(), count(), []
        while self.is_sending:
            id = mark = f"parcel-{next(numbers)}."
            if sent and self.dice.random() < 0.4:
                mark = self.dice.choice(sent[-5:])
                id = self.dice.choice([id, mark])
            sent.append(mark)
            with suppress(httpx2.TransportError):
                answer = deliver(http, self.webhook, mark.encode(), id)
                self.answers[mark].add(answer.json()["session"] if answer.status_code == 202 else answer.text)
            time.sleep(self.dice.random() * 2)

    def audit(self, counts):
        self.is_sending = False
        self.thread.join(120)
        wait(lambda: all(each["status"] == "idle" and each["outcome"] for each in self.runs()), 120)
        violations, runs = [], defaultdict(list)
        for run in self.runs():
            for message in data_of("user_message", Session(self.app, run["id"]).events()):
                runs[message["text"].splitlines()[-2]].append(run["id"])
        for mark in {*runs, *self.answers}:
            if len(runs[mark]) != 1 or not self.answers[mark] <= set(runs[mark]):
                violations.append(f"{mark} started the runs {runs[mark]}, and was answered {self.answers[mark]}")
        counts["delivered runs"] = len(runs)
        return violations

    def runs(self):
        return [each for each in all_sessions(self.app) if (each["trigger"] or {}).get("id") == self.webhook["id"]]
