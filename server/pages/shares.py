"""Serves the person's side of sharing: the dialog, the warning about keys, and the section of /settings."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from starlette.responses import HTMLResponse, Response

from server.api.devices import OwnUrl
from server.api.shares import ShareList, list_session_shares, list_shares
from server.auth.origins import is_local
from server.dependencies import AuthenticatorDep, KeyScannerDep, QueriesDep, SiteDep
from web.templating import render_in_thread

SessionShares = Annotated[ShareList, Depends(list_session_shares)]

router = APIRouter(include_in_schema=False)


@router.get("/s/{id}/share")
async def show_dialog(
    site: SiteDep, authenticator: AuthenticatorDep, own_url: OwnUrl, listed: SessionShares
) -> Response:
    context = {"shares": listed.shares, "is_local": is_local(own_url), "is_anonymous": authenticator.is_anonymous}
    return HTMLResponse(await render_in_thread("sharing/dialog.html", site, **context))


@router.get("/s/{id}/shares")
async def show_links(site: SiteDep, listed: SessionShares) -> Response:
    return HTMLResponse(await render_in_thread("sharing/links.html", site, shares=listed.shares))


@router.get("/s/{id}/keys")
async def show_keys(
    scanner: KeyScannerDep, queries: QueriesDep, site: SiteDep, id: str, purpose: Literal["share", "export"]
) -> Response:
    state, readable = await queries.readable_state(id), None
    report = await scanner.report(state, "share" if purpose == "share" else "jsonl")
    if purpose == "export" and report.findings and (narrower := await scanner.report(state, "html")).is_complete:
        readable = {finding.value for finding in narrower.findings}
    context = {"id": id, "purpose": purpose, "report": report, "readable": readable}
    return HTMLResponse(await render_in_thread("sharing/keys.html", site, **context))


@router.get("/settings/shares")
async def show_all_links(site: SiteDep, listed: Annotated[ShareList, Depends(list_shares)]) -> Response:
    return HTMLResponse(await render_in_thread("settings/shares.html", site, shares=listed.shares))
