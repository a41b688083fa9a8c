"""Serves the section of /settings with the named secrets."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import SecretsDep, SiteDep
from tools.common.text import Text
from web.pages.settings import part
from web.pages.sidebar import abbreviate

router = APIRouter(include_in_schema=False)


@router.get("/settings/secrets")
async def show_secrets(secrets: SecretsDep, site: SiteDep) -> Response:
    return HTMLResponse(await part("secrets", site, secrets=secrets.all(), abbreviate=abbreviate))


@router.get("/settings/dialogs/secret")
async def secret_dialog(secrets: SecretsDep, site: SiteDep, name: Text = "") -> Response:
    """Renders the form that changes the secret `name`, or adds a new one."""
    taken = [info.name for info in secrets.all()]
    return HTMLResponse(await part("dialogs/secret", site, secret=secrets.find(name), taken=taken))


@router.get("/settings/dialogs/secret-removal")
async def removal_dialog(site: SiteDep, name: Text) -> Response:
    return HTMLResponse(await part("dialogs/secret_removal", site, secret=name))
