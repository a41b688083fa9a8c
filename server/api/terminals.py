"""Lists, opens and closes a session's terminals. Their bytes go through server/sockets/terminals.py."""

from datetime import UTC, datetime
from itertools import count

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.errors import NotFoundError, RequestError
from broker.state.session import State
from broker.terminals import admits_agent
from server.dependencies import OwnSessionDep, QueriesDep, TerminalControlDep
from tools.errors import ToolError
from tools.terminal.launch import Author, Rights
from tools.terminal.service import NAME
from tools.terminal.terminal import Terminal

router = APIRouter(prefix="/api/sessions/{id}/terminals", tags=["sessions"])


class TerminalSummary(BaseModel):
    name: str
    command: str | None = Field(description="Null for a shell.")
    by: Author
    rights: Rights
    opened_at: datetime
    running: bool = Field(description="False once its program has ended.")
    shared: bool = Field(description="Whether the agent may type in it, under the session's present mode and sandbox.")
    awaited: bool = Field(description="Whether the agent has asked the person to take it over.")


class TerminalList(BaseModel):
    terminals: list[TerminalSummary]


class NewTerminal(BaseModel, extra="forbid"):
    name: str | None = Field(default=None, pattern=f"^{NAME.pattern}$")


@router.get("")
async def list_terminals(control: TerminalControlDep, queries: QueriesDep, id: str) -> TerminalList:
    """Lists the terminals, oldest first."""
    state = await queries.state(id)
    return TerminalList(terminals=[await _summary(state, each) for each in await control.service.of(id)])


@router.post("", status_code=201)
async def open_terminal(
    control: TerminalControlDep, queries: QueriesDep, id: str, body: NewTerminal
) -> TerminalSummary:
    """Opens the person's own shell in the workspace, under the session's sandbox."""
    state = await queries.state(id)
    taken = {each.name.lower() for each in await control.service.of(id)}
    names = ("shell" if number == 1 else f"shell-{number}" for number in count(1))
    try:
        terminal = await control.open(state, body.name or next(it for it in names if it not in taken), None, "person")
    except ToolError as error:
        raise RequestError("no_terminal", str(error)) from None
    try:
        await queries.get(id)
    except NotFoundError:  # The session was deleted meanwhile.
        await control.service.close_session(id)
        raise
    return await _summary(state, terminal)


@router.delete("/{name}", status_code=204)
async def close_terminal(control: TerminalControlDep, session: OwnSessionDep, name: str) -> None:
    """Ends a terminal, with all that runs in it."""
    await control.service.end(session.id, name)


async def _summary(state: State, terminal: Terminal) -> TerminalSummary:
    record, turn = terminal.record, state.turn
    asking = {each.call for each in turn.questions if each.screen == "terminal"} if turn else set()
    awaited = [call.arguments.get("name") for call in turn.calls if call.id in asking] if turn else []
    return TerminalSummary(
        name=terminal.name,
        command=record.command,
        by=record.by,
        rights=record.rights,
        opened_at=datetime.fromtimestamp(record.opened_at, UTC),
        running=await terminal.is_running(),
        shared=admits_agent(state, terminal),
        awaited=terminal.name in awaited,
    )
