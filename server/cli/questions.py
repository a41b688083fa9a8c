"""Asks the agent's questions in the terminal, one at a time. A tab may answer first."""

import asyncio
import os
import sys
import termios

from server.cli.client import Json, ServerClient
from server.cli.printer import Printer


class Questions:
    def __init__(self, client: ServerClient, printer: Printer) -> None:
        self._client = client
        self._printer = printer
        self._open: list[Json] = []
        # Stdin may have carried the prompt, so the terminal is the one that stderr goes to.
        self._terminal = os.open(os.ttyname(2), os.O_RDONLY | os.O_NOCTTY) if sys.stderr.isatty() else None

    @property
    def can_be_answered(self) -> bool:
        return self._terminal is not None

    def add(self, question: Json) -> None:
        self._open.append(question)
        if len(self._open) == 1:
            self._ask()

    def remove(self, id: str) -> None:
        was_first = bool(self._open) and self._open[0]["question"] == id
        self._open = [question for question in self._open if question["question"] != id]
        if was_first and self._terminal is not None:
            asyncio.get_running_loop().remove_reader(self._terminal)
            if self._open:
                self._ask()

    def _ask(self) -> None:
        question = self._open[0]
        if self._terminal is not None:
            termios.tcflush(self._terminal, termios.TCIFLUSH)  # What was typed earlier is no answer to this.
            asyncio.get_running_loop().add_reader(self._terminal, self._take_answer, self._terminal)
        choices = [f"  {number}. {choice}" for number, choice in enumerate(question["choices"], 1)]
        notes = (question.get("approval") or {}).get("notes", ())
        if secret := question.get("secret"):
            notes = [f"Do not type it here: give {secret['name']} in the page. To decline, type deny."]
        self._printer.note("\n".join([f"? {question['text']}", *notes, *choices]))

    def _take_answer(self, terminal: int) -> None:
        line, question = os.read(terminal, 65536), self._open[0]
        typed = line.decode(errors="replace").strip()
        by_number = {str(number): choice for number, choice in enumerate(question["choices"], 1)}
        if not line:
            asyncio.get_running_loop().remove_reader(terminal)
            self._printer.note("Answer in the page, or press Ctrl-C.")
        elif typed:
            value = typed if typed in question["choices"] else by_number.get(typed, typed)
            self._client.send("answer", question=question["question"], value=value)
