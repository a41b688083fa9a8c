"""Calls a sign-in service, and makes the random values that tie its answer to one attempt."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from broker.models.providers.urls import is_loopback
from tools.common import json_text
from tools.common.text import one_line, valid

if TYPE_CHECKING:
    import httpx2

SECONDS = 20
MAX_BYTES = 1_000_000
MAX_DETAIL_CHARACTERS = 300
SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "token", "client_secret")


class OAuthError(Exception):
    """A sign-in service refused, or could not be reached. The message is for the person, and holds no secret."""

    def __init__(self, message: str, *, code: str = "", is_transient: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.is_transient = is_transient


class Tokens(BaseModel, frozen=True, defer_build=True):
    """The times are seconds since the epoch, so that they hold across a restart."""

    access: str = Field(repr=False)
    refresh: str = Field(repr=False)
    refresh_at: float
    expires_at: float


def _random() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True, repr=False)
class Proof:
    """The secrets of one attempt: OAuth's `state`, OpenID's `nonce` and PKCE's verifier."""

    state: str = field(default_factory=_random)
    nonce: str = field(default_factory=_random)
    verifier: str = field(default_factory=_random)

    @property
    def challenge(self) -> dict[str, str]:
        digest = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest())
        return {"code_challenge": digest.decode().rstrip("="), "code_challenge_method": "S256"}


async def call(
    url: str,
    *,
    form: Mapping[str, str] | None = None,
    json: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Posts the form or the JSON, or else gets the address. Returns the answer's object, which may be empty."""
    host = urlsplit(url).netloc
    try:
        client = await asyncio.to_thread(_client, url)
    except (ImportError, OSError, ValueError):
        raise OAuthError("The environment's proxy or certificate settings cannot be used.") from None
    import httpx2

    data = bytearray()
    try:
        async with (
            client,
            asyncio.timeout(SECONDS),
            client.stream("POST" if form or json else "GET", url, data=form, json=json, headers=headers) as response,
        ):
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise OAuthError(f"{host} sent an answer that is far too long.")
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError):
        raise OAuthError(f"{host} could not be reached.", is_transient=True) from None
    try:
        parsed = json_text.parse(bytes(data), is_document=True)
    except ValueError:
        parsed = None
    answer = parsed if isinstance(parsed, dict) else {}
    if not response.is_success:
        raise _refusal(host, response.status_code, answer, form or json or {})
    return answer


def _client(url: str) -> "httpx2.AsyncClient":
    import httpx2

    return httpx2.AsyncClient(timeout=None, follow_redirects=False, trust_env=not is_loopback(url))


def _refusal(host: str, status: int, answer: dict[str, Any], sent: Mapping[str, str]) -> OAuthError:
    """Reads OAuth's form of an error, or the nested one that both services also use."""
    error = answer.get("error")
    code, words = (
        (error.get("code"), error.get("message"))
        if isinstance(error, dict)
        else (error, answer.get("error_description"))
    )
    detail = valid(str(words or code or ""))
    for name in SECRET_FIELDS:
        if sent.get(name):
            detail = detail.replace(sent[name], "[hidden]")
    ending = f": {one_line(detail, MAX_DETAIL_CHARACTERS).rstrip('.')}." if detail else "."
    return OAuthError(
        f"{host} answered {status}{ending}", code=str(code), is_transient=status in (408, 429) or status >= 500
    )
