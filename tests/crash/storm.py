"""Kills the real server at random moments while several sessions work, then audits what became of it all.

python -m tests.crash.storm --kills 200 --seed 1 [--postgres] [--power]
"""

import argparse
import json
import random
import re
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.crash.audit import MESSAGES, audit
from tests.crash.power.supply import PowerSupply
from tests.crash.schedules import PROMPT, Planner
from tests.crash.terminals import Typist
from tests.crash.undo import Reviser
from tests.crash.webhooks import PROMPT as DELIVERED
from tests.crash.webhooks import Courier
from tests.support.git import repository
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Drop, Fail, Provider, Say, Think
from tests.support.server import Moorage, Session, data_of
from tests.support.waiting import wait

WIRES = ("openai-completions", "anthropic-messages", "openai-responses")
MARKS = ("effects", "hooked", "checks")
# Each run notes its event and its call, so that one that happens twice shows.
NOTE = r"""sed 's/.*"hook_event_name":"\([^"]*\)".*"tool_use_id":"\([^"]*\)".*/\1 \2/' >> hooked; sleep 0.2"""
HOOKS = {
    event: [{"matcher": "Edit|Read|Bash", "hooks": [{"command": NOTE}]}] for event in ("PreToolUse", "PostToolUse")
}


class Model:
    """Answers at random. Every side effect writes a mark of its own, so that one that happens twice shows."""

    def __init__(self, dice, effects):
        self.effects = effects
        self.places = []  # The machines and folders that a child may be sent to.
        self.regulars = []  # They play the model in their own sessions.
        self.dice, self.marks, self.winding_down = dice, count(), False

    def __call__(self, request):
        dice = self.dice
        words = Say([f"w{index} " for index in range(dice.choice([3, 20, 120]))], gap=0.02)
        if "You are a sub-agent" in request.text:
            return self.as_a_child(request, words)
        if regular := next((each for each in self.regulars if each.prompt in request.text), None):
            return regular.reply(request)
        if PROMPT in request.text or DELIVERED in request.text:
            return words
        if self.winding_down:
            return Say("Done.")
        roll = dice.random()
        if roll < 0.05:
            return dice.choice([Fail(503, "overloaded"), [words, Drop()]])
        if roll < 0.3:
            return words
        return [*dice.choice([[], [Think("hm")], [words]]), *(self.call() for _ in range(dice.choice([1, 1, 2, 3])))]

    def as_a_child(self, request, words):
        """Runs one command for its latest job, and then answers with the job's mark."""
        *_, mark = re.findall(r"Job (m\d+)", request.text)
        if f"echo {mark} " in request.text:
            return [words, Say(f"answer-{mark}.")]
        return Call("bash", command=f"echo {mark} >> {self.effects}; touch {mark}; sleep {self.dice.choice([0, 1])}")

    def call(self):
        mark, seconds = f"m{next(self.marks)}", self.dice.choice([0, 0, 0.2, 1, 3])
        command = f"echo {mark} >> effects; echo begin-{mark}; sleep {seconds}; echo end-{mark}; exit 3"
        return self.dice.choice(
            [
                Call("bash", command=command),
                Call("bash", command=command),
                Call("bash", command=command, background=True),
                Call("edit", path="edits", edits=[{"oldText": "END", "newText": f"{mark}\nEND"}]),
                Call("read", path="edits", limit=3),
                Call("task", prompt=f"Job {mark}", background=self.dice.random() < 0.3),
                Call("task", prompt=f"Job {mark}", worktree=True),
                *(Call("task", prompt=f"Job {mark}", **place) for place in self.places),
                Call("ask", question=f"{mark}?"),
                Call("plan", text=f"Plan {mark}"),
                Call("todo", items=[{"text": mark, "status": "active"}]),
            ]
        )


class Person:
    """Watches one session and sends it commands, as a client should: again, with the same id, until answered."""

    def __init__(self, app, session, dice):
        self.app, self.session, self.dice = app, session, dice
        self.headers = {"Authorization": f"Bearer {app.token}"}
        self.http = app.client(**self.headers)
        self.delivered, self.acknowledged, self.cut_answers = [], [], []
        self.ids = (f"{session.id}-{number}" for number in count())
        self.is_sending, self.is_watching = True, True
        self.sender, self.watcher = (threading.Thread(target=each, daemon=True) for each in (self.act, self.watch))

    def watch(self):
        while self.is_watching:
            after, pieces = self.delivered[-1]["seq"] if self.delivered else 0, []
            address = f"ws://127.0.0.1:{self.app.port}/api/ws?session={self.session.id}&after={after}"
            with (
                suppress(OSError, WebSocketException),
                connect(address, additional_headers=self.headers, proxy=None) as socket,
            ):
                while self.is_watching:
                    with suppress(TimeoutError):
                        frame = json.loads(socket.recv(0.2))
                        self.delivered += [frame] if "seq" in frame else []
                        if frame["type"] == "assistant_message":
                            pieces = []
                        elif frame["type"] == "delta" and frame["data"]["kind"] == "text":
                            pieces.append((time.monotonic(), frame["data"]["text"]))
            if pieces:
                self.cut_answers.append((self.delivered[-1]["seq"], pieces))
            time.sleep(0.05)

    def act(self):
        while self.is_sending:
            time.sleep(self.dice.random() * 0.8)
            self.answer()
            events = list(self.delivered)
            entered = len(data_of("user_message", events))
            is_behind = sum(command["type"] in MESSAGES for command in self.acknowledged) - entered > 3
            choices = ["resume", "release_message"] + ["prompt", "steer", "follow_up"] * (not is_behind)
            type = (
                self.dice.choice(choices)
                if self.dice.random() < 0.9
                else self.dice.choice(["abort", "pause", "compact"])
            )
            self.send(type, **{"text": "Carry on."} if type in MESSAGES else {})
            if self.dice.random() < 0.02:
                self.send("configure", mode="plan")

    def answer(self):
        events = list(self.delivered)
        answered = {answer["question"] for answer in data_of("answered", events)}
        closed = {result["call"] for result in data_of("tool_result", events)}
        for question in data_of("question", events):
            if question["question"] not in answered and question["call"] not in closed:
                self.send("answer", question=question["question"], **self.reply_to(question))
        for child, status in {each["child"]: each["status"] for each in data_of("child_updated", events)}.items():
            if status == "asking":
                self.approve_for(Session(self.app, child))

    def approve_for(self, child):
        """A child's call needs approval if a power cut has ended the hook that was to check it."""
        with suppress(httpx2.TransportError):
            for question in data_of("question", child.events())[-1:]:
                answer = {"id": next(self.ids), "type": "answer", "question": question["question"], "value": "allow"}
                self.http.post(f"{child.path}/commands", json=answer)

    def reply_to(self, question):
        if question["kind"] != "plan":
            return {"value": "yes" if question["kind"] == "ask" else "allow"}
        return {"value": self.dice.choice(["allow", "allow", "deny"]), "text": f"{question['text']}, edited"}

    def send(self, type, **fields):
        command = {"id": next(self.ids), "type": type, **fields}

        def attempt():
            with suppress(httpx2.TransportError):
                return self.http.post(f"{self.session.path}/commands", json=command).status_code

        status = wait(attempt, 600)
        if status == 202:
            self.acknowledged.append(command)
            if self.dice.random() < 0.1:
                wait(attempt, 600)

    def is_at_rest(self):
        self.answer()
        self.send("resume")
        self.send("release_message")
        session = self.app.get(self.session.path)
        return session["status"] == "idle" and not session["running_jobs"]


class Crowd:
    """All who use the server during a storm: a person for each session, deliveries and schedules."""

    def __init__(self, app, workspaces, dice, regulars=(), loses_power=False):
        """`workspaces` has each session's folder."""
        self.loses_power = loses_power
        self.app, self.workspaces, self.regulars = app, workspaces, regulars
        self.people = [Person(app, session, random.Random(dice.random())) for session in workspaces]
        self.courier, self.planner = (kind(app, random.Random(dice.random())) for kind in (Courier, Planner))

    def __enter__(self):
        for person in self.people:
            person.sender.start()
            person.watcher.start()
        self.courier.thread.start()
        self.planner.thread.start()
        for regular in self.regulars:
            regular.thread.start()
        return self

    def __exit__(self, *_):
        self.courier.is_sending = self.planner.is_adding = False
        for person in self.people:
            person.is_sending = person.is_watching = False
        for regular in self.regulars:
            regular.is_working = False

    def audit(self, provider, servers, counts):
        """Lets the work end, returns the violations, and adds to `counts`."""
        violations = []
        try:
            violations.extend(self._violations(provider, counts, can_wait=len(servers) > 1))
        except Exception:
            violations.append(f"the audit broke off: {traceback.format_exc()}")
        logs = [server.log.read_text() for server in servers]
        return violations + [f"the server logged an error: {log}" for log in logs if "Traceback" in log]

    def _violations(self, provider, counts, can_wait):
        self.planner.is_adding = False
        for person in self.people:
            person.is_sending = False
            person.sender.join(120)
        yield from self.courier.audit(counts)
        for regular in self.regulars:
            yield from regular.audit(counts)
        for person in self.people:
            wait(person.is_at_rest, 120)
        for person in self.people:
            log, workspace = person.session.events(), self.workspaces[person.session]
            wait(lambda person=person, log=log: len(person.delivered) >= len(log), 60)
            (workspace.parent / f"{person.session.id}.json").write_text(json.dumps(log, indent=1))
            for violation in audit(person, log, workspace, counts, can_wait=can_wait, loses_power=self.loses_power):
                yield f"{person.session.id}: {violation}"
        yield from self.planner.audit(counts, self.loses_power)
        hooked = Counter((self.app.workspace / "hooked").read_text().splitlines())
        counts["hook runs"] = hooked.total()
        yield from (f"a hook ran {times} times: {run}" for run, times in hooked.items() if times > 1)
        yield from (f"an invalid request: {reason}" for reason in provider.refused)


def furnish(app):
    repository(app.workspace)
    for marks in MARKS:
        (app.workspace / marks).touch()
    (app.workspace / "edits").write_text("END\n")
    (app.home / "hooks.json").write_text(json.dumps({"hooks": HOOKS}))


def cut_power(supply, dice):
    """Half of the cuts lose all that was not synced. In the others, some or all of it had been written anyway."""
    names, contents = dice.choice([(0, 0), (0, 0), (0, 0), (1, 0), (0.5, 0.5), (1, 0.5)])
    luck = random.Random(dice.random())
    supply.cut(
        after_syncs=dice.choice([None, 0, 1, 3, 8]),
        keeps_names=lambda: luck.random() < names,
        keeps_content=lambda: luck.random() < contents,
    )


def storm(root, *, kills, seed, sessions=6, wires=WIRES, database_url=None, cold=False, gap=1.0, power=False):
    """Returns the violations, and counts of what was exercised.

    `gap` is the mean time that a server gets to work. With `power`, each kill is a power cut.
    """
    dice = random.Random(seed)
    with Provider() as provider, Moorage(root, provider) as app, ExitStack() as cleanup:
        provider.otherwise = model = Model(random.Random(dice.random()), app.workspace / "effects")
        app.env |= {"MOORAGE_DATABASE_URL": database_url} if database_url else {}
        app.cold, start_seconds = cold, 2 if cold else 0.5
        for marks in MARKS * power:  # Like a request that was sent, a mark outlives the cut.
            (app.workspace / marks).symlink_to(root / marks)
        furnish(app)
        for folder in (folders := (root / "drafts", root / "shell")):
            folder.mkdir()
            (folder / "hooked").symlink_to(app.workspace / "hooked")
        supply = cleanup.enter_context(PowerSupply(app, [app.home, app.workspace, *folders])) if power else None
        app.start()
        places = {app.session(model=f"{wires[index % len(wires)]}/m"): app.workspace for index in range(sessions)}
        cuts = supply.cuts if supply else []
        model.regulars = [Reviser(app, random.Random(dice.random())), Typist(app, random.Random(dice.random()), cuts)]
        crowd = cleanup.enter_context(Crowd(app, places, dice, model.regulars, power))

        for kill in range(kills):
            if kill and dice.random() < 0.2:
                time.sleep(dice.random() * start_seconds)  # While it starts, or has only just recovered.
            else:
                requests = len(provider.requests)
                wait(lambda requests=requests: len(provider.requests) > requests, 300)
                time.sleep(dice.random() * 2 * gap)
            assert app.process.poll() is None, app.log.read_text()
            if supply:
                cut_power(supply, dice)
            else:
                app.crash()
            time.sleep(dice.choice([0, 0, 0, gap]))
            app.launch()

        model.winding_down = True
        app.wait_until_up()
        counts = Counter(kills=kills, requests=len(provider.requests))
        counts.update(supply.counts if supply else {})
        return crowd.audit(provider, [app], counts), counts


def report(root, violations, counts):
    print(*(f"{name}: {value:g}" for name, value in sorted(counts.items())), *violations, sep="\n")
    print(f"{len(violations)} violations. The homes and the servers' logs are in {root}")
    sys.exit(bool(violations))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--sessions", type=int, default=6)
    parser.add_argument("--gap", type=float, default=1.0, help="the mean seconds that a server gets to work")
    starts = parser.add_mutually_exclusive_group()
    starts.add_argument("--power", action="store_true", help="cut the power at each kill")
    starts.add_argument("--cold", action="store_true", help="start each server in a new interpreter")
    arguments = vars(parser.parse_args())
    url = shared_postgres().new_database() if arguments.pop("postgres") else None
    root = Path(tempfile.mkdtemp(prefix="moorage-storm-"))
    report(root, *storm(root, **arguments, database_url=url))


if __name__ == "__main__":
    main()
