"""Speaks OpenRouter's PKCE flow, which ends with an ordinary API key."""

from urllib.parse import urlencode

from broker.models.oauth.endpoint import OAuthError, Proof, call

SITE = "https://openrouter.ai"
KEY_LABEL = "Moorage"


def api_url() -> str:
    return f"{SITE}/api/v1"


def authorization_url(proof: Proof, callback: str | None) -> str:
    """Returns the address to open. With no callback, OpenRouter shows the code, for the person to paste."""
    returning = {"callback_url": callback, "state": proof.state} if callback else {}
    return f"{SITE}/auth?{urlencode(returning | proof.challenge | {'key_label': KEY_LABEL})}"


async def exchange(code: str, proof: Proof) -> str:
    """Trades the code for a key."""
    request = {"code": code, "code_verifier": proof.verifier, "code_challenge_method": "S256"}
    key = (await call(f"{api_url()}/auth/keys", json=request)).get("key")
    if not key or not isinstance(key, str):
        raise OAuthError("OpenRouter sent no key.")
    return key
