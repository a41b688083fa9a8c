"""Makes all of a session's requests to its model, holds them to the spending caps, and logs what each one costs."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from broker.agent import call_forms, text_calls
from broker.agent.request_masking import RequestMasker, masked_deltas
from broker.errors import RequestError, StoreUnavailableError, TurnFailedError
from broker.log.journal import Journal
from broker.models.adapters import Adapters
from broker.models.catalogue.catalogue import Catalogue
from broker.models.exchange import ModelError, ModelReply, ModelRequest, UserInput
from broker.models.meter import Meter
from broker.models.model import Model
from broker.permissions.spending import Budget
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from broker.state.folder import new_call_id
from broker.state.session import State
from broker.store import Store
from tools.extensions.tool_set import ToolSet

DRAFT_SECONDS = 0.8
DRAFT_BEAT_SECONDS = 0.2
"""The drafts of all sessions are saved on this beat, so that they share their commits."""
SILENCE_SECONDS = 10
LOCAL_DELAYS = ". It may be loading, reading the prompt or writing a call"
OVER_THE_CAP = ModelError("request", "A spending cap has been reached.")

RootState = Callable[[], Awaitable[State]]
"""Returns the state of the session whose caps apply: this one, or for a sub-agent the top of its tree."""
Purpose = Literal["title", "summary", "tool", "commit"]


@dataclass
class ModelClient:
    journal: Journal
    catalogue: Catalogue
    adapters: Adapters
    budget: Budget
    store: Store
    tools: ToolSet
    root_state: RootState
    _masking: RequestMasker = field(default_factory=RequestMasker, init=False)

    async def model(self) -> Model:
        """Returns the model that the session asks now. Raises RequestError if it is no longer there."""
        return await self.catalogue.find(self.journal.state.active_model)

    async def is_allowed(self, model: Model) -> bool:
        """Returns whether the next request may be made. If it may not, the person is asked.

        Raises TurnFailedError if a run has used up its budget.
        """
        root = await self.root_state()
        if self.journal.state.turn and root.run and (overrun := root.run.overrun(root.spending)):
            raise TurnFailedError(overrun)
        question = await self.budget.question(root, model)
        if question is None:
            return True

        def put(state: State) -> list[e.StoredEvent]:
            if state.turn is None:  # A question needs a turn to wait in.
                return (
                    [e.TurnStarted(continues=True, only_compacts=True), question] if state.compaction_requested else []
                )
            return [] if state.turn.aborting or _is_asked(state) else [question]

        await self.journal.record(put)
        await self.withdraw_outdated_question()  # The cap may have changed just now.
        return False

    async def withdraw_outdated_question(self) -> None:
        """Lets a turn go on that waits on a cap which has been raised or lifted, or on a price which has been given."""
        if not _is_asked(self.journal.state):
            return
        due = None
        with suppress(RequestError):  # The turn will say that its model is gone.
            due = await self.budget.question(await self.root_state(), await self.model())

        def withdraw(state: State) -> list[e.StoredEvent]:
            asked = [each.question for each in state.turn.questions if each.kind == "spending"] if state.turn else []
            return [e.Answered(question=id, value="withdrawn") for id in asked if not (due and due.question == id)]

        await self.journal.commit(withdraw)

    async def answer(self, request: ModelRequest) -> ModelError | None:
        """Streams the model's next answer to the clients, and commits it. The caller has asked `is_allowed`."""
        meter = Meter(await self._masking.masked(request, self.journal.masker))
        try:
            credentials = await self.catalogue.credentials(request.model)
        except RequestError as error:  # As an error of the model, it lets the next fallback take over.
            return ModelError("key", error.message)
        async with self._saving_drafts(meter), self._showing_silence(meter):
            with masked_deltas(self.journal.in_flight.write, self.journal.masker) as write:
                outcome = await self.adapters.ask(meter, credentials, write, self.journal.in_flight.end_batch)
        if isinstance(outcome, ModelError):
            if meter.charge() is None:  # A draft that was saved while it waited has an estimated cost.
                await self.store.drop_draft(self.journal.state.id)
            elif outcome.is_transient:  # After any other fault, the end of the turn keeps it.
                await keep_unfinished(self.journal)
            return outcome
        message = _message(outcome, meter, self.tools)
        if message.stop == "length" and not (message.calls or message.text.strip()):
            await keep_unfinished(self.journal)
            problem = f"{request.model.name} reached its output limit of {request.max_tokens:,} tokens"
            return ModelError("unusable", f"{problem} before it answered. A lower thinking level may help.")
        if message.calls or not text_calls.holds_a_call(message.text, [*self.tools, *self.tools.lookup]):
            await self.journal.record(lambda state: [_with_turn_total(state, message)])
        elif not self.journal.state.running_turn.attempts.wrote_call_as_text:
            await self.journal.append(message, e.Corrected(mistake="call_as_text"))
        else:
            await self.journal.record(lambda state: [_with_turn_total(state, message)])
            provider = (await self.catalogue.inventory()).provider(request.model.provider)
            server = request.model.server or (provider.preset.id if provider else "")
            raise TurnFailedError(text_calls.explain(request.model.name, server))
        return None

    async def consult(self, purpose: Purpose, instructions: str, text: str, *, max_tokens: int) -> str | ModelError:
        """Makes a request of Moorage's own, with no tools and no history."""
        model = await self.model()
        may_wait = purpose not in ("title", "commit")
        if not may_wait and await self.budget.question(await self.root_state(), model):
            return OVER_THE_CAP
        while may_wait and not await self.is_allowed(model):
            await self.journal.until(lambda state: not _is_asked(state))
        request = ModelRequest(
            model, instructions, [UserInput(text)], min(max_tokens, model.max_tokens), thinking="off"
        )
        request = await RequestMasker().masked(request, self.journal.masker)
        meter, credentials = Meter(request), await self.catalogue.credentials(model)

        def logged(_: State) -> list[e.StoredEvent]:
            return [e.Consulted(purpose=purpose, **dict(charge))] if (charge := meter.charge()) else []

        try:
            async with self._saving_drafts(meter if purpose == "summary" else None):
                outcome = await self.adapters.ask(meter, credentials, lambda kind, text: None)
        except asyncio.CancelledError:
            with suppress(RequestError):
                await self.journal.commit(logged)
            raise
        await self.journal.record(logged)
        if isinstance(outcome, ModelError):
            if await self.catalogue.learn(model, outcome):
                return await self.consult(purpose, instructions, text, max_tokens=max_tokens)
            return outcome
        return "".join(block.text for block in outcome.blocks if isinstance(block, TextBlock)).strip()

    @asynccontextmanager
    async def _saving_drafts(self, meter: Meter | None) -> AsyncIterator[None]:
        """Saves drafts of a request while it runs, so that a crash loses neither its words nor its cost."""
        if meter is None:
            yield
            return
        await keep_unfinished(self.journal)
        self.journal.in_flight.begin_request(meter.request.model.ref, meter.request.model.name, meter.charge)
        saving = asyncio.create_task(self._save_drafts())
        try:
            yield
        finally:
            saving.cancel()

    @asynccontextmanager
    async def _showing_silence(self, meter: Meter) -> AsyncIterator[None]:
        """Shows that the session waits for the model, whenever nothing of the answer has come for a while."""
        in_flight, name = self.journal.in_flight, meter.request.model.name

        async def watch() -> None:
            size, heard_at = 0, time.monotonic()
            while True:
                await asyncio.sleep(SILENCE_SECONDS / 10)
                if meter.answer and meter.answer.written_bytes != size:
                    size, heard_at = meter.answer.written_bytes, time.monotonic()
                    in_flight.show(None)
                elif time.monotonic() - heard_at >= SILENCE_SECONDS:
                    reason = f"{name} has paused in its answer" if size else f"{name} has not begun to answer"
                    if meter.request.model.server:
                        reason += ". It may be writing a long call" if size else LOCAL_DELAYS
                    in_flight.show(e.Activity(kind="awaiting_model", reason=reason))

        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()
            in_flight.show(None)

    async def _save_drafts(self) -> None:
        """Adds the new text to the stored draft, and brings its cost up to date."""
        in_flight, saved_pieces, saved = self.journal.in_flight, 0, None
        while True:
            await asyncio.sleep(DRAFT_SECONDS - (time.monotonic() + DRAFT_SECONDS) % DRAFT_BEAT_SECONDS)
            part, pieces = in_flight.sent_since(saved_pieces, "interrupted"), in_flight.pieces_sent
            if part and part != saved:
                with suppress(StoreUnavailableError):  # The answer goes on; its commit will wait for the store.
                    await self.store.save_draft(self.journal.state.id, part, saved_pieces)
                    saved_pieces, saved = pieces, part.model_copy(update={"blocks": ()})


async def keep_unfinished(journal: Journal) -> None:
    """Logs the request that a fault or a crash has cut off, if there is one."""
    await journal.record(lambda state: unfinished(journal, state, "interrupted"))


def unfinished(journal: Journal, state: State, stop: Literal["interrupted", "aborted", "error"]) -> list[e.StoredEvent]:
    """Returns the event that keeps the answer as far as it has come, or else only the cost of its request."""
    return keep_draft(state, journal.in_flight.draft(stop))


def keep_draft(state: State, draft: e.AssistantMessage | None) -> list[e.StoredEvent]:
    if draft is None:
        return []
    if draft.blocks:
        return [_with_turn_total(state, draft)]
    return [e.Consulted(purpose=e.UNANSWERED, **{name: getattr(draft, name) for name in e.Charge.model_fields})]


def _message(reply: ModelReply, meter: Meter, tools: ToolSet) -> e.AssistantMessage:
    blocks = tuple(
        call_forms.for_log(block, tools).model_copy(update={"id": new_call_id()})
        if isinstance(block, ToolCall)
        else block
        for block in reply.blocks
        if not (reply.stop == "refusal" and isinstance(block, ToolCall))
    )
    model = meter.request.model
    charge = meter.charge() or e.Charge(model=model.ref)
    return e.AssistantMessage(blocks=blocks, stop=reply.stop, model_name=model.name, **dict(charge))


def _with_turn_total(state: State, message: e.AssistantMessage) -> e.AssistantMessage:
    """Adds what the turn has cost to the answer that ends it."""
    if message.calls or not (state.turn and state.turn.spending.requests):
        return message
    return message.model_copy(update={"turn_total": (state.turn.spending + state.turn.children_spending).plus(message)})


def _is_asked(state: State) -> bool:
    return bool(state.turn and any(each.kind == "spending" for each in state.turn.questions))
