"""Serves /schedules, with its list and its form. Changes go through /api/schedules."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import HTMLResponse, Response

from broker.errors import NotFoundError
from broker.protocol.events import RunBudget
from broker.triggers.schedules.records import NewSchedule
from broker.triggers.schedules.views import ScheduleViews
from server.dependencies import (
    CatalogueDep,
    PermissionsDep,
    QueriesDep,
    ScheduleEditorDep,
    ScheduleViewsDep,
    SiteDep,
)
from server.pages.layout import LayoutDep
from web.pages import schedules as view
from web.templating import render_in_thread

LISTED = 50
RUNS_SHOWN = 30
SESSIONS_OFFERED = 30

router = APIRouter(include_in_schema=False)


async def _listing(views: ScheduleViews, limit: int, opened: list[str]) -> dict[str, object]:
    schedules, rows = views.all(), []
    for schedule in schedules[:limit]:
        with suppress(NotFoundError):
            runs = await views.runs(schedule.id, RUNS_SHOWN if schedule.id in opened else 1)
            rows.append(view.ScheduleRow(views.describe(schedule), schedule.timing, runs, schedule.id in opened))
    held = [each.id for each in schedules if each.paused == "restore"]
    return {
        "rows": rows,
        "held": held,
        "more": max(0, len(schedules) - limit),
        "stuck": views.needing_attention,
        "view": view,
    }


@router.get("/schedules")
async def schedules_page(layout: LayoutDep, views: ScheduleViewsDep) -> Response:
    return await layout.page("schedules/page.html", None, **await _listing(views, LISTED, []))


@router.get("/schedules/list")
async def schedule_list(
    views: ScheduleViewsDep, site: SiteDep, open: Annotated[list[str], Query(default_factory=list)], pages: int = 1
) -> Response:
    listing = await _listing(views, LISTED * max(1, pages), open)
    return HTMLResponse(await render_in_thread("schedules/list.html", site, **listing))


@router.get("/schedules/form")
async def schedule_form(
    views: ScheduleViewsDep,
    queries: QueriesDep,
    catalogue: CatalogueDep,
    permissions: PermissionsDep,
    site: SiteDep,
    id: str = "",
) -> Response:
    schedule = views.describe(views.get(id)) if id else None
    sessions = (await queries.recent(limit=SESSIONS_OFFERED, runs_each=0)).sessions
    default = await catalogue.default()
    context = {
        "schedule": schedule,
        "when": view.When.of(schedule),
        "sessions": {each.id: each.title for each in sessions},
        "workspaces": await queries.workspaces(SESSIONS_OFFERED),
        "models": {it.model.ref: catalogue.label(it.model) for it in await catalogue.models()},
        "defaults": {"model": default and default.ref, "budget": RunBudget(), **dict(permissions.defaults)},
        "machines": views.places.offered,
        "here": views.places.here,
        "zones": await asyncio.to_thread(view.zones),
    }
    return HTMLResponse(await render_in_thread("schedules/form.html", site, **context))


@router.post("/schedules/preview")
async def preview(editor: ScheduleEditorDep, site: SiteDep, new: NewSchedule) -> Response:
    times = await editor.preview(new)
    context = {"preview": times, "uses_plan": await editor.uses_plan(new)}
    return HTMLResponse(await render_in_thread("schedules/preview.html", site, **context))
