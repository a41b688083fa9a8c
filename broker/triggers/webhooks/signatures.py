"""Checks a delivery's signature, in GitHub's form or in that of Standard Webhooks."""

import base64
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from broker.errors import RequestError

PREFIX = "whsec_"
TOLERANCE_SECONDS = 300
UNSIGNED = "Sign the body: send X-Hub-Signature-256, or webhook-id, webhook-timestamp and webhook-signature."


class SignatureError(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__("unauthorized", message)


def new_secret() -> str:
    """Returns a secret that suits both forms. GitHub's key is its text, and the other's the bytes that it encodes."""
    return PREFIX + base64.b64encode(secrets.token_bytes(30)).decode()


@dataclass(frozen=True)
class SignedHeaders:
    """What a request's headers claim."""

    id: str
    """The sender's id for the delivery. It may be empty, and GitHub does not sign it."""
    event: str
    """The event that GitHub names, which it does not sign either."""
    timestamp: str | None
    """None in GitHub's form."""
    candidates: tuple[str, ...]

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "SignedHeaders":
        """Reads headers with lower-case names. Raises SignatureError if no body could match them."""
        if re.fullmatch(r"sha256=[0-9a-f]{64}", given := headers.get("x-hub-signature-256", "").lower()):
            return cls(headers.get("x-github-delivery", ""), headers.get("x-github-event", ""), None, (given,))
        id, timestamp, signatures = (headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
        # While a sender changes its secret, it signs with both.
        candidates = tuple(each for each in signatures.split() if re.fullmatch(r"v1,[A-Za-z0-9+/]{43}=", each))
        if not (id and candidates and re.fullmatch(r"[0-9]{1,15}", timestamp)):
            raise SignatureError(UNSIGNED)
        if abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
            raise SignatureError(f"The timestamp is more than {TOLERANCE_SECONDS // 60} minutes off.")
        return cls(id, "", timestamp, candidates)

    @property
    def is_github(self) -> bool:
        return self.timestamp is None

    def verify(self, secret: str, body: bytes) -> str:
        """Returns a digest of what is signed and the same in each attempt of a delivery. Raises SignatureError."""
        if self.is_github:
            expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        else:
            key = base64.b64decode(secret.removeprefix(PREFIX))
            signed = f"{self.id}.{self.timestamp}.".encode("latin-1", "replace") + body
            expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        if not any(hmac.compare_digest(expected, each) for each in self.candidates):
            raise SignatureError("The signature does not match. Check the secret.")
        return digest(b"body " + body if self.is_github else b"id " + self.id.encode())


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
