"""Manages webhooks, and takes their deliveries."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from broker.protocol import events as e
from broker.protocol.blocks import ThinkingChoice
from broker.protocol.commands import FilePath, Name
from broker.triggers.webhooks.definitions import EventName, Webhook, WebhookName, WebhookPrompt, WebhookSettings
from broker.triggers.webhooks.deliveries import WebhookDelivery
from broker.triggers.webhooks.service import TooManyRunsError
from broker.triggers.webhooks.signatures import SignatureError
from server.api.devices import OwnUrl
from server.dependencies import WebhooksDep
from server.middleware.limits import MAX_PAYLOAD_BYTES, allow_upload

READ_SECONDS = 15

router = APIRouter()


class NewWebhook(WebhookSettings, frozen=True, extra="forbid"):
    pass


class WebhookChanges(BaseModel, extra="forbid"):
    """What is left out stays. Null brings a default back."""

    prompt: WebhookPrompt = ""
    name: WebhookName = ""
    events: tuple[EventName, ...] = Field(default=(), max_length=50)
    allows: tuple[e.Grant, ...] = Field(default=(), max_length=10)
    runs_per_hour: int = Field(default=60, ge=1, le=1000)
    machine: Name | None = None
    workspace: FilePath | None = None
    model: Name | None = None
    thinking: ThinkingChoice | None = None
    mode: e.Mode | None = None
    sandbox: e.Sandbox | None = None
    worktree: bool = False
    budget: e.RunBudget = e.RunBudget()
    paused: bool = False


class WebhookInfo(Webhook, frozen=True):
    url: str
    paused: bool


class WebhookWithSecret(WebhookInfo, frozen=True):
    secret: Annotated[str, Field(repr=False, description="It is never shown again.")]


class WebhookList(BaseModel):
    webhooks: list[WebhookInfo]


class DeliveryList(BaseModel):
    deliveries: list[WebhookDelivery]


class DeliveryReceipt(BaseModel):
    session: str | None = Field(description="Null if the event starts no run.")


def described(webhook: Webhook, own_url: str) -> dict[str, Any]:
    return {**dict(webhook), "url": f"{own_url}/hooks/{webhook.id}", "paused": webhook.paused_by is not None}


@router.get("/api/webhooks")
async def list_webhooks(webhooks: WebhooksDep, own_url: OwnUrl) -> WebhookList:
    return WebhookList(webhooks=[WebhookInfo(**described(each, own_url)) for each in await webhooks.definitions.all()])


@router.post("/api/webhooks", status_code=201)
async def add_webhook(webhooks: WebhooksDep, own_url: OwnUrl, settings: NewWebhook) -> WebhookWithSecret:
    webhook, secret = await webhooks.definitions.add(settings)
    return WebhookWithSecret(**described(webhook, own_url), secret=secret)


@router.get("/api/webhooks/{id}")
async def get_webhook(webhooks: WebhooksDep, own_url: OwnUrl, id: str) -> WebhookInfo:
    return WebhookInfo(**described(await webhooks.definitions.get(id), own_url))


@router.patch("/api/webhooks/{id}")
async def change_webhook(webhooks: WebhooksDep, own_url: OwnUrl, id: str, given: WebhookChanges) -> WebhookInfo:
    changes = {name: getattr(given, name) for name in given.model_fields_set - {"paused"}}
    if "paused" in given.model_fields_set:
        changes["paused_by"] = "person" if given.paused else None
    return WebhookInfo(**described(await webhooks.definitions.change(id, changes), own_url))


@router.delete("/api/webhooks/{id}", status_code=204)
async def delete_webhook(webhooks: WebhooksDep, id: str) -> None:
    await webhooks.delete(id)


@router.post("/api/webhooks/{id}/secret")
async def rotate_webhook_secret(webhooks: WebhooksDep, own_url: OwnUrl, id: str) -> WebhookWithSecret:
    """Replaces the secret. The old one stops working at once."""
    webhook, secret = await webhooks.rotate(id)
    return WebhookWithSecret(**described(webhook, own_url), secret=secret)


@router.get("/api/webhooks/{id}/deliveries")
async def list_deliveries(webhooks: WebhooksDep, id: str) -> DeliveryList:
    return DeliveryList(deliveries=await webhooks.latest_deliveries(await webhooks.definitions.get(id)))


@router.post("/hooks/{id}", status_code=202)
async def deliver(webhooks: WebhooksDep, request: Request, response: Response, id: str) -> DeliveryReceipt:
    """Takes a signed delivery. It needs no token."""

    async def read() -> bytes:
        allow_upload(request, MAX_PAYLOAD_BYTES)
        try:
            async with asyncio.timeout(READ_SECONDS):
                return await request.body()
        except TimeoutError:
            raise HTTPException(408, f"The body did not arrive within {READ_SECONDS} seconds.") from None

    try:
        session = await webhooks.receive(id, request.headers, read)
    except SignatureError as error:
        raise HTTPException(401, error.message) from None
    except TooManyRunsError as error:
        raise HTTPException(429, error.message, {"Retry-After": str(error.seconds)}) from None
    response.status_code = 202 if session else 200
    return DeliveryReceipt(session=session)
