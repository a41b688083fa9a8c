"""Keeps the tokens of one sign-in: sealed in the store, and refreshed once however many requests need them."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from broker.errors import RequestError, StoreUnavailableError
from broker.models.oauth.endpoint import OAuthError, Tokens
from broker.secrets.vault import DecryptionError, Vault
from broker.store import Store

SAVE_AGAIN_SECONDS = 1

Status = Literal["signed_in", "signed_out", "not_revoked", "ended", "declined", "restored"]
R = TypeVar("R", bound=BaseModel)
"""What a service's subclass has to know to renew the tokens, such as the client's id."""

log = logging.getLogger(__name__)


class SavedSignIn(BaseModel, Generic[R], frozen=True, defer_build=True):
    registration: R
    status: Status = "signed_out"
    sealed: str | None = None
    """Its tokens, encrypted."""


class OAuthSignIn(ABC, Generic[R]):
    records: str
    """The kind of record that holds it."""
    name: str
    """What messages call the service."""

    def __init__(
        self, id: str, saved: SavedSignIn[R], store: Store, vault: Vault, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.id = id
        self.saved = saved
        self._store = store
        self._vault = vault
        self._on_change = on_change
        self._tokens: Tokens | None = None
        self._lock = asyncio.Lock()
        """Held while the tokens are replaced, so that signing out revokes the newest ones."""
        self._refreshing: asyncio.Task[OAuthError | None] | None = None
        self._saving: asyncio.Task[None] | None = None

    @abstractmethod
    async def _renew(self, tokens: Tokens) -> Tokens | None:
        """Returns new tokens, or None if the sign-in has ended for good. Raises OAuthError."""

    @abstractmethod
    async def _revoke(self, tokens: Tokens) -> bool:
        """Returns whether the service confirmed it."""

    @abstractmethod
    def _purpose(self, registration: R) -> str:
        """Returns what the tokens are sealed for."""

    @property
    def is_signed_in(self) -> bool:
        return self.saved.status == "signed_in"

    async def token(self, rejected: str | None = None) -> str | None:
        """Returns a token other than `rejected`, or None if it is not signed in. Raises OAuthError if renewal fails."""
        if self._tokens and not _is_due(self._tokens, rejected):
            return self._tokens.access
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh(rejected))
        # The old refresh token is spent once it is sent, so the answer must be kept even if this turn is stopped.
        error = await asyncio.shield(self._refreshing)
        tokens = self._tokens
        if tokens and (error is None or (tokens.access != rejected and time.time() < tokens.expires_at)):
            return tokens.access
        if error:
            raise error
        return None

    async def sign_in(self, registration: R, tokens: Tokens | None) -> None:
        async with self._lock, self._store.lock_sign_ins():
            await self._save("signed_in" if tokens else "declined", tokens, registration)

    async def sign_out(self) -> bool:
        """Revokes the tokens and forgets them. Returns False if they may still be valid at the service."""
        async with self._lock, self._newest():
            if not self.is_signed_in:
                return True
            try:
                is_revoked = await self._revoke(await self._opened())
            except DecryptionError:
                is_revoked = False
            await self._keep("signed_out" if is_revoked else "not_revoked", None)
            return is_revoked

    async def take_up(self) -> SavedSignIn[R] | None:
        """Takes up what another machine has stored. Returns what that has replaced, if anything."""
        async with self._lock:
            before = self.saved
            await self._read_stored()
            return None if self.saved is before else before

    async def drop_restored_tokens(self) -> None:
        """Forgets tokens that came from a backup. They may have been replaced since, and must not be used twice."""
        if self.is_signed_in:
            await self._save("restored", None)

    async def close(self) -> None:
        """Waits for a refresh that is under way, and stores what is not stored yet."""
        if self._refreshing:
            await asyncio.wait([self._refreshing])
        async with self._lock:
            if self._saving and self._saving.cancel():
                with suppress(RequestError):
                    await self._save(self.saved.status, self._tokens)

    async def _refresh(self, rejected: str | None) -> OAuthError | None:
        async with self._lock:
            if not self.is_signed_in:
                return None
            try:
                if _is_due(tokens := await self._opened(), rejected):
                    await self._renew_unless_done(tokens, rejected)
            except RequestError as error:
                return OAuthError(f"The sign-in to {self.name} could not be renewed. {error}", is_transient=True)
            except DecryptionError:
                problem = f"The sign-in to {self.name} cannot be read: {self._vault.path} was lost or replaced."
                return OAuthError(f"{problem} Restore it, or sign in again in /settings.")
            except OAuthError as error:
                problem = f"The sign-in to {self.name} could not be renewed. {error.message}"
                return OAuthError(problem, is_transient=error.is_transient)
            return None

    async def _renew_unless_done(self, due: Tokens, rejected: str | None) -> None:
        async with self._newest():
            if self.is_signed_in and ((tokens := await self._opened()) == due or _is_due(tokens, rejected)):
                renewed = await self._renew(tokens)
                await self._keep("signed_in" if renewed else "ended", renewed)

    @asynccontextmanager
    async def _newest(self) -> AsyncIterator[None]:
        """Takes up what other processes have stored meanwhile, and keeps them off during the block."""
        async with self._store.lock_sign_ins():
            await self._read_stored()
            yield

    async def _read_stored(self) -> None:
        if self._saving is None or self._saving.done():  # Or else ours are the newest.
            record = (await self._store.records(self.records)).get(self.id)
            stored = self.saved.model_validate(record or {"registration": self.saved.registration})
            if stored.sealed != self.saved.sealed or (record and stored.status != self.saved.status):
                self._adopt(stored, None)

    async def _opened(self) -> Tokens:
        if self._tokens is None:
            purpose = self._purpose(self.saved.registration)
            text = await asyncio.to_thread(self._vault.decrypt, self.saved.sealed or "", purpose)
            self._tokens = Tokens.model_validate_json(text)
        return self._tokens

    async def _keep(self, status: Status, tokens: Tokens | None) -> None:
        """Saves what has happened at the service. It holds from now on even if it can only be stored later."""
        try:
            await self._save(status, tokens)
        except RequestError as error:
            log.warning("The sign-in to %s could not be stored yet. %s", self.name, error.message)
            self._adopt(self.saved.model_copy(update={"status": status, "sealed": None}), tokens)
            if self._saving is None or self._saving.done():
                self._saving = asyncio.create_task(self._save_when_possible())

    async def _save_when_possible(self) -> None:
        while True:
            await asyncio.sleep(SAVE_AGAIN_SECONDS)
            with suppress(RequestError):
                async with self._lock:
                    return await self._save(self.saved.status, self._tokens)

    async def _save(self, status: Status, tokens: Tokens | None, registration: R | None = None) -> None:
        registration = registration or self.saved.registration
        sealed = await seal(self._vault, tokens.model_dump_json(), self._purpose(registration)) if tokens else None
        saved = self.saved.model_copy(update={"registration": registration, "status": status, "sealed": sealed})
        await self._store.put_record(self.records, self.id, saved.model_dump(mode="json"))
        self._adopt(saved, tokens)

    def _adopt(self, saved: SavedSignIn[R], tokens: Tokens | None) -> None:
        has_changed = saved.status != self.saved.status
        self.saved, self._tokens = saved, tokens
        if has_changed:
            self._on_change()


async def seal(vault: Vault, secret: str, purpose: str) -> str:
    """Encrypts a secret off the event loop. Raises StoreUnavailableError."""
    try:
        return await asyncio.to_thread(vault.encrypt, secret, purpose)
    except OSError as error:
        raise StoreUnavailableError(f"{vault.path} cannot be used: {error.strerror}.") from None


def _is_due(tokens: Tokens, rejected: str | None) -> bool:
    return tokens.access == rejected or time.time() >= tokens.refresh_at
