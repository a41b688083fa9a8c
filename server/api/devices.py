"""Lists and signs out browsers, pairs a new one, and rotates the token."""

from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, StartupError, StoreUnavailableError
from server.auth.authenticator import TICKET_SECONDS
from server.auth.credentials import device_of
from server.auth.origins import origin_of
from server.auth.signin import with_ticket
from server.dependencies import AuthenticatorDep, OriginsDep, SettingsDep, SignInDep
from server.settings import Settings
from server.startup import home
from web.pages.devices import name_of

router = APIRouter()


class ListedDevice(BaseModel):
    id: str
    name: str = Field(description="Such as `Firefox on Android`, from its user agent.")
    address: str = Field(description="The IP address that it signed in from.")
    signed_in_at: datetime
    seen_at: datetime | None = Field(description="The time of its latest request since the server started.")
    current: bool


class DeviceList(BaseModel):
    devices: list[ListedDevice]
    url: str = Field(description="The public address, or else the one that this request came to.")


class Pairing(BaseModel):
    id: str
    url: str = Field(description="A link that signs one browser in.")
    expires_in: int = Field(description="Seconds.")


class NewToken(BaseModel):
    token: str


async def _own_url(request: Request, settings: SettingsDep, origins: OriginsDep) -> str:
    """Returns the public address, or else the one that this request came to."""
    host = request.headers.get("host", "")
    is_https = (
        request.scope["scheme"] == "https"
        or request.headers.get("origin", "").startswith("https:")
        or origins.is_https(host)
    )
    return settings.public_url or origin_of(f"{'https' if is_https else 'http'}://{host}") or ""


OwnUrl = Annotated[str, Depends(_own_url)]


@router.get("/api/devices")
async def list_devices(request: Request, authenticator: AuthenticatorDep, url: OwnUrl) -> DeviceList:
    """Lists the browsers that are signed in, the newest first."""
    current = device_of(request)
    listed = [
        ListedDevice(
            id=device.id,
            name=name_of(device.client.user_agent),
            address=device.client.address,
            signed_in_at=device.signed_in_at,
            seen_at=device.seen_at,
            current=device is current,
        )
        for device in authenticator.devices
    ]
    return DeviceList(devices=listed, url=url)


@router.delete("/api/devices/{id}", status_code=204)
async def revoke_device(signin: SignInDep, id: str) -> None:
    """Signs a browser out and closes its sockets. Unused pairing links and the addresses of previews expire too."""
    device = next((each for each in signin.authenticator.devices if each.id == id), None)
    if device is None:
        raise NotFoundError("That device is not signed in.")
    await signin.sign_out(device)


@router.post("/api/pairings", status_code=201)
async def pair_device(settings: SettingsDep, authenticator: AuthenticatorDep, url: OwnUrl) -> Pairing:
    """Creates a link that signs one more browser in."""
    _require_token(settings)
    secret, ticket = await authenticator.issue_ticket(for_pairing=True)
    return Pairing(id=ticket.id, url=with_ticket(f"{url}/", secret), expires_in=TICKET_SECONDS)


@router.post("/api/token")
async def rotate_token(request: Request, settings: SettingsDep, signin: SignInDep) -> NewToken:
    """Replaces the token, signs every other browser out, and closes the sockets of all but this browser."""
    _require_token(settings)
    if settings.token:
        raise ConflictError("pinned", f"{settings.source('token')} sets the token. Change it there.")
    try:
        token = await signin.authenticator.rotate(partial(home.new_token, settings.home), device_of(request))
    except StartupError as error:
        raise StoreUnavailableError(str(error)) from None
    signin.previews.revoke_all()
    return NewToken(token=token)


def _require_token(settings: Settings) -> None:
    if settings.allow_anonymous:
        raise ConflictError("anonymous", f"There is no token, since {settings.source('allow_anonymous')} is set.")
