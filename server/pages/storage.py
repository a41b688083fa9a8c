"""Serves the section of /settings that shows what takes the space, and the dialog that says what would go."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from broker.storage.views import Removal
from server.api.storage import DEFAULT_DAYS, Days
from server.dependencies import SiteDep, StorageDep
from server.pages.composer import Typed
from web.pages.settings import part

router = APIRouter(include_in_schema=False)


@router.get("/settings/storage")
async def show_storage(storage: StorageDep, site: SiteDep, machine: Typed = "") -> Response:
    return HTMLResponse(await part("storage", site, report=await storage.report(), machine=machine))


@router.get("/settings/dialogs/storage")
async def removal_dialog(
    storage: StorageDep,
    site: SiteDep,
    removal: Removal,
    days: Days = DEFAULT_DAYS,
    only: Typed = "",
    machine: Typed = "",
    is_open: bool = False,
) -> Response:
    plan = await storage.plan(removal, days, only or None)
    context = {"removal": removal, "days": days, "only": only, "machine": machine, "is_open": is_open}
    return HTMLResponse(await part("dialogs/storage", site, plan=plan, **context))
