"""Speaks OAuth 2.1 to an MCP server's authorization server: registers a client, and gets, renews and revokes tokens."""

import base64
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit

from pydantic import BaseModel

from broker.models.oauth.endpoint import OAuthError, Proof, Tokens, call
from tools.common.text import valid

APP_NAME = "Moorage"
REFRESH_MARGIN_SECONDS = 60
LONGEST_LIFETIME_SECONDS = 10 * 365 * 86_400
"""Stands for a token that names no lifetime. It is used until the server refuses it."""
# After one of these, the refresh token will never work again.
ENDED_CODES = ("invalid_grant", "invalid_client", "unauthorized_client", "invalid_token")


class Authority(BaseModel, frozen=True, defer_build=True):
    """An authorization server's metadata, in the names of RFC 8414."""

    issuer: str = ""
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None

    @property
    def secret_method(self) -> str:
        """Returns how a client that has a secret sends it."""
        methods = self.token_endpoint_auth_methods_supported or ()
        return "client_secret_post" if "client_secret_post" in methods else "client_secret_basic"


class McpRegistration(BaseModel, frozen=True, defer_build=True):
    """The client that Moorage is at an authorization server, and what it asks for."""

    authority: Authority = Authority()
    resource: str = ""
    scopes: tuple[str, ...] = ()
    client_id: str = ""
    method: str = "none"
    sealed_secret: str | None = None


@dataclass(frozen=True)
class Client:
    registration: McpRegistration
    secret: str | None = field(repr=False)

    def authorization_url(self, proof: Proof, callback: str) -> str:
        it = self.registration
        query = {"response_type": "code", "client_id": it.client_id, "redirect_uri": callback, "state": proof.state}
        query |= proof.challenge | {"resource": it.resource} | ({"scope": " ".join(it.scopes)} if it.scopes else {})
        if "offline_access" in it.scopes:  # Without this, an OpenID provider drops the scope and the refresh token.
            query["prompt"] = "consent"
        endpoint = it.authority.authorization_endpoint
        return f"{endpoint}{'&' if urlsplit(endpoint).query else '?'}{urlencode(query)}"

    async def exchange(self, query: Mapping[str, str], proof: Proof, callback: str) -> Tokens:
        """Trades the code that the browser has brought back."""
        authority = self.registration.authority
        if query.get("iss", authority.issuer) != authority.issuer or (
            authority.authorization_response_iss_parameter_supported and "iss" not in query
        ):
            raise OAuthError("The answer did not come from the service that the sign-in began at.")
        form = {"code": query["code"], "code_verifier": proof.verifier, "redirect_uri": callback}
        return _tokens(await self._grant("authorization_code", form))

    async def refresh(self, tokens: Tokens) -> Tokens | None:
        """Returns new tokens, or None if the person has to sign in again."""
        if not tokens.refresh:
            return None
        try:
            return _tokens(await self._grant("refresh_token", {"refresh_token": tokens.refresh}), tokens.refresh)
        except OAuthError as error:
            if error.code in ENDED_CODES:
                return None
            raise

    async def revoke(self, tokens: Tokens) -> bool:
        if not (endpoint := self.registration.authority.revocation_endpoint):
            return False
        hint = "refresh_token" if tokens.refresh else "access_token"
        try:
            await self._post(endpoint, {"token": tokens.refresh or tokens.access, "token_type_hint": hint})
        except OAuthError:
            return False
        return True

    async def _grant(self, kind: str, form: dict[str, str]) -> dict[str, Any]:
        it = self.registration
        return await self._post(it.authority.token_endpoint, form | {"grant_type": kind, "resource": it.resource})

    async def _post(self, url: str, form: dict[str, str]) -> dict[str, Any]:
        it, headers = self.registration, {"accept": "application/json"}
        if self.secret and it.method == "client_secret_basic":
            pair = f"{quote_plus(it.client_id)}:{quote_plus(self.secret)}"
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        elif self.secret and it.method != "none":
            form["client_secret"] = self.secret
        return await call(url, form=form | {"client_id": it.client_id}, headers=headers)


async def register(wanted: McpRegistration, callback: str) -> Client:
    """Registers a new client (RFC 7591). An earlier one is not reused, as the service may have forgotten it."""
    authority = wanted.authority
    if not authority.registration_endpoint:
        raise OAuthError(
            f"{urlsplit(authority.issuer).netloc} registers no apps by itself. Register one there with the redirect "
            f"address {callback}, and enter its client id under Change."
        )
    is_public = "none" in (authority.token_endpoint_auth_methods_supported or ["none"])
    method = "none" if is_public else authority.secret_method
    request = {
        "client_name": APP_NAME,
        "application_type": "web" if callback.startswith("https:") else "native",
        "redirect_uris": [callback],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    } | ({"scope": " ".join(wanted.scopes)} if wanted.scopes else {})
    answer = await call(authority.registration_endpoint, json=request)
    if not (client_id := _text(answer, "client_id")):
        raise OAuthError("The sign-in service registered Moorage, but sent no client id.")
    secret = _text(answer, "client_secret")
    method = _text(answer, "token_endpoint_auth_method") or (authority.secret_method if secret else "none")
    return Client(wanted.model_copy(update={"client_id": client_id, "method": method}), secret)


def _tokens(answer: dict[str, Any], earlier_refresh: str = "") -> Tokens:
    access = _text(answer, "access_token")
    if not (access and access.isascii() and access.isprintable()):
        code = _text(answer, "error") or ""  # GitHub and Slack refuse with status 200.
        raise OAuthError(f"The sign-in service sent no token{f' ({code[:80]})' if code else ''}.", code=code)
    seconds = str(answer.get("expires_in")).partition(".")[0][:9]
    lifetime = (int(seconds) if seconds.isdecimal() else 0) or LONGEST_LIFETIME_SECONDS
    refresh, expires_at = _text(answer, "refresh_token") or earlier_refresh, time.time() + lifetime
    margin = min(REFRESH_MARGIN_SECONDS, lifetime / 4) if refresh else 0
    return Tokens(access=access, refresh=refresh, refresh_at=expires_at - margin, expires_at=expires_at)


def _text(answer: dict[str, Any], name: str) -> str | None:
    return valid(value) if isinstance(value := answer.get(name), str) else None
