"""The pages that a person opens."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from broker.commands import MAX_ATTACHMENTS, MAX_TEXT_BYTES
from broker.state import State
from server.dependencies import BrokerDep, Parts, SettingsDep, SiteDep, parts_of
from server.uploads import MAX_UPLOAD_BYTES
from web import conversation, sidebar
from web.models import controls
from web.templating import render

COMPOSER_LIMITS = {"text_limit": MAX_TEXT_BYTES, "file_limit": MAX_UPLOAD_BYTES, "files_limit": MAX_ATTACHMENTS}

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Frame:
    parts: Parts

    async def page(self, template: str, state: State | None = None, **context: object) -> Response:
        """Renders a template that extends base.html. With a `state`, the page's socket follows that session."""
        around = await sidebar.context(self.parts.broker.store, limit=self.parts.settings.session_list_limit)
        context |= {"state": state, "can_sign_out": not self.parts.access.is_anonymous}
        return HTMLResponse(await asyncio.to_thread(render, template, self.parts.site, **around, **context))


async def _frame(request: Request) -> Frame:
    return Frame(parts_of(request))


FrameDep = Annotated[Frame, Depends(_frame)]


@router.get("/")
async def home(frame: FrameDep, broker: BrokerDep) -> Response:
    return await frame.page(
        "home.html",
        state=None,
        workspace=sidebar.abbreviate(str(broker.options.workspace)),
        has_model=await broker.catalogue.default() is not None,
        controls=await controls.for_new_session(broker.catalogue),
        defaults=broker.permissions.defaults,
        **COMPOSER_LIMITS,
    )


@router.get("/s/{id}")
async def session(
    id: str,
    frame: FrameDep,
    broker: BrokerDep,
    site: SiteDep,
    settings: SettingsDep,
    at: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> Response:
    state = await broker.state(id)
    return await frame.page(
        "session/page.html",
        state,
        conversation=await conversation.render(broker, site, state, limit=settings.message_page_limit, at=at),
        dock=conversation.dock(site, state),
        controls=await controls.for_session(broker.catalogue, state),
        **COMPOSER_LIMITS,
    )


@router.get("/manifest.webmanifest")
async def manifest(site: SiteDep) -> Response:
    icons = [
        {"src": f"{site.static}/icons/icon-{size}.png", "sizes": f"{size}x{size}", "purpose": "any maskable"}
        for size in (192, 512)
    ]
    return JSONResponse(
        {
            "name": site.title,
            "start_url": f"{site.base}/",
            "scope": f"{site.base}/",
            "display": "standalone",
            "background_color": "#181a19",
            "icons": icons,
        },
        media_type="application/manifest+json",
    )
