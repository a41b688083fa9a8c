"""Opens the preview of a port. server/preview/ serves it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from broker.errors import RequestError
from server.auth.credentials import device_of
from server.auth.origins import origin_of
from server.dependencies import OriginsDep, PreviewCredentialsDep, PreviewsDep, SessionDep, SiteDep
from server.preview.addresses import ENTER_PATH

MAX_PORT = 65535
NO_ORIGIN = "Behind a proxy, previews need host names of their own. Set MOORAGE_PREVIEW_URL."

router = APIRouter()


class NewPreview(BaseModel, extra="forbid"):
    port: int = Field(ge=1, le=MAX_PORT, strict=True)
    path: str = Field(default="/", pattern=r"^/[!-~]*$", max_length=8000, description="With any query, escaped.")


class PreviewLink(BaseModel):
    url: str = Field(description="Signs one browser in to the preview, within two minutes, and shows it.")


async def _requested_url(request: Request, origins: OriginsDep, site: SiteDep) -> str:
    """Returns the address at which this client reaches Moorage."""
    host = request.headers.get("host", "")
    is_https = request.scope["scheme"] == "https" or origins.is_https(host)
    if (origin := origin_of(f"{'https' if is_https else 'http'}://{host}")) is None:
        raise RequestError("invalid", "The request has no valid `Host` header.")
    return origin + site.base


RequestedUrl = Annotated[str, Depends(_requested_url)]


@router.post("/api/sessions/{id}/previews", status_code=201, tags=["sessions"])
async def open_preview(
    request: Request,
    previews: PreviewsDep,
    credentials: PreviewCredentialsDep,
    session: SessionDep,
    url: RequestedUrl,
    wanted: NewPreview,
) -> PreviewLink:
    """Opens a preview of a port on the loopback of the session's machine. Nothing need listen there yet."""
    if not (kinds := previews.addresses.kinds(url)):
        raise RequestError("not_set_up", NO_ORIGIN)
    preview, origin = await previews.open(session, wanted.port, kinds[0], url)
    ticket = credentials.new_ticket(preview, origin, wanted.path, device_of(request))
    return PreviewLink(url=f"{origin}{ENTER_PATH}?ticket={ticket}")
