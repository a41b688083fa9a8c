"""Asks the person, before a turn does anything, whether to trust what the repository would run or pull in."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from broker.agent.proposal import SHOWN_CHARACTERS, visible
from broker.log.journal import Journal
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol import events as e
from broker.state.session import State

MAX_ITEMS = 200
"""In one question. The next question has the rest."""


@dataclass
class TrustGate:
    journal: Journal
    trust: Trust
    confinement: Confinement

    async def before(self, step: Callable[[], Awaitable[None]]) -> None:
        """Runs a step of a turn. If a message has entered since the last answer, trust is settled first."""
        turn = self.journal.state.running_turn
        if turn.asked_in > turn.begun_in or await self.check():
            await step()

    async def check(self) -> bool:
        """Returns whether the turn may go on. If it may not, the person has been asked."""
        if not self.trust.sources:
            return True
        paths = PathPolicy(self.journal.state, self.confinement)
        return await self.ask(await asyncio.to_thread(self.trust.find, paths))

    async def ask(self, items: Sequence[e.TrustItem]) -> bool:
        """Asks about those items that are undecided. Returns True if there are none, or nobody to ask."""
        state = self.journal.state
        undecided = [self._as_shown(item) for item in items if self.trust.verdict(state, item) is None]
        if not undecided:
            return True
        question = _question(state, undecided)
        if not state.is_watched:
            names = tuple(f"{item.kind} {item.name}" for item in question.items)
            skipped = e.TrustSkipped(question=question.question, names=names)
            await self.journal.record(
                lambda it: [skipped] if it.turn and skipped.question not in it.turn.answers else []
            )
            return True
        await self.journal.record(lambda it: [question] if it.turn and not (it.turn.aborting or asked(it)) else [])
        await self.withdraw_decided()  # Another session's question may have been answered just now.
        return False

    async def wait_for(self, items: Sequence[e.TrustItem]) -> list[e.TrustItem]:
        """Returns the items that are trusted. It is for a step of a turn that has to wait for the answer in place."""
        while self.journal.state.turn and not await self.ask(items):
            await self.journal.until(lambda state: not (asked(state) or (state.turn and state.turn.aborting)))
        return [item for item in items if self.trust.is_trusted(self.journal.state, item)]

    async def withdraw_decided(self) -> None:
        """Closes the open question if the person has answered for any of its items in another session."""

        def withdraw(state: State) -> list[e.StoredEvent]:
            question = asked(state)
            if question and any(self.trust.verdict(state, item) is not None for item in question.items):
                return [e.Answered(question=question.question, value="withdrawn")]
            return []

        await self.journal.commit(withdraw)

    def _as_shown(self, item: e.TrustItem) -> e.TrustItem:
        """Marks what has changed since the last decision, and spells out invisible characters."""
        earlier = self.trust.latest(self.journal.state, item.model_copy(update={"name": visible(item.name)}))
        files = tuple(
            e.TrustFile(
                path=visible(file.path),
                digest=file.digest,
                text=visible(file.text),
                changed=earlier is not None and earlier.files.get(visible(file.path)) != file.digest,
            )
            for file in item.files
        )
        shown = {"name": visible(item.name), "text": visible(item.text), "files": files, "changed": bool(earlier)}
        return item.model_copy(update=shown)


def asked(state: State) -> e.Question | None:
    """Returns the session's open question about trust. It has at most one."""
    return next((each for each in state.turn.questions if each.kind == "trust"), None) if state.turn else None


def _question(state: State, undecided: Sequence[e.TrustItem]) -> e.Question:
    sizes = accumulate(len(item.text) + sum(len(file.text) for file in item.files) for item in undecided[:MAX_ITEMS])
    items = tuple(undecided[: max(1, sum(size <= SHOWN_CHARACTERS for size in sizes))])
    id = "trust-" + hashlib.sha256(" ".join(item.digest for item in items).encode()).hexdigest()[:12]
    text = "\n\n".join([f"Trust what {visible(state.project_folder)} would run or pull in?", *map(_describe, items)])
    return e.Question(question=id, kind="trust", text=text, choices=("allow", "deny"), items=items)


def _describe(item: e.TrustItem) -> str:
    files = [f"With {file.path}{' (changed)' if file.changed else ''}" for file in item.files]
    return "\n".join([f"{item.kind} {item.name}{' (changed)' if item.changed else ''}:", item.text, *files])
