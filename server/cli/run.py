"""Implements `moorage run`: it sends one prompt, follows its turn, and reports how that ended."""

import asyncio
import os
import signal
import sys
from enum import IntEnum
from urllib.parse import quote, urlencode

from broker.errors import RequestError
from broker.protocol.commands import MAX_TEXT_BYTES
from server.cli.client import Json, ServerAddress, ServerClient
from server.cli.printer import Printer
from server.cli.questions import Questions
from tools.common.text import valid


class Outcome(IntEnum):
    """The exit status."""

    DONE = 0
    ERROR = 1
    CLIENT_ERROR = 2
    ABORTED = 3
    WAITING = 4
    INTERRUPTED = 130


def read_prompt(words: list[str]) -> str:
    """Joins the words into a prompt. It reads stdin only for a `-` or for no words, since stdin may never end."""
    if not words and sys.stdin.isatty():
        raise RequestError("invalid", 'Give a prompt: moorage run "Why does the build fail?"')
    parts = []
    for word in words or ["-"]:
        if word == "-":
            with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stdin:
                word = f"\n\n{stdin.read(MAX_TEXT_BYTES + 1)}"
        parts.append(word if word.startswith("\n") else f" {word}")
    prompt = valid("".join(parts))
    if len(prompt.encode()) > MAX_TEXT_BYTES + 2:
        raise RequestError("invalid", "The prompt is over 1 MB. Save it as a file, and name that in the prompt.")
    if not prompt.strip():
        raise RequestError("invalid", "The prompt is empty.")
    return prompt.strip()


def choose_session(server: ServerAddress, *, id: str | None, latest: bool, model: str | None) -> str:
    """Returns the id of the session to use, after creating it or setting its model if necessary."""
    folder = os.getcwd()
    if latest:
        found = server.call("GET", f"/api/sessions?{urlencode({'workspace': valid(folder), 'limit': 1})}")["sessions"]
        if not found:
            raise RequestError("not_found", f"There is no session in {folder} to continue.")
        id = found[0]["id"]
    if id is None:
        return str(server.call("POST", "/api/sessions", {"workspace": folder, "model": model})["id"])
    path = f"/api/sessions/{quote(valid(id), safe='')}"
    if server.call("GET", path)["model"] != model and model:
        server.call("POST", f"{path}/commands", {"id": os.urandom(16).hex(), "type": "configure", "model": model})
    return id


class PromptRun:
    def __init__(self, server: ServerAddress, session: str, prompt: str, *, as_json: bool) -> None:
        self._page = f"{server.settings.public_url or server.url}/s/{session}"
        self._printer = Printer(as_json=as_json)
        self._client = ServerClient(server, session, self._printer.note)
        self._questions = Questions(self._client, self._printer)
        self._message = self._client.send("prompt", text=prompt, unattended=not self._questions.can_be_answered)
        self._is_queued = self._has_begun = self._is_interrupted = False
        self._children: set[str] = set()
        """The sub-agents that are at work. Each one's answer starts another turn, which is followed too."""
        self._is_between_turns = False
        self._opening: list[Json] = []
        """The start of a turn, kept until it shows whose turn it is."""

    async def follow(self) -> Outcome:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        self._printer.note(self._page)
        async for frame in self._client.frames():
            outcome = self._in_turn(frame) if self._has_begun else self._before_turn(frame)
            if outcome is not None:
                return Outcome.INTERRUPTED if self._is_interrupted else outcome
        raise AssertionError("The client's frames never end.")

    def _before_turn(self, frame: Json) -> Outcome | None:
        data = frame["data"]
        is_mine = self._message in (data.get("message"), data.get("id"))
        match frame["type"]:
            case "error" if is_mine:
                raise RequestError(data["code"], data["message"])
            case "turn_started":
                self._opening = [frame]
            case "user_message" if is_mine:
                self._has_begun = True
                for each in (*self._opening, frame):
                    self._printer.show(each)
                if self._is_interrupted:
                    self._client.send("abort")
            case "message_queued" if is_mine:
                self._is_queued = True
                self._printer.note("The session is busy, so the prompt waits for its turn.")
            case "message_withdrawn" if is_mine:
                self._printer.note("The prompt was withdrawn.")
                return Outcome.ABORTED
            case _ if self._is_queued and _holds_messages(frame) and not self._is_interrupted:
                self._printer.note(f"The work before did not finish, so the prompt is held. Send it on at {self._page}")
                return Outcome.WAITING
        return None

    def _in_turn(self, frame: Json) -> Outcome | None:
        self._printer.show(frame)
        data = frame["data"]
        match frame["type"]:
            case "question":
                self._questions.add(data)
                if not (self._questions.can_be_answered or self._is_interrupted):
                    self._printer.note(f"There is no terminal to ask. The turn waits for an answer at {self._page}")
                    return Outcome.WAITING
            case "quota_wait_started":
                self._client.send("give_up")
            case "answered":
                self._questions.remove(data["question"])
            case "error" if not self._is_interrupted:
                self._printer.note(data["message"])
            case "child_started":
                self._children.add(data["child"])
            case "child_ended":
                self._children.discard(data["child"])
            case "child_updated" if data["status"] == "asking":
                self._printer.note(f"A sub-agent asks: {data['step']}\nAnswer it at {self._page}")
                if not (self._questions.can_be_answered or self._is_interrupted):
                    return Outcome.WAITING
            case "turn_started":
                self._is_between_turns = False
            case "turn_ended" if data["reason"] == "done" and self._children:
                self._is_between_turns = True
            case "abort_requested" if self._is_between_turns:
                return Outcome.ABORTED
            case "turn_ended":
                if data["reason"] != "done":
                    self._printer.note(data["message"] or "The turn was stopped.")
                return Outcome[data["reason"].upper()]
        return None

    def _interrupt(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._is_interrupted = True
        self._printer.note("Stopping. Ctrl-C again leaves without waiting.")
        if self._has_begun:
            self._client.send("abort")
        else:
            self._client.send("withdraw_message", message=self._message)  # The running turn is somebody else's.


def _holds_messages(frame: Json) -> bool:
    return frame["type"] == "abort_requested" or (frame["type"], frame["data"].get("reason")) == ("turn_ended", "error")
