"""Serves the section of /settings in which the person edits the memory."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from broker.memory.recall import GIVEN_BYTES
from server.api.memory import describe
from server.dependencies import MemoryDep, QueriesDep, SiteDep
from web.pages.settings import part
from web.pages.sidebar import abbreviate

RECENT_SESSIONS = 30

router = APIRouter(include_in_schema=False)


@router.get("/settings/memory")
async def show_memory(files: MemoryDep, queries: QueriesDep, site: SiteDep) -> Response:
    sessions = (await queries.recent(limit=RECENT_SESSIONS)).sessions
    recent = [f"{it.machine}:{it.project_folder}" if files.keys.machine else it.project_folder for it in sessions]
    projects = dict.fromkeys([None, *list(dict.fromkeys(recent))[:3], *await files.projects()])
    memories = [await describe(files, project) for project in projects]
    return HTMLResponse(await part("memory", site, memories=memories, abbreviate=abbreviate, given=GIVEN_BYTES))
