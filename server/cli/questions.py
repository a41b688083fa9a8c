"""Asks the questions of a session and its sub-agents in the terminal, one at a time. A tab may answer first."""

import asyncio
import os
import select
import sys
import termios
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from broker.errors import RequestError
from server.cli.backend import Backend
from server.cli.client import Json
from server.cli.printer import Printer
from tools.common.background import BackgroundTasks

YES, NO = ("allow", "y", "yes"), ("deny", "n", "no")
TAKE_A_REASON = ("approval", "plan")
LOCAL_MODES = 3
"""The index of the flags that hold ECHO, in a terminal's attributes."""
MAX_LINE_BYTES = 4095 if sys.platform == "linux" else 1023
"""What a terminal keeps of a line."""


class OpenQuestions:
    """Knows what a session and the sub-agents below it are asking."""

    def __init__(self, backend: Backend, session: str) -> None:
        self._backend = backend
        self._session = session
        self._own: list[Json] = []
        self._others: list[Json] = []
        self._is_below = {session: True}

    @property
    def all(self) -> list[Json]:
        return self._own + self._others

    def take(self, frame: Json) -> None:
        """Applies a frame of the session itself."""
        if frame["type"] in ("question", "answered"):
            self._own = [each for each in self._own if each["question"] != frame["data"]["question"]]
        if frame["type"] == "question":
            self._own.append({**frame["data"], "session": self._session})
        elif frame["type"] == "turn_ended":
            self._own = []

    async def fetch(self, *, with_own: bool = False) -> None:
        """Fetches the sub-agents' questions. If the server is away, the next call does."""
        with suppress(RequestError):
            found = [each for each in await self._backend.questions() if await self._belongs(each["session"])]
            self._others = [each for each in found if each["session"] != self._session]
            if with_own:
                self._own = [each for each in found if each["session"] == self._session]

    async def _belongs(self, session: str) -> bool:
        if session not in self._is_below:
            parent = (await self._backend.session(session))["parent"]
            self._is_below[session] = bool(parent) and await self._belongs(parent)
        return self._is_below[session]


class QuestionPrompt:
    """Shows the first open question, and sends what is typed as its answer."""

    def __init__(self, backend: Backend, session: str, printer: Printer) -> None:
        self._backend = backend
        self._session = session
        self._printer = printer
        self._terminal = _open_terminal()
        self._shown: Json | None = None
        self._attributes: list[Any] | None = None
        """The terminal's own, while its echo is off."""
        self._sending = BackgroundTasks()

    @property
    def can_be_answered(self) -> bool:
        return self._terminal is not None

    def show(self, questions: list[Json]) -> None:
        if self._shown and any(key_of(each) == key_of(self._shown) for each in questions):
            return
        self._stop_reading()
        self._shown = questions[0] if questions else None
        if self._shown:
            self._read_answer(self._shown)
            self._printer.note(describe(self._shown, self._session))
            if self._terminal is not None and (advice := _advice(self._shown)):
                self._printer.note(advice)

    def close(self) -> None:
        self._stop_reading()
        if self._terminal is not None:
            os.close(self._terminal)

    def _read_answer(self, question: Json) -> None:
        if self._terminal is None:
            return
        with suppress(termios.error):  # The terminal may be gone.
            if question["kind"] == "secret":
                self._attributes, unechoed = termios.tcgetattr(self._terminal), termios.tcgetattr(self._terminal)
                unechoed[LOCAL_MODES] &= ~termios.ECHO
                termios.tcsetattr(self._terminal, termios.TCSANOW, unechoed)
            termios.tcflush(self._terminal, termios.TCIFLUSH)  # What was typed earlier is no answer to this.
            asyncio.get_running_loop().add_reader(self._terminal, self._take_line, self._terminal, question)

    def _stop_reading(self) -> None:
        if self._terminal is not None:
            asyncio.get_running_loop().remove_reader(self._terminal)
            if self._attributes:
                with suppress(termios.error):  # Flushing keeps half a secret from the shell.
                    termios.tcsetattr(self._terminal, termios.TCSAFLUSH, self._attributes)
                self._attributes = None

    def _take_line(self, terminal: int, question: Json) -> None:
        try:
            line = os.read(terminal, 65536)
        except OSError:
            line = b""
        typed = line.decode(errors="replace").strip()
        if not line:
            self._stop_reading()
            self._printer.note("Answer in the page, or press Ctrl-C." if self._backend.page("") else "Press Ctrl-C.")
        elif question["kind"] == "secret" and typed.lower() not in ("", *NO):
            if len(line) >= MAX_LINE_BYTES or select.select([terminal], [], [], 0.05)[0]:
                termios.tcflush(terminal, termios.TCIFLUSH)
                self._printer.note("A terminal takes only one short line. Give this secret in the page.")
            else:
                self._send(self._backend.give_secret(question["session"], question["question"], typed))
        elif answer := _answer(question, typed):
            self._send(self._backend.command(question["session"], "answer", question=question["question"], **answer))
        elif typed:
            self._printer.note("Type allow or deny.")

    def _send(self, request: Coroutine[None, None, None]) -> None:
        async def send() -> None:
            try:
                await request
            except RequestError as error:
                self._printer.note(error.message)

        self._sending.start(send())


def key_of(question: Json) -> tuple[str, str]:
    return question["session"], question["question"]


def describe(question: Json, session: str) -> str:
    asker = "" if question["session"] == session else "A sub-agent asks: "
    notes = (question.get("approval") or {}).get("notes", ())
    choices = [] if question["kind"] == "secret" else question["choices"]
    return "\n".join([f"? {asker}{question['text']}", *notes, *(f"  {n}. {it}" for n, it in enumerate(choices, 1))])


def _advice(question: Json) -> str | None:
    if secret := question.get("secret"):
        replaces = " It replaces the stored one." if secret["is_stored"] else ""
        return f"Type the value of {secret['name']}, which is not shown, or deny.{replaces}"
    return "Any other text denies it, and goes to the model." if question["kind"] in TAKE_A_REASON else None


def _answer(question: Json, typed: str) -> Json | None:
    """Returns the fields of the answer that a line stands for."""
    by_number = {str(number): choice for number, choice in enumerate(question["choices"], 1)}
    value = typed if typed in question["choices"] else by_number.get(typed, typed)
    if not value:
        return None
    if question["kind"] == "ask":
        return {"value": value}
    if value.lower() in (*YES, *NO):
        return {"value": "allow" if value.lower() in YES else "deny"}
    return {"value": "deny", "reason": value} if question["kind"] in TAKE_A_REASON else None


def _open_terminal() -> int | None:
    """Opens the terminal that stderr goes to, since stdin may have carried the prompt. In CI nobody is at one."""
    if not os.isatty(2) or os.environ.get("CI", "").lower() not in ("", "0", "false"):
        return None
    with suppress(OSError):
        if os.tcgetpgrp(2) != os.getpgrp():  # Reading would suspend a background job.
            return None
    for name in (os.ttyname(2), "/dev/tty"):  # After `su`, only the second can be opened.
        with suppress(OSError):
            return os.open(name, os.O_RDONLY | os.O_NOCTTY)
    return None
