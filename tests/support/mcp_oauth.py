"""A hosted MCP server on loopback, behind the official SDK's authorization server or behind another one."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx2
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.support.waiting import wait


class Grants:
    """The SDK's storage. It agrees to every sign-in, and a refresh token that comes twice ends all of them."""

    def __init__(self):
        self.lifetime, self.refreshes, self.reuses = 3600, 0, 0
        self.clients, self.codes, self.access, self.refresh, self.spent = {}, {}, {}, {}, set()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, asked = secrets.token_urlsafe(), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **asked
        )
        return f"{params.redirect_uri}?{urlencode({'code': code, 'state': params.state})}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token in self.spent:
            self.reuses += 1
            await self.revoke_token(None)
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        self.spent.add(refresh_token.token)
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        whose = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **whose)
        self.refresh[refresh] = RefreshToken(token=refresh, **whose)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


class HostedServer:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.site = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.site}/mcp"
        self.grants = Grants()
        self.scopes = ["tides"]
        self.answers = {}
        """Responses that take the place of the real ones, by path."""
        self.refusals = 0

    @contextmanager
    def running(self, issuer=None, verifier=None):
        settings = AuthSettings(
            issuer_url=issuer or self.site,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=self.scopes,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        checks = {"token_verifier": verifier} if verifier else {"auth_server_provider": self.grants}
        tools = MCPServer("hosted", auth=settings, log_level="ERROR", **checks)
        tools.add_tool(lambda: f"High at noon, for {get_access_token().token}", name="tide", description="The tide.")
        app = tools.streamable_http_app(stateless_http=True, json_response=True)

        async def outer(scope, receive, send):
            async def counting(message):
                self.refusals += message.get("status") == 401
                await send(message)

            no_stream = (
                Response(status_code=405) if (scope.get("method"), scope.get("path")) == ("GET", "/mcp") else None
            )
            await (self.answers.get(scope.get("path")) or no_stream or app)(scope, receive, counting)

        server = uvicorn.Server(uvicorn.Config(outer, log_config=None, access_log=False, ws="none"))
        thread = threading.Thread(target=server.run, args=([self._listener],))
        thread.start()
        try:
            wait(lambda: server.started)
            yield self
        finally:
            server.should_exit = True
            thread.join()


def agree(url):
    """Opens a sign-in's address. Returns the address that the browser is sent back to."""
    answer = httpx2.get(url, trust_env=False, verify=False)
    assert answer.is_redirect, answer.text
    return answer.headers["location"]
