"""Stores the person's webhooks. Each is read from the database when it is needed, and its secret only there, sealed."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError, require_fewer
from broker.options import BrokerOptions
from broker.permissions.modes import narrower
from broker.protocol import events as e
from broker.secrets.revoked import RevokedCredentials
from broker.secrets.vault import DecryptionError
from broker.services import Services
from broker.sessions.creation import existing_folder
from broker.triggers.places import TriggerPlaces
from broker.triggers.runs import RunSettings
from broker.triggers.webhooks.signatures import new_secret
from tools.common.text import Text, one_line

RECORD = "webhook"
MAX_WEBHOOKS = 100
PROMPT_CHARACTERS = 20_000
NAME_CHARACTERS = 80
PLACE = {"machine", "workspace", "worktree", "model", "mode", "sandbox"}
"""The fields that only its own machine can check."""
SEALED_OTHERWISE = "Its secret was sealed with another secrets.key. Give the webhook a new secret."
REVOKED = "Its secret came back with a backup, but had been revoked. Give the webhook a new secret."

WebhookPrompt = Annotated[Text, Field(max_length=PROMPT_CHARACTERS)]
WebhookName = Annotated[Text, Field(max_length=NAME_CHARACTERS)]
EventName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:/-]{1,100}$")]


class WebhookSettings(RunSettings, frozen=True):
    """What the person chooses."""

    prompt: WebhookPrompt
    name: WebhookName = ""
    events: tuple[EventName, ...] = Field(default=(), max_length=50, description="With none, every event starts a run.")
    allows: tuple[e.Grant, ...] = Field(default=(), max_length=10, description="What its runs get of the person's.")
    runs_per_hour: int = Field(default=60, ge=1, le=1000)

    @property
    def run(self) -> RunSettings:
        return RunSettings(**{name: getattr(self, name) for name in RunSettings.model_fields})


class Webhook(WebhookSettings, frozen=True):
    id: str
    created_at: datetime
    paused_by: Literal["person", "restore", "purge"] | None = None


class _Stored(BaseModel, defer_build=True):
    webhook: Webhook
    sealed: str
    """It is empty if the secret has been revoked."""


class WebhookDefinitions:
    def __init__(self, services: Services, options: BrokerOptions) -> None:
        self._services = services
        self._store = services.store
        self._vault = services.vault
        self._revoked = RevokedCredentials(services.home)
        self._default_workspace = options.workspace
        self.places = TriggerPlaces(services.store, services.cluster)
        self._check_on = self.places.checker("webhook.check", self._checked_here)

    async def all(self) -> list[Webhook]:
        """Returns the webhooks, oldest first."""
        found = [_Stored.model_validate(each).webhook for each in (await self._store.records(RECORD)).values()]
        return sorted(found, key=lambda webhook: webhook.created_at)

    async def get(self, id: str) -> Webhook:
        return _Stored.model_validate(await self._record(id)).webhook

    async def with_secret(self, id: str) -> tuple[Webhook, str]:
        """Returns a webhook and its secret. Raises NotFoundError, or ConflictError if the secret cannot be read."""
        stored = _Stored.model_validate(await self._record(id))
        if not stored.sealed:
            raise ConflictError("unreadable_secret", REVOKED)
        try:
            return stored.webhook, await asyncio.to_thread(self._vault.decrypt, stored.sealed, purpose_of(id))
        except DecryptionError:
            raise ConflictError("unreadable_secret", SEALED_OTHERWISE) from None

    async def add(self, settings: WebhookSettings) -> tuple[Webhook, str]:
        """Returns a new webhook and its secret. Raises RequestError."""
        stored = await self._store.records(RECORD)
        require_fewer("too_many_webhooks", len(stored), MAX_WEBHOOKS, "webhooks", "Delete one first.")
        worktree = settings.worktree if "worktree" in settings.model_fields_set else None
        fields = await self._checked(dict(settings) | {"worktree": worktree}, settings.machine)
        webhook = Webhook(id=secrets.token_hex(16), created_at=datetime.now(UTC), **fields)
        secret, sealed = await self._new_secret(webhook.id)
        await self._store.put_record(
            RECORD, webhook.id, _Stored(webhook=webhook, sealed=sealed).model_dump(mode="json")
        )
        return webhook, secret

    async def change(self, id: str, changes: Mapping[str, Any]) -> Webhook:
        """Changes some of a webhook's fields. Raises RequestError."""
        now = await self.get(id)
        place = now.model_dump(include=PLACE)
        if not self.places.is_own(now.machine) and all(changes.get(name, it) == it for name, it in place.items()):
            changes = {name: it for name, it in changes.items() if name not in PLACE}  # Its machine may be away.
        if {"sandbox", "mode"} & set(changes):  # The default of each depends on the other.
            loses_sandbox = changes.get("sandbox") == "off" != now.sandbox
            mode = narrower(now.mode or "ask", "ask") if loses_sandbox else now.mode
            changes = {"sandbox": now.sandbox, "mode": mode, **changes}
        if {"workspace", "worktree"} & set(changes):
            changes = {"workspace": now.workspace, "worktree": now.worktree, **changes}
        if changes.get("machine", now.machine) != now.machine:
            changes = {**place, **changes}
        checked = await self._checked(changes, changes.get("machine", self.places.here and now.machine))

        def changed(stored: _Stored) -> _Stored:
            webhook = Webhook(**dict(stored.webhook) | checked)
            name = webhook.name or one_line(webhook.prompt, NAME_CHARACTERS)
            return _Stored(webhook=webhook.model_copy(update={"name": name}), sealed=stored.sealed)

        return await self._update(id, changed)

    async def holding(self, mask: Callable[[str], str]) -> list[Webhook]:
        """Returns the webhooks in which a purge would change a text."""
        return [it for it in await self.all() if (mask(it.prompt), mask(it.name)) != (it.prompt, it.name)]

    async def purge(self, mask: Callable[[str], str]) -> None:
        """Removes a text. A webhook that it was part of pauses, since what is left may mean something else."""

        def purged(stored: _Stored) -> _Stored:
            old = stored.webhook
            texts = {"prompt": mask(old.prompt)[:PROMPT_CHARACTERS], "name": mask(old.name)[:NAME_CHARACTERS]}
            return _Stored(webhook=old.model_copy(update=texts | {"paused_by": "purge"}), sealed=stored.sealed)

        for webhook in await self.holding(mask):
            with suppress(NotFoundError):
                await self._update(webhook.id, purged)

    async def adopt_unplaced(self) -> None:
        """Names this machine in the webhooks that its home made when it was alone."""

        def placed(stored: _Stored) -> _Stored:
            webhook = stored.webhook.model_copy(update={"machine": stored.webhook.machine or self.places.here})
            return _Stored(webhook=webhook, sealed=stored.sealed)

        for webhook in await self.all() if await self.places.adopts_unplaced() else ():
            if webhook.machine is None:
                await self._update(webhook.id, placed)

    async def rotate(self, id: str) -> tuple[Webhook, str]:
        """Gives a webhook a new secret. The old one stops working at once."""
        await self._note_revocation(id)
        secret, sealed = await self._new_secret(id)
        return await self._update(id, lambda stored: _Stored(webhook=stored.webhook, sealed=sealed)), secret

    async def remove(self, id: str) -> None:
        await self._note_revocation(id)
        await self._store.delete_record(RECORD, id)

    async def drop_revoked_secrets(self) -> None:
        """Takes away the secrets that a restore has brought back, although they had been replaced or deleted."""
        for webhook in await self.all():
            with suppress(ConflictError, NotFoundError):
                _, secret = await self.with_secret(webhook.id)
                if await asyncio.to_thread(self._revoked.has, secret):
                    await self._update(webhook.id, lambda stored: _Stored(webhook=stored.webhook, sealed=""))

    async def _note_revocation(self, id: str) -> None:
        """Raises NotFoundError if there is no such webhook."""
        with suppress(ConflictError):
            _, secret = await self.with_secret(id)
            await asyncio.to_thread(self._revoked.add, secret)

    async def _record(self, id: str) -> Any:
        if not (id.isascii() and id.isalnum()) or (record := await self._store.record(RECORD, id)) is None:
            raise NotFoundError("There is no such webhook.")
        return record

    async def _update(self, id: str, change: Callable[[_Stored], _Stored]) -> Webhook:
        while True:
            new = change(_Stored.model_validate(old := await self._record(id)))
            if await self._store.swap_record(RECORD, id, old, new.model_dump(mode="json")):
                return new.webhook

    async def _new_secret(self, id: str) -> tuple[str, str]:
        secret = new_secret()
        return secret, await asyncio.to_thread(self._vault.encrypt, secret, purpose_of(id))

    async def _checked(self, given: Mapping[str, Any], machine: str | None) -> dict[str, Any]:
        """Checks the given fields, and fills in their defaults, so that a later default cannot widen a run's rights."""
        fields, mask = dict(given), self._services.secrets.masker.mask
        if "prompt" in fields:
            if not (prompt := mask(fields["prompt"].strip())):
                raise RequestError("invalid", "prompt: It is empty.")
            fields["prompt"] = prompt
        if "name" in fields:
            fields["name"] = one_line(mask(fields["name"].strip()) or fields.get("prompt", ""), NAME_CHARACTERS)
        if place := {name: fields[name] for name in PLACE if name in fields}:
            machine = await self.places.chosen(machine)
            fields |= await self._check_on(machine, place) | {"machine": machine}
        return fields

    async def _checked_here(self, fields: dict[str, Any]) -> dict[str, Any]:
        if "workspace" in fields:
            typed = fields["workspace"] or "."
            fields["workspace"] = await asyncio.to_thread(existing_folder, self._default_workspace, typed)
            if fields["worktree"] is None:  # Runs get one wherever they can, since a stranger may steer them.
                fields["worktree"] = await self._services.worktrees.choices(fields["workspace"]) is not None
            elif fields["worktree"]:
                await self._services.worktrees.require_possible(fields["workspace"])
        if fields.get("model"):
            fields["model"] = (await self._services.catalogue.find(fields["model"])).ref
        if "sandbox" in fields:
            fields["mode"], fields["sandbox"] = await self.rights(fields["mode"], fields["sandbox"])
        return fields

    async def rights(self, mode: e.Mode | None = None, sandbox: e.Sandbox | None = None) -> tuple[e.Mode, e.Sandbox]:
        """Fills in a mode and a sandbox. A run has more than `ask` with no sandbox only if the person names both."""
        permissions = self._services.permissions
        await permissions.require(sandbox)
        if sandbox is None and await permissions.sandbox_problem():
            return narrower(mode or permissions.defaults.mode, "ask"), "off"
        most: e.Mode = "ask" if sandbox == "off" else "full"
        return mode or narrower(permissions.defaults.mode, most), sandbox or "offline"


def purpose_of(id: str) -> str:
    return f"{RECORD} {id}"
