"""Has the session's model suggest a commit message."""

from collections.abc import Sequence
from contextlib import suppress

from broker.agent.model_client import ModelClient
from broker.errors import RequestError
from tools.common.text import clip, shorten
from tools.common.untrusted import fence

MAX_TOKENS = 300
MAX_TOKENS_WITH_THINKING = 1000
PATCH_CHARACTERS = 8000
MESSAGE_CHARACTERS = 2000
INSTRUCTIONS = (
    "You write git commit messages. Reply with the message alone, for the given change: a subject of at most 72 "
    "characters in the style of the earlier ones, and only if it helps, a blank line and a short body that says why."
)


async def suggest(models: ModelClient, files: Sequence[str], patch: str, earlier: str) -> str | None:
    """Returns a message, or None if the model gives none or cannot be asked, as at a spending cap."""
    mask = models.journal.masker.mask
    facts = (
        f"The task: {models.journal.state.session.title}",
        f"Earlier subjects:\n{clip(mask(earlier), 1000)}",
        "Files:\n" + clip(mask("\n".join(files)), 2000),
        shorten(mask(patch), PATCH_CHARACTERS),
    )
    with suppress(RequestError):
        limit = MAX_TOKENS_WITH_THINKING if (await models.model()).reasoning else MAX_TOKENS
        answer = await models.consult("commit", INSTRUCTIONS, fence("change", "\n\n".join(facts)), max_tokens=limit)
        if isinstance(answer, str):
            lines = [line for line in answer.rpartition("</think>")[2].splitlines() if not line.startswith("```")]
            return clip("\n".join(lines).strip(), MESSAGE_CHARACTERS) or None
    return None
