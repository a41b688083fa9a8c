"""Serves the page that a `localhost` link leads to. Its script finds an origin of the preview that the browser reaches.

The link holds no credential, so it works from any device that is signed in, at any time.
"""

import re
from typing import Annotated

from fastapi import APIRouter, Path, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from broker.errors import NotFoundError
from server.api.previews import MAX_PORT, RequestedUrl
from server.auth.credentials import device_of
from server.dependencies import PreviewCredentialsDep, PreviewsDep, SessionDep, SiteDep
from server.preview.addresses import ENTER_PATH, PROBE_PATH
from web.templating import render

# Unlike the other pages, this one calls other origins. So the loader opens it as it does a file, by a signed address.
POLICY = "default-src 'self'; connect-src *; form-action *; base-uri 'none'; frame-ancestors 'none'"
ATTEMPT = re.compile(r"(?:^|&)moorage-attempt=(\d)$")

Port = Annotated[int, Path(ge=1, le=MAX_PORT)]

router = APIRouter(include_in_schema=False)


@router.get("/s/{id}/ports/{port}/{path:path}")
async def open_port(
    request: Request,
    previews: PreviewsDep,
    credentials: PreviewCredentialsDep,
    site: SiteDep,
    session: SessionDep,
    url: RequestedUrl,
    port: Port,
) -> Response:
    attempt, path = _app_path(request)
    context = {"session": session.id, "port": port, "path": path, "attempt": attempt, "origin": None}
    if kinds := previews.addresses.kinds(url)[attempt:]:
        preview, origin = await previews.open(session, port, kinds[0], url)
        enter = f"{origin}{ENTER_PATH}?ticket={credentials.new_ticket(preview, origin, path, device_of(request))}"
        context |= {"origin": origin, "probe": origin + PROBE_PATH, "expected": preview.id, "enter": enter}
    else:
        await previews.check(session, port)
    page = render("running/opening.html", site, **context)
    return HTMLResponse(page, headers={"content-security-policy": POLICY, "referrer-policy": "no-referrer"})


@router.get("/machines/{machine}/ports/{port}/{path:path}")
@router.get("/ports/{port}/{path:path}")
async def find_port(request: Request, previews: PreviewsDep, site: SiteDep, port: Port) -> Response:
    """Leads to a port's preview from an address that anybody may know, so only to one that a session has."""
    if (session := await previews.session_of(port, request.path_params.get("machine"))) is None:
        raise NotFoundError(f"No session listens on port {port}.")
    return RedirectResponse(f"{site.base}/s/{session}/ports/{port}{_app_path(request)[1]}", 303)


def _app_path(request: Request) -> tuple[int, str]:
    """Returns how many origins the browser has failed to reach, and the app's path and query, still escaped."""
    found = re.search(r"/ports/\d+(/.*)", request.scope["raw_path"].decode("latin-1"))
    query = request.scope["query_string"].decode("latin-1")
    attempt = ATTEMPT.search(query)
    query = ATTEMPT.sub("", query)
    return int(attempt[1]) if attempt else 0, (found[1] if found else "/") + (f"?{query}" if query else "")
