"""Signs in to ChatGPT, OpenRouter and MCP servers. The browser comes back to server/pages/authorizations.py."""

from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from broker.models.settings.authorizations import AuthorizationForm, AuthorizationView, ReturnAddress
from server.auth.origins import origin_of
from server.dependencies import AuthorizationsDep, SiteDep
from tools.common.text import Text

MAX_PASTED_CHARACTERS = 8000

router = APIRouter(prefix="/api/authorizations")


class Pasted(BaseModel, extra="forbid"):
    text: Text = Field(
        max_length=MAX_PASTED_CHARACTERS, description="The address that the browser ended at, or OpenRouter's code."
    )


async def _return_address(request: Request, site: SiteDep) -> ReturnAddress:
    """Works out from the page's origin how its browser reaches this server. A tunnel may have changed the port."""
    origin = origin_of(request.headers.get("origin", "")) or origin_of(f"http://{request.headers.get('host', '')}")
    url, own_port = urlsplit(origin or ""), request.scope["server"][1]
    # Behind a sub-path, the same port has another program at its root.
    if url.scheme == "http" and url.hostname in ("127.0.0.1", "localhost") and url.port and not site.base:
        return ReturnAddress(url.port, is_local=True)
    is_public = url.scheme == "https" and url.port is None
    return ReturnAddress(own_port, is_local=False, public_url=f"{origin}{site.base}" if is_public else None)


ReturnAddressDep = Annotated[ReturnAddress, Depends(_return_address)]


@router.post("", status_code=201)
async def start_authorization(
    authorizations: AuthorizationsDep, back: ReturnAddressDep, form: AuthorizationForm
) -> AuthorizationView:
    """Begins a sign-in, or returns the same one if it is already waiting. It expires after 15 minutes."""
    return await authorizations.start(form, back)


@router.get("/{id}")
async def get_authorization(authorizations: AuthorizationsDep, id: Text) -> AuthorizationView:
    return authorizations.get(id)


@router.post("/{id}/finish")
async def finish_authorization(authorizations: AuthorizationsDep, id: Text, pasted: Pasted) -> AuthorizationView:
    """Takes what the person pastes, for a browser that could not come back by itself."""
    return await authorizations.paste(id, pasted.text)
