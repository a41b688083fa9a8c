"""Lists a session's background jobs, and returns what any of its commands has printed."""

import asyncio
import os
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from broker.errors import NotFoundError
from server.dependencies import OwnSessionDep, QueriesDep
from tools.common.text import MB
from tools.shell.output import read_chunks

MAX_OUTPUT_BYTES = 1 * MB

router = APIRouter(prefix="/api/sessions/{id}/jobs")


class Job(BaseModel):
    id: str
    command: str
    by: Literal["agent", "person"]
    started_at: datetime
    outcome: str | None = Field(description="A few words, such as `exit 0`; null while it runs.")


class JobList(BaseModel):
    jobs: list[Job]


@router.get("")
async def list_jobs(queries: QueriesDep, id: str) -> JobList:
    """Lists the running jobs and the latest finished ones, oldest first."""
    jobs = [
        Job(
            id=job.start.job, command=job.start.command, by=job.start.by, started_at=job.started_at, outcome=job.outcome
        )
        for job in (await queries.readable_state(id)).jobs
    ]
    return JobList(jobs=jobs)


@router.get("/{job}/output", response_class=PlainTextResponse)
async def get_output(
    queries: QueriesDep,
    session: OwnSessionDep,
    job: str,
    limit: Annotated[int, Query(ge=1000)] = MAX_OUTPUT_BYTES,
    whole: bool = False,
) -> Response:
    """Returns a job's or a `bash` call's output so far. Past `limit` bytes the middle is cut, unless `whole` is set."""
    process = queries.folder(session.id).process(job)
    has_started = await asyncio.to_thread(os.path.isdir, process.folder)
    if not has_started and job not in (await queries.state(session.id)).commands:
        raise NotFoundError("There is no such job, or its output was deleted in Settings, to free space.")
    if whole:
        return StreamingResponse(read_chunks(process.folder / "output"), media_type="text/plain")
    return PlainTextResponse(await process.output(min(limit, MAX_OUTPUT_BYTES)))
