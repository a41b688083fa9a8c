"""Lists what runs in all sessions, and ends a command."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.sessions.overview import RunningKind
from server.api.paging import NextOffset, PageDep
from server.dependencies import OverviewDep, OwnSessionDep

router = APIRouter(tags=["sessions"])


class RunningProgram(BaseModel):
    session: str
    kind: RunningKind = Field(description="A `leftover` is what a finished command has left running.")
    id: str = Field(description="The id of the job or the call, or the terminal's name.")
    command: str
    started_at: datetime
    ports: list[int]


class RunningList(BaseModel):
    running: list[RunningProgram]
    next_offset: NextOffset


@router.get("/api/running")
async def list_running(overview: OverviewDep, page: PageDep) -> RunningList:
    """Lists the running jobs and terminals of all sessions, oldest first, with the TCP ports that they listen on."""
    items = await overview.running()
    running = [
        RunningProgram(
            session=item.session.id,
            kind=item.kind,
            id=item.id,
            command=item.command,
            started_at=item.started_at,
            ports=[port.number for port in item.ports],
        )
        for item in page.of(items)
    ]
    return RunningList(running=running, next_offset=page.next_offset(items))


@router.delete("/api/sessions/{id}/jobs/{job}", status_code=204)
async def end_command(overview: OverviewDep, session: OwnSessionDep, job: str) -> None:
    """Ends a job or a `bash` call's command, and all that it has left running."""
    await overview.stop(session.id, job)
