"""Serves the section of /settings about notifications."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import NotificationsDep, SiteDep
from web.pages.devices import is_handheld
from web.pages.settings import part

router = APIRouter(include_in_schema=False)


@router.get("/settings/notifications")
async def show_recipients(notifications: NotificationsDep, site: SiteDep) -> Response:
    recipients = notifications.recipients.all()
    return HTMLResponse(await part("notifications", site, recipients=recipients, is_handheld=is_handheld))


@router.get("/settings/dialogs/apprise-address")
async def address_dialog(site: SiteDep) -> Response:
    return HTMLResponse(await part("dialogs/apprise_address", site))
