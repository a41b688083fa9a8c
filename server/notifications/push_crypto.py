"""Encrypts a push message (RFC 8291) and signs its request (RFC 8292). The functions block, and import on first use.

pywebpush would do both, but it needs a package that has no wheel.
"""

import base64
import secrets
import time
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey, EllipticCurvePublicKey

# Apple refuses a contact at `localhost` or any private name, which is where most servers are.
CONTACT = "mailto:moorage@example.com"
RECORD_BYTES = 4096
AUTH_BYTES = 16
HOUR = 3600


def new_private_key() -> str:
    from cryptography.hazmat.primitives.asymmetric import ec

    return f"{ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value:x}"


def public_key(private_key: str) -> str:
    """Returns the key that a browser subscribes with."""
    return base64.urlsafe_b64encode(_point(_load(private_key).public_key())).decode().rstrip("=")


def authorization(private_key: str, origin: str) -> str:
    """Returns the Authorization header for a push service. Apple asks for at most one new token an hour."""
    return _authorization(private_key, origin, int(time.time()) // HOUR)


def encrypt(message: bytes, p256dh: str, auth: str) -> bytes:
    """Returns a body that only the browser with these keys can read. Raises ValueError if they are no keys."""
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    theirs, auth_secret = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), _decode(p256dh)), _decode(auth)
    if len(auth_secret) != AUTH_BYTES:
        raise ValueError("The secret has the wrong length.")
    ours, salt = ec.generate_private_key(ec.SECP256R1()), secrets.token_bytes(16)
    our_point = _point(ours.public_key())
    context = b"WebPush: info\0" + _point(theirs) + our_point
    shared = HKDF(SHA256(), 32, auth_secret, context).derive(ours.exchange(ec.ECDH(), theirs))
    key = HKDF(SHA256(), 16, salt, b"Content-Encoding: aes128gcm\0").derive(shared)
    nonce = HKDF(SHA256(), 12, salt, b"Content-Encoding: nonce\0").derive(shared)
    header = salt + RECORD_BYTES.to_bytes(4) + bytes([len(our_point)]) + our_point
    return header + AESGCM(key).encrypt(nonce, message + b"\2", None)  # The 2 marks the last record.


@lru_cache(maxsize=16)
def _authorization(private_key: str, origin: str, hour: int) -> str:
    import jwt

    token = jwt.encode({"aud": origin, "exp": (hour + 12) * HOUR, "sub": CONTACT}, _load(private_key), "ES256")
    return f"vapid t={token}, k={public_key(private_key)}"


def _load(private_key: str) -> "EllipticCurvePrivateKey":
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.derive_private_key(int(private_key, 16), ec.SECP256R1())


def _point(key: "EllipticCurvePublicKey") -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
