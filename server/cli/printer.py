"""Prints a turn: the answer or the frames to stdout, and everything else to stderr."""

import json
import re
import sys
from contextlib import suppress
from typing import Literal

from server.cli.client import Json
from tools.common.text import one_line

LINE_LENGTH = 160
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""Control characters, which a terminal would obey. A model may have read them anywhere."""


class Printer:
    def __init__(self, output: Literal["text", "json"] | None) -> None:
        """With None, nothing goes to stdout."""
        self._output = output
        self._answer: list[str] = []
        self._is_mid_line = False
        self._calls: dict[str, Json] = {}

    def show(self, frame: Json) -> None:
        data = frame["data"]
        if frame["type"] == "trust_skipped":
            self.note(f"Nobody is there to trust these, so the run goes on without them: {', '.join(data['names'])}")
        if self._output == "json":
            if "seq" in frame or frame["type"] == "delta":
                print(json.dumps(frame, separators=(",", ":")), flush=True)
            return
        match frame["type"]:
            case "delta" if data["kind"] == "text":
                self._write(data["text"])
            case "assistant_message":
                self._finish_answer(data)
            case "tool_started" if call := self._calls.get(data["call"]):
                subject = next((value for value in call["arguments"].values() if isinstance(value, str)), "")
                self.note(one_line(f"• {call['name']} {subject}", LINE_LENGTH))
            case "tool_result" if data["is_error"]:
                self.note("  " + one_line("✗ " + data["text"].rstrip().rpartition("\n")[2], LINE_LENGTH))
            case "activity" if data["kind"]:
                self.note(one_line(f"({data['kind']}) {data['reason']}", LINE_LENGTH))
            case "fell_back":
                self.note(f"{data['model_name']} takes over. {data['reason']}")
            case "message_blocked":
                self.note(data["reason"])
            case "paused":
                self.note("The turn was paused in the page.")

    def note(self, text: str) -> None:
        gap = "\n" if self._is_mid_line and sys.stdout.isatty() else ""
        with suppress(OSError):  # The terminal may be gone, and the clean-up must go on.
            print(gap + CONTROLS.sub("", text), file=sys.stderr, flush=True)

    def _finish_answer(self, message: Json) -> None:
        whole = "".join(block["text"] for block in message["blocks"] if block["type"] == "text")
        self._write(whole[sum(map(len, self._answer)) :])
        if self._is_mid_line:
            self._write("\n")
        if self._answer and message["stop"] == "interrupted":
            self.note("That answer was cut off, so the model is asked again.")
        self._answer = []
        self._calls = {block["id"]: block for block in message["blocks"] if block["type"] == "tool_call"}

    def _write(self, text: str) -> None:
        if text and self._output:
            self._answer.append(text)
            self._is_mid_line = not text.endswith("\n")
            print(CONTROLS.sub("", text) if sys.stdout.isatty() else text, end="", flush=True)
