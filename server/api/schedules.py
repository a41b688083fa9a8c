"""Adds, lists, edits and runs schedules."""

import asyncio

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.triggers.schedules.records import MAX_PROMPT_CHARACTERS, NewSchedule
from broker.triggers.schedules.views import RunInfo, ScheduleInfo
from server.dependencies import ScheduleEditorDep, ScheduleViewsDep
from tools.common.text import Text

router = APIRouter()


class Schedules(BaseModel):
    schedules: list[ScheduleInfo]


class ScheduleRuns(BaseModel):
    runs: list[RunInfo]


class ScheduleChange(NewSchedule, frozen=True, extra="forbid"):
    """What is left out stays as it is."""

    prompt: Text = Field(default="", max_length=MAX_PROMPT_CHARACTERS)
    paused: bool | None = None
    revision: int | None = Field(default=None, description="Refuses the edit if the schedule has another by now.")


@router.get("/api/schedules")
async def list_schedules(views: ScheduleViewsDep) -> Schedules:
    schedules = views.all()
    return Schedules(schedules=await asyncio.to_thread(lambda: [views.describe(each) for each in schedules]))


@router.post("/api/schedules", status_code=201)
async def add_schedule(editor: ScheduleEditorDep, views: ScheduleViewsDep, new: NewSchedule) -> ScheduleInfo:
    return views.describe(await editor.add(new))


@router.get("/api/schedules/{id}")
async def get_schedule(views: ScheduleViewsDep, id: str) -> ScheduleInfo:
    return views.describe(views.get(id))


@router.patch("/api/schedules/{id}")
async def change_schedule(
    editor: ScheduleEditorDep, views: ScheduleViewsDep, id: str, change: ScheduleChange
) -> ScheduleInfo:
    if fields := change.model_dump(exclude_unset=True, exclude={"paused", "revision"}):
        await editor.edit(id, fields, change.revision)
    if change.paused is not None:
        await (editor.pause if change.paused else editor.resume)(id)
    return views.describe(views.get(id))


@router.delete("/api/schedules/{id}", status_code=204)
async def delete_schedule(editor: ScheduleEditorDep, id: str) -> None:
    await editor.remove(id)


@router.get("/api/schedules/{id}/runs")
async def list_runs(views: ScheduleViewsDep, id: str) -> ScheduleRuns:
    return ScheduleRuns(runs=await views.runs(id))


@router.post("/api/schedules/{id}/runs", status_code=202)
async def run_now(editor: ScheduleEditorDep, views: ScheduleViewsDep, id: str) -> ScheduleInfo:
    return views.describe(await editor.run_now(id))
