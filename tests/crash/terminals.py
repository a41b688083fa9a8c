"""Works in terminals during the storm, and checks that they outlive the server and get each line once."""

import re
import time
from collections import Counter
from datetime import datetime

from tests.crash.audit import calls_in
from tests.crash.regular import Regular
from tests.support.terminals import terminal

UNKNOWN = re.compile("outcome (is )?unknown")


class Typist(Regular):
    prompt = "Use the terminals"

    def __init__(self, app, dice, cuts):
        """`cuts` gets the time of each power cut, which ends all terminals."""
        super().__init__(app, app.root / "shell", dice)
        self.cuts, self.typed, self.folder = cuts, app.root / "typed", app.home / "sessions" / self.session.id
        self.typed.touch()

    def step(self):
        self.turn(self.calls)
        time.sleep(self.dice.random())

    def calls(self, mark):
        """Each line notes its mark, and then shows it with the process id of its shell."""

        def line(mark):
            return f"echo {mark} >> {self.typed}; sleep {self.dice.choice([0, 0.3])}; echo end-{mark}-$$"

        return [
            terminal("open", "shell"),
            terminal("send", "shell", text=f"{line(mark)}\n", wait_for=rf"end-{mark}-\d+\n"),
            *[terminal("open", mark, command=line(f"{mark}y"), wait_for=r"-\d+"), terminal("close", mark)]
            * (self.dice.random() < 0.3),
            *[terminal("close", "shell")] * (self.dice.random() < 0.2),
        ]

    def audit(self, counts):
        return [*super().audit(counts), *(f"{self.session.id}: {each}" for each in self._results(counts))]

    def final_checks(self):
        listed = {each["name"] for each in self.request("GET", "/terminals").json()["terminals"]}
        if listed != (folders := {folder.name for folder in self.folder.glob("terminals/*")}):
            yield f"the terminals {listed} are listed, and {folders} have a folder"

    def _results(self, counts):
        calls, typed = calls_in(self.log), Counter(self.typed.read_text().split())
        yield from (f"the line {mark} ran {times} times" for mark, times in typed.items() if times > 1)
        is_open, shell, seen_at = False, None, 0  # `is_open` is None while it is not known.
        for event in (event for event in self.log if event["type"] == "tool_result"):
            result, at = event["data"], datetime.fromisoformat(event["at"]).timestamp()
            arguments, text = calls[result["call"]]["arguments"], result["text"]
            if any(seen_at < cut < at for cut in self.cuts):
                is_open = False
            action, seen_at, is_shell = arguments["action"], at, arguments["name"] == "shell"
            if text.startswith("Not run"):  # Its turn has met three kills in a row.
                continue
            counts["terminal_calls"] += 1
            if UNKNOWN.search(text):
                counts["terminal_calls_cut"] += 1
                is_open, shell = (None, None) if is_shell and action != "send" else (is_open, shell)
                continue
            was_there = "is open already" in text if action == "open" else "There is no terminal" not in text
            if result["is_error"] and was_there != (action == "open"):
                yield f"the call at {event['seq']} failed: {text}"
            if is_shell:
                if is_open not in (None, was_there):
                    yield f"at {event['seq']} the terminal {'is gone' if is_open else 'is back'}"
                is_open, shell = {"open": True, "send": was_there, "close": False}[action], shell if was_there else None
            if line := re.search(r"echo (\w+) >>", arguments.get("text") or arguments.get("command", "")):
                shown = re.search(rf"end-{line[1]}-(\d+)", text)
                if not (bool(shown) == bool(typed[line[1]]) == (not result["is_error"])):
                    yield f"the line {line[1]} ran {typed[line[1]]} times, and its result is {text!r}"
                elif shown and is_shell:
                    yield from [f"at {event['seq']} the terminal has another shell"] * (shell not in (None, shown[1]))
                    shell = shown[1]
