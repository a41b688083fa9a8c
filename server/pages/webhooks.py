"""Serves /webhooks and its dialogs. Changes go through /api/webhooks."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from broker.errors import NotFoundError
from broker.triggers.webhooks.definitions import WebhookSettings
from broker.triggers.webhooks.service import WebhookService
from server.api.devices import OwnUrl
from server.api.webhooks import described
from server.auth.origins import is_local
from server.dependencies import PermissionsDep, QueriesDep, SiteDep, WebhooksDep
from server.pages.layout import LayoutDep
from web.pages.sidebar import abbreviate
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


async def _listing(webhooks: WebhookService, own_url: str) -> dict[str, object]:
    rows = [
        described(webhook, own_url)
        | {"latest": next(iter(await webhooks.latest_deliveries(webhook)), None)}
        | {"is_away": webhooks.definitions.places.is_away(webhook.machine)}
        for webhook in await webhooks.definitions.all()
    ]
    return {"webhooks": rows, "is_local": is_local(own_url), "abbreviate": abbreviate}


@router.get("/webhooks")
async def webhooks_page(layout: LayoutDep, webhooks: WebhooksDep, own_url: OwnUrl) -> Response:
    return await layout.page("webhooks/page.html", None, **await _listing(webhooks, own_url))


@router.get("/webhooks/list")
async def webhook_list(webhooks: WebhooksDep, site: SiteDep, own_url: OwnUrl) -> Response:
    return HTMLResponse(await render_in_thread("webhooks/list.html", site, **await _listing(webhooks, own_url)))


@router.get("/webhooks/form")
async def webhook_form(webhooks: WebhooksDep, permissions: PermissionsDep, site: SiteDep, id: str = "") -> Response:
    """Renders the form that changes the webhook `id`, or adds a new one."""
    mode, sandbox = await webhooks.definitions.rights()
    new = WebhookSettings(prompt="", mode=mode, sandbox=sandbox, worktree=True)
    shown = await webhooks.definitions.get(id) if id else new
    problem = await permissions.sandbox_problem()
    places = webhooks.definitions.places
    context = {"id": id, "webhook": shown, "problem": problem, "machines": places.offered, "here": places.here}
    return HTMLResponse(await render_in_thread("webhooks/form.html", site, **context))


@router.get("/webhooks/{id}/deliveries")
async def delivery_rows(webhooks: WebhooksDep, queries: QueriesDep, site: SiteDep, id: str) -> Response:
    """Renders a webhook's deliveries. An open row polls for them, so that of a deleted one has the list refreshed."""
    try:
        webhook = await webhooks.definitions.get(id)
    except NotFoundError:
        return HTMLResponse(headers={"HX-Trigger": "webhooks-changed"})
    deliveries = await webhooks.latest_deliveries(webhook)
    rows = [(each, each.session and await queries.find(each.session)) for each in deliveries]
    return HTMLResponse(await render_in_thread("webhooks/deliveries.html", site, deliveries=rows))


@router.get("/webhooks/{id}/confirmation")
async def webhook_confirmation(webhooks: WebhooksDep, site: SiteDep, id: str, of: str) -> Response:
    webhook = await webhooks.definitions.get(id)
    return HTMLResponse(await render_in_thread("webhooks/confirmation.html", site, webhook=webhook, of=of))
