"""Lists, adds, tests and removes those who are notified. No route returns an address or an endpoint."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, StringConstraints

from server.auth.credentials import device_of
from server.dependencies import NotificationsDep
from server.notifications.recipients import Recipient
from server.notifications.web_push import PushSubscription
from tools.common.text import Text
from web.pages.devices import name_of

router = APIRouter()


class RecipientList(BaseModel):
    recipients: list[Recipient]


class RecipientStatus(BaseModel):
    recipient: Recipient
    open: list[str] = Field(description="The tags of its notifications that have not been dealt with.")


class NewAddress(BaseModel, extra="forbid"):
    url: Annotated[Text, StringConstraints(max_length=4000)] = Field(repr=False)
    name: Annotated[Text, StringConstraints(max_length=80)] | None = None
    excerpts: bool = False


class RecipientChange(BaseModel, extra="forbid"):
    excerpts: bool


class PushKey(BaseModel):
    key: str = Field(description="The `applicationServerKey`, in URL-safe Base64.")


@router.get("/api/notifications/recipients")
async def list_recipients(notifications: NotificationsDep) -> RecipientList:
    return RecipientList(recipients=notifications.recipients.all())


@router.get("/api/notifications/recipients/{id}")
async def get_recipient(notifications: NotificationsDep, id: str) -> RecipientStatus:
    return RecipientStatus(recipient=notifications.recipients.get(id), open=notifications.sender.open_tags(id))


@router.patch("/api/notifications/recipients/{id}")
async def change_recipient(notifications: NotificationsDep, id: str, change: RecipientChange) -> Recipient:
    await notifications.recipients.change(id, excerpts=change.excerpts)
    return notifications.recipients.get(id)


@router.delete("/api/notifications/recipients/{id}", status_code=204)
async def remove_recipient(notifications: NotificationsDep, id: str) -> None:
    await notifications.recipients.remove(id)


@router.post("/api/notifications/recipients/{id}/test", status_code=204)
async def test_recipient(notifications: NotificationsDep, id: str) -> None:
    """Sends a notification, and answers once the service has taken it."""
    await notifications.test(id)


@router.post("/api/notifications/addresses", status_code=201)
async def add_address(notifications: NotificationsDep, address: NewAddress) -> Recipient:
    """Stores an Apprise address. The same address again replaces the first."""
    return await notifications.recipients.add_address(address.url.strip(), address.name, excerpts=address.excerpts)


@router.post("/api/notifications/push-key")
async def push_key(notifications: NotificationsDep) -> PushKey:
    """Returns the key that a browser subscribes with, and makes it on first use."""
    return PushKey(key=await notifications.web_push.public_key())


@router.put("/api/notifications/subscription")
async def subscribe_to_push(
    request: Request, notifications: NotificationsDep, subscription: PushSubscription
) -> Recipient:
    """Stores the push subscription of the browser that asks, until that is signed out."""
    await notifications.web_push.check(subscription)
    device, name = device_of(request), name_of(request.headers.get("user-agent", ""))
    return await notifications.recipients.add_browser(subscription, name, device.id if device else None)
