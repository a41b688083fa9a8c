"""Serves the sign-in form, trades a ticket for a device's secret, and signs out."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from server.auth.credentials import device_of
from server.auth.signin import CHALLENGE, client_of
from server.auth.throttle import ThrottledError
from server.dependencies import AuthenticatorDep, SignInDep, SiteDep
from web.templating import render

BAD_TOKEN = "That is not the token. On the server, “moorage token” prints a sign-in link."
BAD_LINK = "That link is no longer valid. Enter the token, or get a new link with “moorage token” on the server."

FormField = Annotated[str, Form()]

router = APIRouter(include_in_schema=False)


@router.get("/signin")
async def show_form(
    request: Request, signin: SignInDep, site: SiteDep, next: str = "", expired: bool = False
) -> Response:
    address = signin.safe_redirect(next)
    if signin.authenticator.is_anonymous or device_of(request):
        return RedirectResponse(address, 303)
    return HTMLResponse(render("signin.html", site, error=BAD_LINK if expired else None, next=address))


@router.post("/signin")
async def sign_in(
    request: Request, signin: SignInDep, site: SiteDep, token: FormField = "", next: FormField = ""
) -> Response:
    address = signin.safe_redirect(next)
    try:
        if await signin.is_token(request, token):
            return await signin.redirect_with_ticket(address)
    except ThrottledError as error:
        return HTMLResponse(render("signin.html", site, error=error.detail, next=address), 429, error.headers)
    return HTMLResponse(render("signin.html", site, error=BAD_TOKEN, next=address), 401)


@router.post("/signin/device")
async def redeem_ticket(request: Request, authenticator: AuthenticatorDep, ticket: FormField = "") -> Response:
    """Gives a new device its secret. A browser that is signed in already gets 204."""
    if device_of(request):
        await authenticator.decline(ticket)
        return Response(status_code=204)
    if secret := await authenticator.sign_in(ticket, client_of(request)):
        return JSONResponse({"secret": secret}, 201)
    raise HTTPException(401, BAD_LINK, CHALLENGE)


@router.post("/signout")
async def sign_out(request: Request, signin: SignInDep, site: SiteDep) -> Response:
    if device := device_of(request):
        await signin.sign_out(device)
    return RedirectResponse(f"{site.base}/signin", 303)
