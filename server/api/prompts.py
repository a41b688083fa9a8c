"""Lists what the person has typed in a session, for the composer's history. It is not part of the public API."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import JSONResponse, Response

from broker.protocol import events as e
from server.dependencies import QueriesDep, SessionDep

PROMPTS_AT_ONCE = 30

router = APIRouter(include_in_schema=False)


@router.get("/s/{id}/prompts")
async def list_prompts(
    session: SessionDep, queries: QueriesDep, before: Annotated[int | None, Query(ge=1, lt=e.END_OF_LOG)] = None
) -> Response:
    """Returns what the person has typed, the latest first, and the `before` that gives the next page."""
    kinds = (e.UserMessage, e.JobStarted)
    entries = await queries.entries(session.id, before=before, limit=PROMPTS_AT_ONCE, types=kinds, newest=True)
    typed = [text for entry in reversed(entries) if (text := _as_typed(entry.event))]
    return JSONResponse({"prompts": typed, "before": entries[0].seq if entries else None})


def _as_typed(event: e.StoredEvent) -> str:
    match event:
        case e.UserMessage(sender="person"):
            return event.text
        case e.JobStarted(by="person"):
            return f"!{event.command}"
    return ""
