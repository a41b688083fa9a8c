"""One request to the model: make it fit, stream the answer, commit it."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from broker import events as e
from broker.agent import compaction, context, policy, prompt, retry, window
from broker.agent.agent import Agent
from broker.agent.history import Conversation
from broker.blocks import ToolCall
from broker.errors import StoreUnavailable
from broker.folder import new_call_id
from broker.models.exchange import Fault, Message, Reply, Request
from broker.models.model import Model

DRAFT_SECONDS = 0.8
DRAFT_BEAT_SECONDS = 0.2
"""The drafts of all sessions are saved on this beat, so that they share their commits."""
MAX_OVERFLOWS = 3


async def request(agent: Agent) -> None:
    await _keep_partial_answer(agent)
    if question := await agent.services.budget.question(agent.state):
        await agent.journal.append(question)
        return
    model = await agent.services.catalogue.find(agent.state.model)
    if not agent.turn.asked_in:
        await _refresh_prefix(agent)
    conversation = window.with_results_cut(await agent.history.conversation(agent.state), model)
    tokens = window.tokens(conversation, model)
    if tokens > window.room(model):
        fault = await compaction.make_room(agent, conversation, model, window.room(model))
    else:
        fault = await _ask(agent, conversation, model, tokens)
    if fault and fault.kind == "overflow":
        # The estimate was too low, or the window is smaller than it was said to be.
        agent.overflows += 1
        if agent.overflows > MAX_OVERFLOWS:
            fault = compaction.does_not_fit(model)
        else:
            fault = await compaction.make_room(agent, conversation, model, window.estimate(conversation, model))
    if fault:
        await retry.wait_or_give_up(agent, fault)


async def _refresh_prefix(agent: Agent) -> None:
    """Only before a turn's first answer: from then on, its requests must extend one another."""
    await agent.services.tools.refresh()
    tools = tuple(agent.services.tools.values())
    state, paths = agent.state, policy.Paths(agent.state, agent.services)
    fresh = await asyncio.to_thread(
        prompt.build,
        Path(state.workspace),
        tools,
        agent.services.skills,
        policy.terms(state),
        paths.readable,
    )
    if fresh != await agent.history.prefix(agent.state):
        await agent.journal.append(fresh)


async def _ask(agent: Agent, conversation: Conversation, model: Model, tokens: int) -> Fault | None:
    state, catalogue, live = agent.state, agent.services.catalogue, agent.journal.live
    request = Request(
        model=model,
        system=conversation.prefix.system,
        tools=conversation.prefix.tools,
        messages=await _messages(agent, conversation, model),
        max_tokens=min(model.max_tokens, model.context_window - tokens),
        thinking=state.thinking,
        cache_key=state.id,
    )
    credentials = await catalogue.credentials(model)
    live.begin_answer(model.ref, model.name)
    saving = asyncio.create_task(_save_drafts(agent))
    try:
        outcome = await agent.services.wires.ask(request, credentials, live.write)
    finally:
        saving.cancel()
    if isinstance(outcome, Fault):
        if outcome.passing:
            await _keep_partial_answer(agent)
        return outcome
    agent.retries = agent.overflows = 0
    await agent.journal.append(_message(outcome, model))
    return None


async def _messages(agent: Agent, conversation: Conversation, model: Model) -> list[Message]:
    if any(context.pictures_in(entry.event) for entry in conversation.entries):
        return await asyncio.to_thread(context.messages, conversation, model, agent.folder)
    return context.messages(conversation, model, agent.folder)


def _message(reply: Reply, model: Model) -> e.AssistantMessage:
    blocks = tuple(
        block.model_copy(update={"id": new_call_id()}) if isinstance(block, ToolCall) else block
        for block in reply.blocks
        if not (reply.stop == "refusal" and isinstance(block, ToolCall))
    )
    cost = model.price.of(reply.usage) if model.price else None
    return e.AssistantMessage(
        blocks=blocks, stop=reply.stop, model=model.ref, model_name=model.name, usage=reply.usage, cost=cost
    )


async def _save_drafts(agent: Agent) -> None:
    saved: list[e.AssistantMessage] = []
    while True:
        await asyncio.sleep(DRAFT_SECONDS - (time.monotonic() + DRAFT_SECONDS) % DRAFT_BEAT_SECONDS)
        if (draft := agent.journal.live.partial_answer("interrupted")) and draft != saved:
            with suppress(StoreUnavailable):  # The answer goes on; its commit will wait for the store.
                await agent.services.store.save_draft(agent.state.id, draft[0])
                saved = draft


async def _keep_partial_answer(agent: Agent) -> None:
    await agent.journal.record(lambda _: agent.journal.live.partial_answer("interrupted"))
