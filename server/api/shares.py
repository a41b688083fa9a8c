"""Makes, lists and revokes the links that show a session to guests, and looks for keys in what would be passed on."""

from datetime import timedelta

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.sharing.links import Share
from broker.sharing.scan import Form, KeyReport
from server.api.devices import OwnUrl
from server.auth.origins import is_local
from server.dependencies import KeyScannerDep, QueriesDep, SessionDep, SharesDep
from server.middleware.limits import GUEST_FOLDER

DAY_SECONDS = 86_400
MAX_DAYS = 365

router = APIRouter()


class ShareRequest(BaseModel, frozen=True, extra="forbid"):
    expires_in: int = Field(default=7 * DAY_SECONDS, ge=1, le=MAX_DAYS * DAY_SECONDS, description="Seconds.")


class NewShare(Share, frozen=True):
    url: str = Field(description="The link. It cannot be shown again.")
    is_local: bool = Field(description="Whether only this machine can reach that address.")
    keys: KeyReport = Field(description="What looks like a key so far. Guests see `[hidden]` in its place.")


class ListedShare(Share, frozen=True):
    title: str = Field(description="The session's.")
    viewers: int = Field(description="How many guests have it open.")


class ShareList(BaseModel):
    shares: list[ListedShare]


@router.post("/api/sessions/{id}/shares", status_code=201)
async def create_share(
    shares: SharesDep,
    scanner: KeyScannerDep,
    queries: QueriesDep,
    own_url: OwnUrl,
    id: str,
    request: ShareRequest | None = None,
) -> NewShare:
    """Makes a link that shows the session, live and read-only, to someone who has no token."""
    keys = await scanner.report(await queries.readable_state(id), "share")
    share, secret = await shares.create(id, timedelta(seconds=(request or ShareRequest()).expires_in))
    return NewShare(**dict(share), url=f"{own_url}{GUEST_FOLDER}{secret}", is_local=is_local(own_url), keys=keys)


@router.get("/api/shares")
async def list_shares(shares: SharesDep, queries: QueriesDep) -> ShareList:
    """Lists the links of all sessions, the newest first."""
    return await _listed(shares, queries, None)


@router.get("/api/sessions/{id}/shares")
async def list_session_shares(shares: SharesDep, queries: QueriesDep, session: SessionDep) -> ShareList:
    return await _listed(shares, queries, session.id)


@router.delete("/api/sessions/{id}/shares/{share}", status_code=204)
async def revoke_share(shares: SharesDep, id: str, share: str) -> None:
    """Revokes a link, and closes the pages that have it open."""
    await shares.revoke(id, share)


@router.get("/api/sessions/{id}/keys")
async def find_keys(scanner: KeyScannerDep, queries: QueriesDep, id: str, format: Form = "jsonl") -> KeyReport:
    """Lists what looks like a key in an export of that format, or with `share` in what a link would show."""
    return await scanner.report(await queries.readable_state(id), format)


async def _listed(shares: SharesDep, queries: QueriesDep, id: str | None) -> ShareList:
    listed = [
        ListedShare(**dict(share), title=session.title, viewers=shares.viewers(share))
        for share in await shares.active(id)
        if (session := await queries.find(share.session))
    ]
    return ShareList(shares=listed)
