"""The base of those who work through the storm in a session of their own, one step at a time."""

import re
import threading
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx2

from tests.crash.audit import turns
from tests.support.provider import Say
from tests.support.server import data_of
from tests.support.waiting import wait


class Regular:
    """Takes steps until the storm ends, and plays the model of its own session too."""

    prompt = ""

    def __init__(self, app, workspace, dice):
        self.workspace, self.dice = workspace, dice
        self.session = app.session(workspace=str(workspace))
        self.http = app.client(Authorization=f"Bearer {app.token}")
        self.log, self.scripts, self.numbers = [], {}, count()
        self.violations, self.counts, self.is_working = [], Counter(), True
        self.thread = threading.Thread(target=self._work, daemon=True)

    def step(self):
        raise NotImplementedError

    def final_checks(self):
        return []

    def reply(self, request):
        """Makes the calls of the latest prompt, each of which must have the prompt's mark in it."""
        *_, mark = re.findall(rf"{self.prompt} (n\d+x)", request.text)
        has_called = request.text.count(mark) > 1
        return Say("Done.") if has_called else self.scripts[mark]

    def turn(self, calls_for):
        """Runs a turn with the calls that `calls_for` gives for a new mark. Returns the turn's events."""
        mark = f"n{next(self.numbers)}x"
        self.scripts[mark] = calls_for(mark)
        return self.send("prompt", until="turn_ended", text=f"{self.prompt} {mark}")

    def send(self, type, *, until, **fields):
        """Sends a command until it is accepted, and returns the events up to one of that type."""
        command, known = {"id": f"{self.session.id}-{next(self.numbers)}", "type": type, **fields}, len(self.log)

        def is_accepted():
            answer = self.request("POST", "/commands", json=command)
            assert answer.is_success or answer.json()["error"]["code"] == "busy", f"{command} got {answer.text}"
            return answer.is_success

        def has_happened():
            self.log += self.request("GET", "/events", params={"after": len(self.log)}).json()["events"]
            self._approve()
            return any(event["type"] == until for event in self.log[known:])

        wait(is_accepted, 600)
        wait(has_happened, 600)
        return self.log[known:]

    def request(self, method, path, **options):
        def attempt():
            with suppress(httpx2.TransportError):
                return self.http.request(method, self.session.path + path, **options)

        return wait(attempt, 600)

    def audit(self, counts):
        self.is_working = False
        self.thread.join(300)
        counts.update(self.counts)
        stored = self.session.events()
        found = [*self.violations, *turns(stored), *self.final_checks()]
        found += ["its last step never ended"] * self.thread.is_alive()
        found += ["the events that it read are not the stored ones"] * (stored[: len(self.log)] != self.log)
        return [f"{self.session.id}: {violation}" for violation in found]

    def _approve(self):
        """A call needs approval if a power cut has ended the hook that was to check it."""
        answered = {answer["question"] for answer in data_of("answered", self.log)}
        for question in {each["question"] for each in data_of("question", self.log)} - answered:
            answer = {"id": f"to-{question}", "type": "answer", "question": question, "value": "allow"}
            self.request("POST", "/commands", json=answer)

    def _work(self):
        try:
            while self.is_working:
                self.step()
            self.step()  # On a slow machine the storm may have cut off all the others.
        except Exception:
            self.violations.append(f"it broke off: {traceback.format_exc()}")
