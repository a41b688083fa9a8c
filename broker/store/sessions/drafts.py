"""Stores an answer while it streams, in parts, so that none of its text is written twice.

Each part is an `AssistantMessage` with the text that is new, and the request's cost so far. Its `place` orders it.
"""

from contextlib import suppress
from itertools import groupby

from pydantic import ValidationError
from sqlalchemy import Connection, bindparam, select

from broker.protocol.blocks import TextBlock, ThinkingBlock
from broker.protocol.events import AssistantMessage
from broker.store.database.tables import drafts, upsert

_PUT = upsert(drafts)
_GET = select(drafts.c.data).where(drafts.c.session == bindparam("id")).order_by(drafts.c.place)
_DROP = drafts.delete().where(drafts.c.session == bindparam("id"))


def save(connection: Connection, session: str, part: AssistantMessage, place: int = 0) -> None:
    """Stores a part, in place of any that is there. Place 0 begins the draft anew."""
    if place == 0:
        drop(connection, session)
    connection.execute(_PUT, {"session": session, "place": place, "data": part.model_dump_json()})


def drop(connection: Connection, session: str) -> None:
    connection.execute(_DROP, {"id": session})


def read(connection: Connection, session: str) -> AssistantMessage | None:
    """Returns the parts as one answer, up to the first that is damaged."""
    parts = []
    with suppress(ValidationError):
        for data in connection.scalars(_GET, {"id": session}).all():
            parts.append(AssistantMessage.model_validate_json(data))
    if not parts:
        return None
    pieces = (block for part in parts for block in part.blocks if isinstance(block, TextBlock | ThinkingBlock))
    blocks = tuple(kind(text="".join(it.text for it in run)) for kind, run in groupby(pieces, type))
    return parts[-1].model_copy(update={"blocks": blocks})
