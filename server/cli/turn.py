"""Sends a prompt, and follows its turn and those that its sub-agents start, to their end."""

import asyncio
from contextlib import aclosing, closing, suppress

from broker.errors import RequestError
from server.cli.backend import Backend
from server.cli.client import Json
from server.cli.outcome import Interruption, Outcome
from server.cli.printer import Printer
from server.cli.questions import OpenQuestions, QuestionPrompt, describe, key_of
from tools.ask import NOBODY, NOBODY_ALLOWS
from tools.planning import NOBODY_REVIEWS

STOP_SECONDS = 7
"""How long a run waits for its turn to stop. Docker and CI services kill after ten."""
MAX_UNANSWERED = 20
"""Each answer restarts the backstop's count, so a model that keeps asking has to be stopped here."""
TRANSIENT_ERRORS = ("no_server", "store_unavailable")
NEWS_OF_QUESTIONS = ("inbox_changed", "child_updated", "child_ended", "synced", "heartbeat")


class Children:
    """Knows whether a sub-agent of the run is still at work, or its report is yet to start a turn."""

    def __init__(self) -> None:
        self.running: set[str] = set()
        self.unreported: set[str] = set()

    def take(self, frame: Json) -> None:
        data = frame["data"]
        match frame["type"]:
            case "child_started":
                self.running.add(data["child"])
            case "child_ended" if data["child"] in self.running:
                self.running.remove(data["child"])
                if data["report"] and data["wakes"]:
                    self.unreported.add(data["child"])
            case "child_reported":
                self.unreported.discard(data["child"])
            case "tool_result" if "ended_in" in data["details"]:
                self.unreported.discard(data["details"].get("child"))
            case "rewound":
                self.unreported.clear()


class PromptRun:
    def __init__(self, backend: Backend, session: str, printer: Printer, interruption: Interruption) -> None:
        self.text = ""
        """The latest answer."""
        self.message: str | None = None
        """Why the run did not simply finish."""
        self.unanswered: list[Json] = []
        self.untrusted: list[str] = []
        self.cost_before = 0.0
        """What the work cost that the prompt had to wait for."""
        self._backend = backend
        self._session = session
        self._printer = printer
        self._interruption = interruption
        self._page = backend.page(session)
        self._channel = backend.channel(session, printer.note)
        self._questions = OpenQuestions(backend, session)
        self._prompt = QuestionPrompt(backend, session, printer)
        self._children = Children()
        self._id = self._stop = ""
        self._is_queued = self._has_begun = self._is_behind_a_question = False
        self._is_joined = False
        """Whether the person has written to the session during the run, and so can be asked in the page."""
        self._ended: Outcome | None = None
        """How the latest turn ended, until another starts."""
        self._opening: list[Json] = []
        """The start of a turn, kept until it shows whose turn it is."""

    async def run(self, prompt: str, attachments: list[str]) -> Outcome:
        """Sends the prompt and follows its work. Raises RequestError if it is refused, or the server is gone."""
        with closing(self._prompt):
            if self._interruption.outcome:
                return self._interruption.outcome
            is_unattended = not self._prompt.can_be_answered
            self._id = self._channel.send("prompt", text=prompt, attachments=attachments, unattended=is_unattended)
            if self._page:
                self._printer.note(self._page)
            tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._stop_when_interrupted())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                outcome = done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            return self._interruption.outcome or outcome

    async def _follow(self) -> Outcome:
        async with aclosing(self._channel.frames()) as frames:
            async for frame in frames:
                if outcome := await self._in_turn(frame) if self._has_begun else self._before_turn(frame):
                    return outcome
        raise AssertionError("A channel's frames never end.")

    async def _stop_when_interrupted(self) -> Outcome:
        await self._interruption.has_come.wait()
        self._prompt.show([])
        if self._has_begun:
            self._channel.send("abort")
        else:
            self._channel.send("withdraw_message", message=self._id)  # The running turn is somebody else's.
        if self._interruption.outcome is Outcome.SIGINT:
            self._printer.note("Stopping. Ctrl-C again leaves without waiting.")
        else:
            self._say("The time is up." if self._interruption.outcome is Outcome.TIMEOUT else "The run was cancelled.")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._interruption.is_repeated.wait(), STOP_SECONDS)
        if self._page:
            self._say(f"The turn has not stopped yet, and may go on. See {self._page}")
        return Outcome.ABORTED

    def _before_turn(self, frame: Json) -> Outcome | None:
        data = frame["data"]
        is_mine = self._id in (data.get("message"), data.get("id"))
        self.cost_before += (data.get("cost") or 0) if "seq" in frame else 0
        match frame["type"]:
            case "error" if is_mine:
                raise RequestError(data["code"], data["message"])
            case "turn_started":
                self._opening = [frame]
            case "user_message" if is_mine:
                self._has_begun, self.message = True, None
                for each in (*self._opening, frame):
                    self._printer.show(each)
                if self._interruption.outcome:
                    self._channel.send("abort")
            case "message_queued" if is_mine:
                self._is_queued = True
                self._printer.note("The session is busy, so the prompt waits for its turn.")
            case "message_withdrawn" if is_mine:
                self._say("The prompt was withdrawn.")
                return Outcome.ABORTED
            case _ if self._is_queued and _holds_messages(frame) and not self._interruption.outcome:
                self._say(f"The work before did not finish, so the prompt is held. Send it on at {self._page}")
                return Outcome.WAITING
        if frame["type"] in ("synced", "sessions_changed"):
            own = [data] if frame["type"] == "synced" else [it for it in data["sessions"] if it["id"] == self._session]
            self._is_behind_a_question = own[0]["status"] == "waiting" if own else self._is_behind_a_question
        if self._is_queued and self._is_behind_a_question and not self._interruption.outcome:
            self._is_behind_a_question = False
            self._say(f"The work before waits for you, and the prompt waits behind it. See {self._page}")
            return None if self._prompt.can_be_answered else Outcome.WAITING
        return None

    async def _in_turn(self, frame: Json) -> Outcome | None:
        self._printer.show(frame)
        had_children = bool(self._children.running)
        self._children.take(frame)
        self._questions.take(frame)
        self._take(frame)
        if had_children and frame["type"] in NEWS_OF_QUESTIONS:
            await self._questions.fetch()
        goes_on = self._children.running or (self._ended is Outcome.DONE and self._children.unreported)
        if self._ended and not goes_on:
            return self._final(self._ended)
        return None if self._interruption.outcome else await self._ask(self._questions.all)

    def _take(self, frame: Json) -> None:
        data = frame["data"]
        match frame["type"]:
            case "assistant_message":
                self.text = "\n\n".join(block["text"] for block in data["blocks"] if block["type"] == "text")
                self._stop = data["stop"]
            case "user_message":
                self._is_joined = not data.get("unattended")
            case "trust_skipped":
                self.untrusted += [name for name in data["names"] if name not in self.untrusted]
            case "quota_wait_started":
                self._channel.send("give_up")
            case "error" if not self._interruption.outcome:
                self._printer.note(data["message"])
            case "turn_started" if self._ended is Outcome.DONE:
                self._ended = None
            case "abort_requested" if self._ended is Outcome.DONE:
                self._ended = Outcome.ABORTED
            case "turn_ended" if not self._ended:
                self._ended = Outcome[data["reason"].upper()]
                if data["reason"] != "done" and not self.message:
                    self._say(data["message"] or "The turn was stopped.")
                if data["reason"] == "error" and self._children.running:  # Nothing would take up their work.
                    self._channel.send("abort")

    def _final(self, ended: Outcome) -> Outcome:
        if ended is Outcome.DONE and self._stop == "refusal":
            self._say("The model declined to answer.")
            return Outcome.DECLINED
        if ended is Outcome.DONE and self._stop == "length":
            self._say("The answer was cut off at the model's output limit.")
            return Outcome.ERROR
        refused = [each for each in self.unanswered if each["kind"] != "ask"]
        if ended is not Outcome.ERROR and (refused or len(self.unanswered) > MAX_UNANSWERED):
            self._say("Work was left undone, since nobody was there to allow it. Change --mode, a rule or the cap.")
            return Outcome.BLOCKED
        return ended

    async def _ask(self, questions: list[Json]) -> Outcome | None:
        if self._prompt.can_be_answered:
            self._prompt.show([each for each in questions if self._page or each["kind"] != "takeover"])
            questions = [each for each in questions if not self._page and each["kind"] == "takeover"]
        for question in questions:
            if key_of(question) in map(key_of, self.unanswered):
                continue
            self.unanswered.append(question)
            self._printer.note(describe(question, self._session))
            if self._page and (question["kind"] != "ask" or self._is_joined):
                self._say(f"There is no terminal to ask. The turn waits for an answer at {self._page}")
                return Outcome.WAITING
            await self._decline(question)
        return None

    async def _decline(self, question: Json) -> None:
        """Tells the model that nobody can answer."""
        self._printer.note("  Nobody is there to answer.")
        if len(self.unanswered) > MAX_UNANSWERED:
            self._channel.send("abort")
            return
        reason = NOBODY_REVIEWS if question["kind"] == "plan" else NOBODY_ALLOWS
        answer = {"value": NOBODY} if question["kind"] == "ask" else {"value": "deny", "reason": reason}
        try:
            await self._backend.command(question["session"], "answer", question=question["question"], **answer)
        except RequestError as error:  # Usually it has been answered or withdrawn meanwhile.
            if error.code in TRANSIENT_ERRORS:
                self.unanswered.remove(question)  # The next frame brings it up again.

    def _say(self, message: str) -> None:
        self.message = message
        self._printer.note(message)


def _holds_messages(frame: Json) -> bool:
    return frame["type"] == "abort_requested" or (frame["type"], frame["data"].get("reason")) == ("turn_ended", "error")
