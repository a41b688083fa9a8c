"""One attempt to sign in to an MCP server. `Authorizations` brings it the browser's answer."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from broker.mcp import oauth
from broker.mcp.logins import McpLogin
from broker.mcp.oauth import Client, McpRegistration
from broker.models.oauth.endpoint import OAuthError, Proof
from tools.common import importing
from tools.extensions.mcp.config import OAuthFields

BEGIN_SECONDS = 30


@dataclass(repr=False)
class Attempt:
    login: McpLogin
    url: str
    fields: OAuthFields
    on_signed_in: Callable[[], Awaitable[None]]
    _client: Client = field(init=False)

    @property
    def subject(self) -> object:
        return self.login.id, self.login.challenge, self.fields

    async def begin(self, proof: Proof, callbacks: Sequence[str]) -> tuple[str, str]:
        discovery = await importing.load("broker.mcp.discovery")
        held = self.login.saved.registration.scopes
        try:
            async with asyncio.timeout(BEGIN_SECONDS):
                wanted = await discovery.discover(self.url, self.login.challenge, self.fields.scopes, held)
                self._client, callback = await self._find_client(wanted, callbacks)
        except TimeoutError:
            raise OAuthError(f"The sign-in service did not answer in {BEGIN_SECONDS} s.") from None
        return self._client.authorization_url(proof, callback), callback

    async def finish(self, query: Mapping[str, str], proof: Proof, callback: str) -> None:
        await self.login.sign_in_as(self._client, await self._client.exchange(query, proof, callback))
        await self.on_signed_in()

    async def _find_client(self, wanted: McpRegistration, callbacks: Sequence[str]) -> tuple[Client, str]:
        """Returns the person's own client or a new one, with the first callback that the service accepts."""
        fields = self.fields
        *preferred, last = [fields.callback] if fields.callback else callbacks
        if fields.client_id:
            method = wanted.authority.secret_method if fields.client_secret else "none"
            own = wanted.model_copy(update={"client_id": fields.client_id, "method": method})
            return Client(own, fields.client_secret), [*preferred, last][0]
        for callback in preferred:
            try:
                return await oauth.register(wanted, callback), callback
            except OAuthError as error:  # Some services allow only loopback addresses.
                if error.is_transient or not wanted.authority.registration_endpoint:
                    raise
        return await oauth.register(wanted, last), last
