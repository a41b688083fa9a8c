"""Encrypts secrets with AES-GCM, under a key that is kept outside the database."""

import base64
import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tools.common import durable

KEY_FILE = "secrets.key"
KEY_BYTES = 32
NONCE_BYTES = 12


class DecryptionError(Exception):
    """The key file is not the one that a secret was encrypted with, or the secret has another purpose."""


class Vault:
    """Encrypts and decrypts secrets. The key file is read at each use, so one that is restored works at once.

    A `passphrase` takes the place of the file, which then only opens what was sealed before.
    """

    def __init__(self, home: Path, passphrase: str | None = None) -> None:
        self.path = home / KEY_FILE
        self._passphrase = passphrase

    def prepare(self) -> None:
        """Makes the key file if there is none, and keeps it private."""
        if not (self._passphrase or self.path.exists()):
            self._make_key()
        elif self.path.exists() and self.path.stat().st_mode & 0o077:
            self.path.chmod(0o600)

    def encrypt(self, secret: str, purpose: str) -> str:
        """Encrypts a secret.

        It can be decrypted only with the same `purpose`, such as the address that a key is for.
        """
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key, nonce = next(self._keys(), None) or self._make_key(), secrets.token_bytes(NONCE_BYTES)
        return base64.b64encode(nonce + AESGCM(key).encrypt(nonce, secret.encode(), purpose.encode())).decode()

    def decrypt(self, encrypted: str, purpose: str) -> str:
        return self._open(encrypted, purpose)[1]

    def reseal(self, encrypted: str, purpose: str) -> str:
        """Returns a secret encrypted with the key that is now in use. If it is already, it stays the same."""
        key, secret = self._open(encrypted, purpose)
        return encrypted if key == next(self._keys()) else self.encrypt(secret, purpose)

    def _open(self, encrypted: str, purpose: str) -> tuple[bytes, str]:
        """Returns the key that fits, and the secret."""
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        with suppress(ValueError, OSError):
            data = base64.b64decode(encrypted)
            for key in self._keys():
                with suppress(InvalidTag):
                    return key, AESGCM(key).decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], purpose.encode()).decode()
        raise DecryptionError

    def _keys(self) -> Iterator[bytes]:
        if self._passphrase:
            yield derive_key(self._passphrase, "vault")
        if key := self._key():
            yield key

    def _key(self) -> bytes | None:
        try:
            key = bytes.fromhex(self.path.read_text("utf-8-sig"))
        except (FileNotFoundError, ValueError):
            return None
        return key if len(key) == KEY_BYTES else None

    def _make_key(self) -> bytes:
        key = secrets.token_bytes(KEY_BYTES)
        if self.path.exists():
            self.path.replace(self.path.with_suffix(".damaged"))
        durable.write(self.path, f"{key.hex()}\n".encode())
        return key


@cache
def derive_key(passphrase: str, purpose: str) -> bytes:
    """Derives a key from MOORAGE_SECRETS_KEY. It is slow on purpose, so call it in a thread."""
    return hashlib.scrypt(passphrase.encode(), salt=f"moorage {purpose}".encode(), n=2**14, r=8, p=1, dklen=KEY_BYTES)
