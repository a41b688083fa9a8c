"""Speaks OpenAI's "Sign in with ChatGPT" for open-source apps.

It is described at https://developers.openai.com/siwc/token-sharing-open-source. The first sign-in to an account
registers a client for it, whose id every later request names.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from broker.models.oauth.endpoint import OAuthError, Proof, Tokens, call
from tools.common.text import one_line, valid

ISSUER = "https://auth.openai.com"
API_URL = "https://api.openai.com/v1"
APP_NAME = "Moorage"
REGISTERING_CLIENT = "dynamic_agent_client"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
# After one of these, the refresh token will never work again.
ENDED_CODES = frozenset(
    {
        "invalid_client",
        "invalid_grant",
        "invalid_refresh_token",
        "refresh_token_expired",
        "refresh_token_invalidated",
        "refresh_token_reused",
        "token_expired",
    }
)

USUAL_LIFETIME_SECONDS = 3600
REFRESH_MARGIN_SECONDS = 120
CLOCK_LEEWAY_SECONDS = 300
REVOKE_PAUSES = (0, 0.25, 1)
REVOKE_SECONDS = 15


class Registration(BaseModel, frozen=True, defer_build=True):
    """The client that OpenAI made for one account, and whose account that is."""

    client_id: str
    subject: str = ""
    """Empty until a sign-in has finished."""
    email: str = ""


@dataclass(frozen=True)
class Grant:
    registration: Registration
    tokens: Tokens | None
    """None if the person did not allow the use of their plan."""


def authorization_url(
    proof: Proof, callback: str, host_id: str, registration: Registration | None, *, asks_consent: bool
) -> str:
    """Returns the page to open. It names the account by its email, since an ID token must not reach our page."""
    query = {
        "client_id": registration.client_id if registration else REGISTERING_CLIENT,
        "agent_name_hint": "" if registration else APP_NAME,
        "login_hint": registration.email if registration else "",
        "ext_agent_host_id": host_id,
        "response_type": "code",
        "redirect_uri": callback,
        "scope": SCOPES,
        "resource": API_URL,
        "state": proof.state,
        "nonce": proof.nonce,
        "prompt": "consent" if asks_consent else "",
        **proof.challenge,
    }
    return f"{ISSUER}/api/accounts/authorize?{urlencode({name: value for name, value in query.items() if value})}"


def registration_of(issued: str | None, earlier: Registration | None) -> Registration:
    """Checks the client id that came with the callback. A later sign-in may leave it out."""
    if earlier and issued not in (None, earlier.client_id):
        raise OAuthError("OpenAI answered for another registration than the one that was asked for.")
    if earlier:
        return earlier
    if not issued or issued == REGISTERING_CLIENT:
        raise OAuthError("OpenAI did not finish registering Moorage: the address has no client_id.")
    return Registration(client_id=issued)


async def exchange(code: str, proof: Proof, callback: str, registration: Registration) -> Grant:
    """Trades the code for tokens, and checks whose they are."""
    keys = await call(f"{ISSUER}/.well-known/jwks.json")  # First, so that a failure here does not spend the code.
    grant = {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": proof.verifier,
        "redirect_uri": callback,
    }
    answer = await _request_tokens(registration, grant)
    claims = await asyncio.to_thread(_verified, str(answer.get("id_token")), keys, registration.client_id)
    if claims["nonce"] != proof.nonce:
        raise OAuthError("OpenAI's ID token belongs to another sign-in.")
    if registration.subject not in ("", claims["sub"]):
        raise OAuthError("That is another ChatGPT account than the one that was signed in here.")
    email = one_line(valid(str(claims.get("email") or "")), 300)
    verified = Registration(client_id=registration.client_id, subject=claims["sub"], email=email)
    return Grant(verified, _tokens(answer) if PLAN_SCOPE in str(answer.get("scope")).split() else None)


async def refresh(registration: Registration, tokens: Tokens) -> Tokens:
    """Returns new tokens. That spends the old refresh token: using it again would end the sign-in."""
    answer = await _request_tokens(registration, {"grant_type": "refresh_token", "refresh_token": tokens.refresh})
    return _tokens({"refresh_token": tokens.refresh} | answer)


async def revoke(registration: Registration, tokens: Tokens) -> bool:
    """Ends the sign-in at OpenAI. Returns whether OpenAI confirmed that."""
    form = {"token": tokens.refresh, "token_type_hint": "refresh_token", "client_id": registration.client_id}
    with suppress(TimeoutError, OAuthError):
        async with asyncio.timeout(REVOKE_SECONDS):
            for pause in REVOKE_PAUSES:
                await asyncio.sleep(pause)
                try:
                    await call(await _revocation_url(), form=form)
                    return True
                except OAuthError as error:
                    if not error.is_transient:
                        raise
    return False


async def _revocation_url() -> str:
    url = str((await call(f"{ISSUER}/.well-known/openid-configuration")).get("revocation_endpoint"))
    if not url.startswith(f"{ISSUER}/"):
        raise OAuthError("OpenAI names no address of its own for revoking a token.")
    return url


async def _request_tokens(registration: Registration, grant: dict[str, str]) -> dict[str, Any]:
    form = grant | {"client_id": registration.client_id, "resource": API_URL}
    return await call(f"{ISSUER}/api/accounts/oauth/token", form=form)


def _verified(id_token: str, keys: dict[str, Any], client_id: str) -> dict[str, Any]:
    import jwt

    try:
        return jwt.decode(
            id_token,
            jwt.PyJWKSet.from_dict(keys)[jwt.get_unverified_header(id_token)["kid"]],
            algorithms=["RS256"],
            audience=client_id,
            issuer=ISSUER,
            leeway=CLOCK_LEEWAY_SECONDS,
            options={"require": ["exp", "sub", "nonce"]},
        )
    except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
        raise OAuthError("OpenAI's ID token is not valid at this time. Check the server's clock.") from None
    except (jwt.PyJWTError, KeyError):
        raise OAuthError("OpenAI's ID token could not be verified.") from None


def _tokens(answer: dict[str, Any]) -> Tokens:
    access, renewal, lifetime = (answer.get(name) for name in ("access_token", "refresh_token", "expires_in"))
    if not (access and renewal and isinstance(access, str) and isinstance(renewal, str)):
        raise OAuthError("OpenAI's answer lacks a token.")
    expires_at = time.time() + (lifetime if isinstance(lifetime, int | float) else USUAL_LIFETIME_SECONDS)
    refresh_at = max(expires_at - REFRESH_MARGIN_SECONDS, _moment(answer.get("earliest_refresh_at")))
    return Tokens(access=access, refresh=renewal, refresh_at=min(refresh_at, expires_at), expires_at=expires_at)


def _moment(value: object) -> float:
    """Reads seconds since the epoch or an ISO date, since OpenAI does not say which it sends. Anything else is 0."""
    if isinstance(value, int | float):
        return value
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(value)).timestamp()
    return 0
