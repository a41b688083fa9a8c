"""Keeps the sign-ins to MCP servers. Each belongs to one entry of one file, at one address, and serves no other."""

import asyncio
import hashlib
import json

from broker.mcp.oauth import Client, McpRegistration
from broker.models.oauth.endpoint import OAuthError, Tokens
from broker.models.oauth.sign_in import OAuthSignIn, SavedSignIn, Status, seal
from broker.secrets.vault import DecryptionError, Vault
from broker.store import Store
from tools.extensions.mcp.credentials import TOO_NARROW, ServerId

RECORDS = "mcp_sign_in"
NEEDED = "It needs you to sign in, in /settings."
PROBLEMS: dict[Status, str] = {
    "signed_in": "It refused your sign-in. Sign in again in /settings.",
    "ended": "Your sign-in has expired or was revoked. Sign in again in /settings.",
    "restored": "A sign-in does not come back with a backup. Sign in again in /settings.",
}
NEEDS_MORE = "It needs more permissions than your sign-in has. Sign in again in /settings."

SavedLogin = SavedSignIn[McpRegistration]


class McpLogin(OAuthSignIn[McpRegistration]):
    records = RECORDS
    name = "the server"
    challenge = ""
    _failure: tuple[str | None, str] | None = None
    """The token that could not be renewed, and why."""

    @property
    def problem(self) -> str:
        if self.is_signed_in and TOO_NARROW in self.challenge:
            return NEEDS_MORE
        if self.is_signed_in and self._failure and self._failure[0] == self.latest_token:
            return self._failure[1]
        return PROBLEMS.get(self.saved.status, NEEDED)

    @property
    def latest_token(self) -> str | None:
        return self._tokens.access if self._tokens else None

    async def access_token(self, rejected: str | None = None) -> str | None:
        try:
            return await self.token(rejected)
        except OAuthError as error:
            self._failure = self.latest_token, error.message
            return None

    async def sign_in_as(self, client: Client, tokens: Tokens) -> None:
        registration = client.registration
        sealed = await seal(self._vault, client.secret, self._purpose(registration)) if client.secret else None
        await self.sign_in(registration.model_copy(update={"sealed_secret": sealed}), tokens)
        self.challenge = ""

    async def _renew(self, tokens: Tokens) -> Tokens | None:
        return await (await self._client()).refresh(tokens)

    async def _revoke(self, tokens: Tokens) -> bool:
        return await (await self._client()).revoke(tokens)

    def _purpose(self, registration: McpRegistration) -> str:
        return purpose_of(self.id, registration)

    async def _client(self) -> Client:
        it = self.saved.registration
        secret = it.sealed_secret and await asyncio.to_thread(self._vault.decrypt, it.sealed_secret, self._purpose(it))
        return Client(it, secret)


class Logins:
    def __init__(self, store: Store, vault: Vault) -> None:
        self._store = store
        self._vault = vault
        self._by_id: dict[str, McpLogin] = {}
        self._servers: dict[str, ServerId] = {}
        """The server of each sign-in that this machine has a use for."""

    @classmethod
    async def open(cls, store: Store, vault: Vault) -> "Logins":
        logins = cls(store, vault)
        await logins.load()
        if logins._by_id and await store.are_records_restored():
            for login in logins._by_id.values():
                await login.drop_restored_tokens()
        return logins

    async def load(self) -> list[ServerId]:
        """Returns the servers that should connect again, since another machine has signed in or out."""
        changed = []
        for id, record in (await self._store.records(RECORDS)).items():
            if (login := self._by_id.get(id)) is None:
                self._by_id[id] = McpLogin(id, SavedLogin.model_validate(record), self._store, self._vault)
            elif (before := await login.take_up()) and (before.status != login.saved.status or login.challenge):
                login.challenge = ""
                changed.append(id)
        return [self._servers[id] for id in changed if id in self._servers]

    async def close(self) -> None:
        await asyncio.gather(*(login.close() for login in self._by_id.values()))

    def login(self, server: ServerId, url: str) -> McpLogin:
        id = self._prefix(server) + _digest(url)  # An address may hold a key, so it is not stored.
        self._servers[id] = server
        if id not in self._by_id:
            self._by_id[id] = McpLogin(id, SavedLogin(registration=McpRegistration()), self._store, self._vault)
        return self._by_id[id]

    def of(self, server: ServerId) -> list[McpLogin]:
        """Returns a server's sign-ins, at every address that it has had."""
        return [login for id, login in self._by_id.items() if id.startswith(self._prefix(server))]

    async def sign_out(self, server: ServerId) -> bool:
        """Signs out of a server. Returns False if the tokens may still be valid at the service."""
        return all([await login.sign_out() for login in self.of(server)])

    async def unseal(self, sealed: str, purpose: str) -> str | None:
        try:
            return await asyncio.to_thread(self._vault.decrypt, sealed, purpose)
        except DecryptionError:
            return None

    def _prefix(self, server: ServerId) -> str:
        return _digest(server.project and self._store.projects.key(server.project), server.name) + "-"


def purpose_of(id: str, registration: McpRegistration) -> str:
    """Returns what a sign-in's tokens and its client's secret are sealed for."""
    return f"MCP sign-in {id} at {registration.authority.token_endpoint}"


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
