"""Follows each sign-in to a provider or an MCP server, from the address that the person opens to the tokens."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, Field, SecretStr

from broker.errors import NotFoundError, RequestError
from broker.models.catalogue.catalogue import Catalogue
from broker.models.oauth import chatgpt, openrouter
from broker.models.oauth.account import Account
from broker.models.oauth.chatgpt import Registration
from broker.models.oauth.endpoint import OAuthError, Proof
from broker.models.settings.forms import Line, ProviderForm, SettingsForm
from broker.models.settings.settings import ModelSettings
from tools.common.text import Text, one_line, valid
from tools.extensions.mcp.credentials import ServerId

CALLBACK_PATH = "/auth/callback"
LIFETIME_SECONDS = 900
MAX_AUTHORIZATIONS = 20
GONE = "This sign-in has expired, or the server has restarted since it began. Start it again."

Service = Literal["chatgpt", "openrouter", "mcp"]


class AuthorizationForm(SettingsForm):
    service: Service
    provider: Line | None = Field(
        default=None, description="The ChatGPT provider to sign in to again. By default, one that is signed out."
    )
    new_account: bool = Field(default=False, description="Whether to add a ChatGPT account even if one is signed out.")
    server: Line | None = Field(default=None, description="For `mcp`, the name of the server.")
    project: Text | None = Field(default=None, description="The project whose .mcp.json lists that server, if any.")


class AuthorizationView(BaseModel, frozen=True, defer_build=True):
    """A sign-in to a provider or an MCP server."""

    id: str
    service: Service
    url: str = Field(description="The provider's page, for the person to open.")
    returns: Literal["callback", "address", "code"] = Field(
        description="Whether the browser comes back by itself, or the person pastes its last address, or a code."
    )
    state: Literal["waiting", "done", "failed"]
    error: str | None
    provider: str | None = Field(description="The id of the provider that it is for, or that it has added.")
    account: str | None = Field(description="The email of the ChatGPT account, if that is known.")
    is_first: bool = Field(description="Whether it is the first use of that account's plan.")
    server: str | None = Field(default=None, description="The name of the MCP server that it is for.")
    project: str | None = Field(default=None, description="The project whose .mcp.json lists that server.")


@dataclass(frozen=True)
class ReturnAddress:
    """How the person's browser can reach this server."""

    port: int
    """The port to name on the browser's own machine."""
    is_local: bool
    """Whether that port leads here."""
    public_url: str | None = None
    """An HTTPS address on the usual port, if the browser uses one."""


class McpAttempt(Protocol):
    """A sign-in to an MCP server. Its methods raise OAuthError."""

    @property
    def subject(self) -> object:
        """Returns a value that is equal for two attempts that would ask for the same."""

    async def begin(self, proof: Proof, callbacks: Sequence[str]) -> tuple[str, str]:
        """Returns the address to open, and the callback that it leads back to."""

    async def finish(self, query: Mapping[str, str], proof: Proof, callback: str) -> None: ...


@dataclass
class Authorization:
    view: AuthorizationView
    proof: Proof
    callback: str | None
    registration: Registration | None
    attempt: McpAttempt | None = None
    subject: object = None
    """What the attempt was for when it began."""
    expires: float = 0
    finishing: asyncio.Task[None] | None = field(default=None, repr=False)

    def update(self, **changes: object) -> None:
        self.view = self.view.model_copy(update=changes)


class Authorizations:
    def __init__(
        self, catalogue: Catalogue, settings: ModelSettings, to_mcp: Callable[[ServerId], Awaitable[McpAttempt]]
    ) -> None:
        self._attempt_for = to_mcp
        self._catalogue = catalogue
        self._settings = settings
        self._accounts = catalogue.accounts
        self._all: dict[str, Authorization] = {}
        self._starting = asyncio.Lock()
        self._unfinished: Registration | None = None
        """A client that OpenAI registered for a sign-in that then failed. The next one uses it."""

    async def start(self, form: AuthorizationForm, back: ReturnAddress) -> AuthorizationView:
        """Begins a sign-in. A second click or tab gets the one that is already waiting."""
        async with self._starting:
            if form.service == "mcp":
                new = await self._to_mcp(ServerId(form.server or "", form.project), back)
            else:
                new = await self._to_chatgpt(form, back) if form.service == "chatgpt" else _to_openrouter(back)
            chosen = next((it for it in self._live() if it.view.state == "waiting" and _is_same(it, new)), new)
            chosen.expires = time.monotonic() + LIFETIME_SECONDS
            kept = [*(it for it in self._live() if it is not chosen), chosen][-MAX_AUTHORIZATIONS:]
            self._all = {it.view.id: it for it in kept}
            return chosen.view

    def get(self, id: str) -> AuthorizationView:
        return self._find(id).view

    async def receive(self, query: Mapping[str, str]) -> AuthorizationView:
        """Finishes the sign-in that a callback's `state` names. Only the browser that began it can know that."""
        authorization = next((it for it in self._live() if _has_state(it, query)), None)
        if authorization is None:
            raise NotFoundError(GONE)
        return await self._finish(authorization, query)

    async def paste(self, id: str, text: str) -> AuthorizationView:
        """Finishes a sign-in with the address that the browser ended at, or with the code that OpenRouter showed."""
        authorization, text = self._find(id), text.strip()
        if authorization.callback is None:
            if not text or len(text.split()) > 1 or "://" in text:
                raise RequestError("invalid", "Paste the code that OpenRouter shows after you have agreed.")
            return await self._finish(authorization, {"code": text})
        try:
            query = dict(parse_qsl(urlsplit(text).query))
        except ValueError:
            query = {}
        if not (query.keys() & {"code", "error"} and "state" in query):
            raise RequestError("invalid", f"Paste the whole address, which starts with {authorization.callback}?")
        if not _has_state(authorization, query):
            raise RequestError("invalid", "That address is from another sign-in. Open the link here again.")
        return await self._finish(authorization, query)

    async def close(self) -> None:
        """Waits for the codes that are being traded, since each works only once."""
        await asyncio.gather(*(it.finishing for it in self._all.values() if it.finishing), return_exceptions=True)

    def _live(self) -> list[Authorization]:
        return [it for it in self._all.values() if time.monotonic() < it.expires]

    def _find(self, id: str) -> Authorization:
        if found := next((it for it in self._live() if it.view.id == id), None):
            return found
        raise NotFoundError(GONE)

    async def _to_chatgpt(self, form: AuthorizationForm, back: ReturnAddress) -> Authorization:
        account = self._account_for(form)
        registration = account.saved.registration if account else None if form.new_account else self._unfinished
        proof, callback = Proof(), f"http://127.0.0.1:{back.port}{CALLBACK_PATH}"  # OpenAI allows no other host.
        was_declined = bool(account and account.saved.status == "declined")
        host_id = await self._accounts.host_id()
        url = chatgpt.authorization_url(proof, callback, host_id, registration, asks_consent=was_declined)
        view = _waiting("chatgpt", url, "callback" if back.is_local else "address")
        authorization = Authorization(view, proof, callback, registration)
        if account:
            authorization.update(provider=account.id, account=account.email, is_first=was_declined)
        return authorization

    async def _to_mcp(self, server: ServerId, back: ReturnAddress) -> Authorization:
        attempt, proof = await self._attempt_for(server), Proof()
        subject = attempt.subject, back
        if waiting := next((it for it in self._live() if it.view.state == "waiting" and it.subject == subject), None):
            return waiting
        loopback = f"http://127.0.0.1:{back.port}{CALLBACK_PATH}"
        public = [back.public_url + CALLBACK_PATH] if back.public_url else []
        try:
            url, callback = await attempt.begin(proof, [*public, loopback])
        except OAuthError as error:
            raise RequestError("sign_in_failed", error.message) from None
        comes_back = callback in public or (back.is_local and callback == loopback)
        view = _waiting("mcp", url, "callback" if comes_back else "address")
        authorization = Authorization(view, proof, callback, None, attempt, subject)
        authorization.update(server=server.name, project=server.project)
        return authorization

    def _account_for(self, form: AuthorizationForm) -> Account | None:
        if form.new_account:
            return None
        if form.provider is None:
            return next((account for account in self._accounts.by_id.values() if account.problem), None)
        if account := self._accounts.by_id.get(form.provider):
            return account
        raise NotFoundError("There is no such ChatGPT provider.")

    async def _finish(self, authorization: Authorization, query: Mapping[str, str]) -> AuthorizationView:
        """Trades the code once, however often it arrives."""
        if authorization.view.state == "waiting":
            if authorization.finishing is None or authorization.finishing.done():
                authorization.finishing = asyncio.create_task(self._redeem(authorization, query))
            await asyncio.shield(authorization.finishing)
        return authorization.view

    async def _redeem(self, authorization: Authorization, query: Mapping[str, str]) -> None:
        adders = {"chatgpt": self._add_chatgpt, "openrouter": self._add_openrouter, "mcp": _finish_attempt}
        try:
            if "error" in query or not query.get("code"):
                raise OAuthError(_why_no_code(query))
            await adders[authorization.view.service](authorization, query)
        except OAuthError as error:
            # The same code may work in a moment, and a pasted one may only have been copied wrongly.
            can_go_on = error.is_transient or authorization.callback is None
            authorization.update(state="waiting" if can_go_on else "failed", error=error.message)
        except RequestError as error:
            authorization.update(state="failed", error=error.message)
        else:
            authorization.update(state="done", error=None)

    async def _add_chatgpt(self, authorization: Authorization, query: Mapping[str, str]) -> None:
        assert authorization.callback
        registration = chatgpt.registration_of(query.get("client_id"), authorization.registration)
        if not registration.subject:
            self._unfinished = registration
        grant = await chatgpt.exchange(query["code"], authorization.proof, authorization.callback, registration)
        async with self._catalogue.saved.lock:
            account = await self._accounts.sign_in(grant, taken=(await self._catalogue.inventory()).providers)
        self._unfinished = None
        authorization.update(provider=account.id, account=account.email)
        if account.problem:
            raise OAuthError("You signed in, but did not allow Moorage to use your plan. Try again, or add a key.")
        await self._catalogue.learned.forget_provider(account.id)  # The plan may be another one now.
        await self._settings.refresh(account.id)

    async def _add_openrouter(self, authorization: Authorization, query: Mapping[str, str]) -> None:
        key = await openrouter.exchange(query["code"], authorization.proof)
        form = ProviderForm(preset="openrouter", base_url=openrouter.api_url(), key=SecretStr(key))
        authorization.update(provider=(await self._settings.add(form)).id)


async def _finish_attempt(authorization: Authorization, query: Mapping[str, str]) -> None:
    assert authorization.attempt
    await authorization.attempt.finish(query, authorization.proof, authorization.callback or "")


def _to_openrouter(back: ReturnAddress) -> Authorization:
    site = f"http://localhost:{back.port}" if back.is_local else back.public_url
    proof, callback = Proof(), site + CALLBACK_PATH if site else None
    view = _waiting("openrouter", openrouter.authorization_url(proof, callback), "callback" if callback else "code")
    return Authorization(view, proof, callback, None)


def _waiting(service: Service, url: str, returns: Literal["callback", "address", "code"]) -> AuthorizationView:
    return AuthorizationView(
        id=secrets.token_hex(8),
        service=service,
        url=url,
        returns=returns,
        state="waiting",
        error=None,
        provider=None,
        account=None,
        is_first=service == "chatgpt",
    )


def _is_same(one: Authorization, other: Authorization) -> bool:
    def purpose(it: Authorization) -> object:
        return it.view.service, it.view.returns, it.view.is_first, it.callback, it.registration, it.subject

    return purpose(one) == purpose(other)


def _has_state(authorization: Authorization, query: Mapping[str, str]) -> bool:
    return hmac.compare_digest(valid(query.get("state", "")).encode(), authorization.proof.state.encode())


def _why_no_code(query: Mapping[str, str]) -> str:
    if query.get("error", "access_denied") == "access_denied":
        return "The sign-in was cancelled, and nothing has changed."
    return f"The sign-in was refused: {one_line(valid(query.get('error_description') or query['error']), 300)}"
