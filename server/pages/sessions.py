"""Serves the home page and a session's page."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from broker.protocol.commands import MAX_ATTACHMENTS, MAX_TEXT_BYTES
from broker.protocol.events import END_OF_LOG
from server.dependencies import CatalogueDep, FilesDep, HistoryDep, PermissionsDep, SettingsDep, SharesDep, SiteDep
from server.files.uploads import MAX_UPLOAD_BYTES
from server.pages.layout import LayoutDep
from web.conversation import pagination, status
from web.models import controls
from web.pages import sidebar

COMPOSER_LIMITS = {"text_limit": MAX_TEXT_BYTES, "file_limit": MAX_UPLOAD_BYTES, "files_limit": MAX_ATTACHMENTS}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def home(layout: LayoutDep, catalogue: CatalogueDep, permissions: PermissionsDep, files: FilesDep) -> Response:
    return await layout.page(
        "home.html",
        state=None,
        workspace=sidebar.abbreviate(str(files.default_workspace)),
        has_model=await catalogue.default() is not None,
        controls=await controls.for_new_session(catalogue),
        defaults=permissions.defaults,
        **COMPOSER_LIMITS,
    )


@router.get("/s/{id}")
async def session(
    layout: LayoutDep,
    history: HistoryDep,
    site: SiteDep,
    settings: SettingsDep,
    shares: SharesDep,
    at: Annotated[int | None, Query(ge=1, lt=END_OF_LOG)] = None,
) -> Response:
    state = history.state
    return await layout.page(
        "session/page.html",
        state,
        conversation=await pagination.render(history, site, limit=settings.message_page_limit, at=at),
        dock=status.dock(site, state),
        is_shared=bool(await shares.active(state.id)),
        controls=await controls.for_session(history.catalogue, state),
        **COMPOSER_LIMITS,
    )
