"""Creates, lists, updates and deletes sessions, and sends them commands."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field, StrictBool

from broker.errors import NotFoundError
from broker.protocol import events as e
from broker.protocol.blocks import ThinkingChoice
from broker.protocol.commands import Command, Name
from broker.sessions.creation import SessionRequest
from broker.sessions.queries import Hit
from server.dependencies import BrokerDep, QueriesDep, SessionDep, SettingsDep
from tools.common.text import Text

Line = Annotated[Text, Field(max_length=4096)]

router = APIRouter(prefix="/api/sessions")


# Unknown fields are refused: a misspelt `sandbox` must not give a session without one.
class NewSession(BaseModel, frozen=True, extra="forbid"):
    workspace: Line | None = Field(default=None, description="A folder on the server; by default, `--workspace`.")
    model: Name | None = None
    thinking: ThinkingChoice | None = None
    mode: e.Mode | None = None
    sandbox: e.Sandbox | None = None
    worktree: StrictBool | Name | None = Field(
        default=None, description="True for a worktree on a new branch, or the name of an existing branch."
    )
    branch_hint: Line = Field(default="", description="Words from which the new branch gets its name.")
    machine: Name | None = Field(default=None, description="The machine to work on; by default, the one that is asked.")


class SessionPatch(BaseModel, extra="forbid"):
    title: Line | None = None
    pinned: bool | None = None
    archived: bool | None = None


class ListedSession(e.Session, frozen=True):
    hit: Hit | None = Field(description="Where a search matched; null without `q`.")


class SessionList(BaseModel):
    sessions: list[ListedSession]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


@router.post("", status_code=201)
async def create_session(broker: BrokerDep, fields: NewSession | None = None) -> e.Session:
    given = dict(fields or ())
    if (machine := given.pop("machine", None)) not in (None, broker.options.machine):  # The bridge takes the others.
        raise NotFoundError(f"There is no machine named {machine[:80]!r}. This one is {broker.options.machine}.")
    return await broker.create(SessionRequest(**given))


@router.get("")
async def list_sessions(
    queries: QueriesDep,
    settings: SettingsDep,
    q: Text = "",
    limit: Annotated[int | None, Query(ge=1)] = None,
    cursor: Text = "",
    workspace: Text = "",
    archived: bool = False,
    pinned: bool | None = None,
    parent: Text = "",
) -> SessionList:
    """Lists sessions, the most recently active first. A search ignores `archived`, `pinned` and `parent`."""
    size = min(limit or settings.session_list_limit, settings.session_list_max_limit)
    if q.strip():
        page = await queries.search(q, limit=size, cursor=cursor or None, workspace=workspace or None)
    else:
        page = await queries.recent(
            limit=size,
            cursor=cursor or None,
            workspace=workspace or None,
            archived=archived,
            pinned=pinned,
            parent=parent or None,
        )
    sessions = [ListedSession(**dict(session), hit=page.hits.get(session.id)) for session in page.sessions]
    return SessionList(sessions=sessions, next=page.next)


@router.get("/{id}")
async def get_session(session: SessionDep) -> e.Session:
    return session


@router.patch("/{id}")
async def update_session(broker: BrokerDep, id: str, patch: SessionPatch) -> e.Session:
    return await broker.update(id, **dict(patch))


@router.delete("/{id}", status_code=204)
async def delete_session(broker: BrokerDep, id: str) -> None:
    """Stops a session's work and commands, and removes its events and files. The workspace is left as it is."""
    await broker.delete(id)


@router.post("/{id}/commands", status_code=202)
async def send_command(broker: BrokerDep, id: str, command: Annotated[Command, Body()]) -> e.Ack:
    """Sends a command to a session, and answers once it is committed."""
    await broker.send(id, command)
    return e.Ack(id=command.id)
