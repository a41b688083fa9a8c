"""Serves the page that purges a text, and its report."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.api.purge import PurgeRequest
from server.dependencies import PurgeDep, SecretsDep, SiteDep
from server.pages.layout import LayoutDep
from web.pages.sidebar import abbreviate
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/purge")
async def purge_page(layout: LayoutDep, purges: PurgeDep, secrets: SecretsDep, secret: str = "") -> Response:
    names = [each.name for each in secrets.all() if each.is_readable]
    return await layout.page("purge/page.html", names=names, chosen=secret, waiting_for=await purges.waiting_for())


@router.post("/purge/report")
async def show_report(
    purges: PurgeDep, secrets: SecretsDep, site: SiteDep, request: PurgeRequest, remove: bool = False
) -> Response:
    report = await (purges.purge if remove else purges.preview)(request.resolve(secrets))
    context = {"report": report, "is_done": remove, "abbreviate": abbreviate}
    return HTMLResponse(await render_in_thread("purge/report.html", site, **context))
