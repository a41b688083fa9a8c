"""Has the model name a session. If that fails, the first prompt stays its title."""

from contextlib import suppress

from broker.agent.history import without_blocked
from broker.agent.model_client import ModelClient
from broker.errors import RequestError
from broker.log import transcript
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.state.session import TITLE_LENGTH, State
from broker.store import Store
from tools.common.text import one_line, shorten

MAX_WORDS = 12
# A small model can ramble up to the limit, and on a server with one slot the turn's next step waits for it.
MAX_TOKENS = 60
MAX_TOKENS_WITH_THINKING = 400
INSTRUCTIONS = (
    "You name conversations. Reply with a title of at most six words for the one that begins with the given "
    "message, in its language. No quotes, no full stop, nothing else. Do not answer the message."
)


def is_due(state: State, event: e.StoredEvent) -> bool:
    """Says whether to ask for a title: after the first answer, which a server with one slot would otherwise delay."""
    return isinstance(event, e.AssistantMessage) and event.whole and state.answers == 1 and state.titled_by == "prompt"


async def write(journal: Journal, store: Store, models: ModelClient) -> None:
    with suppress(RequestError):
        branch = journal.state.abandoned
        entries = transcript.read(store, journal.state, types=[e.UserMessage, e.MessageBlocked])
        messages = without_blocked([entry async for entry in entries])
        text = "\n".join([entry.event.text for entry in messages if isinstance(entry.event, e.UserMessage)])
        model = await models.model()
        limit = MAX_TOKENS_WITH_THINKING if model.reasoning else MAX_TOKENS
        answer = await models.consult("title", INSTRUCTIONS, f"Message:\n{shorten(text, 2000)}", max_tokens=limit)
        if isinstance(answer, str) and (title := _title_in(answer)):
            titled = e.Titled(title=title, by="model")
            await journal.record(
                lambda state: [titled] if (state.titled_by, state.abandoned) == ("prompt", branch) else []
            )


def _title_in(answer: str) -> str | None:
    """Returns the title in an answer, or None if a small model answered the message or thought aloud instead."""
    line = answer.rpartition("</think>")[2].strip().partition("\n")[0]
    title = one_line(line.strip("#* ").removeprefix("Title:").strip("*\"'“”`. "), TITLE_LENGTH)
    return title if len(title.split()) <= MAX_WORDS and not title.endswith(("…", ":", ">")) else None
