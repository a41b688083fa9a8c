"""Returns a session's log, forwards by events or backwards by messages."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from broker.protocol.events import LogEntry
from server.api.schema import object_of, reference
from server.dependencies import QueriesDep, SessionDep, SettingsDep

EVENT_PAGE = 500
MAX_EVENT_PAGE = 2000

router = APIRouter(prefix="/api/sessions/{id}")


def _events_response(**more: Any) -> dict[int | str, dict[str, Any]]:
    schema = object_of(events={"type": "array", "items": reference("StoredFrame")}, **more)
    return {200: {"content": {"application/json": {"schema": schema}}}}


@router.get("/events", responses=_events_response())
async def list_events(
    queries: QueriesDep,
    session: SessionDep,
    after: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1)] = EVENT_PAGE,
) -> Response:
    """Lists stored events, oldest first. Large events cut a page short, so only an empty page means the end."""
    entries = await queries.entries(session.id, after=after, limit=min(limit, MAX_EVENT_PAGE))
    return Response(f'{{"events":{_array(entries)}}}', media_type="application/json")


@router.get("/messages", responses=_events_response(older={"type": ["integer", "null"]}))
async def list_messages(
    queries: QueriesDep,
    settings: SettingsDep,
    id: str,
    before: Annotated[int | None, Query(ge=1)] = None,
    limit: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    """Lists the last `limit` messages with the events after each. Pass `older` as `before` for the page before."""
    size = min(limit or settings.message_page_limit, settings.message_page_max_limit)
    page = await queries.messages(await queries.readable_state(id), limit=size, before=before)
    body = f'{{"events":{_array(page.entries)},"older":{page.older or "null"}}}'
    return Response(body, media_type="application/json")


def _array(entries: Iterable[LogEntry]) -> str:
    """Joins the entries into a JSON array of the same frames that a socket sends."""
    return f"[{','.join(entry.frame for entry in entries)}]"
