"""Asks the model for its next answer: makes the conversation fit, streams the answer and commits it."""

import asyncio
from dataclasses import replace

from broker.agent import context_window
from broker.agent.compaction import Compaction, does_not_fit
from broker.agent.folder_instructions import FolderInstructions
from broker.agent.history import Conversation, History
from broker.agent.messages import MessageBuilder
from broker.agent.model_client import ModelClient, keep_unfinished
from broker.agent.prefix_budget import MAX_PREFIX_SHARE
from broker.agent.prompt import PromptBuilder
from broker.agent.retry import Retries
from broker.log.journal import Journal
from broker.models.exchange import ModelError, ModelRequest
from broker.models.model import Model
from broker.secrets.events import masked
from broker.state.folder import SessionFolder

MAX_OVERFLOWS = 3


class Replies:
    def __init__(
        self,
        journal: Journal,
        history: History,
        folder: SessionFolder,
        models: ModelClient,
        compaction: Compaction,
        prompts: PromptBuilder,
        retries: Retries,
        folder_instructions: FolderInstructions,
    ) -> None:
        self._journal = journal
        self._history = history
        self._messages = MessageBuilder(folder)
        self._models = models
        self._compaction = compaction
        self._prompts = prompts
        self._retries = retries
        self._folder_instructions = folder_instructions
        self._model: str | None = None
        """The model that the failures below are about."""
        self._overflows = 0
        self._refusal: ModelError | None = None
        """The provider's latest refusal of the size or the form of the request that is being attempted."""
        self._has_forgotten_window = False
        self._prefix_window: int | None = None
        """The window that the prefix was made for. It is not known after a restart."""

    async def request(self) -> None:
        """Makes one request, or else compacts or waits so that the loop's next attempt can."""
        await keep_unfinished(self._journal)
        model = await self._models.model()
        if not await self._models.is_allowed(model):
            return
        if model.ref != self._model:
            self._model = model.ref
            self.forget_failures()
        if await self._is_prefix_due(model):
            await self._refresh_prefix(model)
        self._prefix_window = model.context_window
        conversation = context_window.with_results_cut(await self._history.conversation(self._journal.state), model)
        tokens = context_window.tokens(conversation, model)
        if tokens > context_window.room(model):
            error = await self._make_room(conversation, model, context_window.room(model))
        elif await self._folder_instructions.add_due(conversation, model, tokens):
            return
        elif error := await self._ask(conversation, model, tokens):
            if await self._models.catalogue.learn(model, error):
                self._refusal = error
                return
            if error.kind == "overflow":
                self._refusal = error
        if error and error.kind == "overflow":
            error = await self._compact_after_overflow(conversation, model)
        if error:
            await self._retries.prepare_next_attempt(model, error)

    def forget_failures(self) -> None:
        self._retries.reset()
        self._overflows, self._refusal, self._has_forgotten_window = 0, None, False

    async def _is_prefix_due(self, model: Model) -> bool:
        """Returns whether to build the prefix. A turn keeps its first, unless the room for it has changed."""
        prefix = await self._history.prefix(self._journal.state)
        if not (prefix and self._journal.state.running_turn.asked_in):
            return True
        if self._prefix_window is None:
            return context_window.prefix_tokens(prefix) > model.context_window * MAX_PREFIX_SHARE
        return self._prefix_window != model.context_window

    async def _refresh_prefix(self, model: Model) -> None:
        fresh = masked(await self._prompts.prefix(self._journal.state, model), self._journal.masker)
        if fresh != await self._history.prefix(self._journal.state):
            await self._journal.append(fresh)

    async def _ask(self, conversation: Conversation, model: Model, tokens: int) -> ModelError | None:
        state = self._journal.state
        request = ModelRequest(
            model=model,
            system=conversation.prefix.system,
            tools=conversation.prefix.tools,
            messages=await asyncio.to_thread(self._messages.build, conversation, model),
            max_tokens=min(model.max_tokens, model.context_window - tokens),
            thinking=state.thinking,
            cache_key=state.id,
        )
        error = await self._models.answer(request)
        if error is None:
            self.forget_failures()
        return error

    async def _compact_after_overflow(self, conversation: Conversation, model: Model) -> ModelError | None:
        """Compacts when the estimate was too low, or the window is smaller than it was said to be."""
        self._overflows += 1
        if self._overflows > MAX_OVERFLOWS:
            return self._with_the_refusal(does_not_fit(model))
        return await self._make_room(conversation, model, context_window.estimate(conversation, model))

    async def _make_room(self, conversation: Conversation, model: Model, room: int) -> ModelError | None:
        error = await self._compaction.make_room(conversation, model, room)
        if error is None or error.kind != "request":
            return error
        # A window that an earlier turn learned may have been raised since, so the provider is asked before giving up.
        # Only once, since a refused summary can teach it again.
        if not (self._refusal or self._has_forgotten_window) and await self._models.catalogue.forget_window(model):
            self._has_forgotten_window = True
            return None
        return self._with_the_refusal(error)

    def _with_the_refusal(self, error: ModelError) -> ModelError:
        said = self._refusal and self._refusal.detail
        return replace(error, message=f"{error.message} The provider said: {said}") if said else error
