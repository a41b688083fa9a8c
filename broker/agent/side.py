"""Requests that Moorage makes for itself. They offer no tools, and their cost is logged like any other."""

from broker import events as e
from broker.agent.agent import Agent
from broker.blocks import TextBlock
from broker.models.exchange import Fault, FromUser, Request


async def ask(agent: Agent, purpose: str, instructions: str, text: str, *, max_tokens: int) -> str | Fault:
    catalogue = agent.services.catalogue
    model = await catalogue.find(agent.state.model)
    request = Request(model, instructions, [FromUser(text)], min(max_tokens, model.max_tokens), thinking="off")
    reply = await agent.services.wires.ask(request, await catalogue.credentials(model), lambda kind, text: None)
    if isinstance(reply, Fault):
        return reply
    cost = model.price.of(reply.usage) if model.price else None
    await agent.journal.append(e.Consulted(purpose=purpose, model=model.ref, usage=reply.usage, cost=cost))
    return "".join(block.text for block in reply.blocks if isinstance(block, TextBlock)).strip()
