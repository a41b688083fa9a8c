"""Encrypts and authenticates messages, so that whoever reaches NATS can neither read, forge nor repeat one."""

import os
import struct
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

HEADER = struct.Struct(">16sQ")
"""The id of the sending process, and the number of its message."""
MAX_SENDERS = 10_000


class Envelopes:
    """Seals and opens messages. Each process derives a key of its own, so that it can count its nonces."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._sender = os.urandom(16)
        self._numbers = count(1)
        self._ciphers: dict[bytes, AESGCM] = {self._sender: self._cipher_of(self._sender)}

    def seal(self, context: bytes, message: bytes) -> bytes:
        """Seals a message. It opens only with the same context, such as its subject."""
        number = next(self._numbers)
        sealed = self._ciphers[self._sender].encrypt(number.to_bytes(12), message, context)
        return HEADER.pack(self._sender, number) + sealed

    def open(self, context: bytes, envelope: bytes, latest: dict[bytes, int]) -> bytes | None:
        """Returns the message, or None if it is forged or repeated.

        `latest` holds each sender's last number in this context. NATS keeps one sender's messages in order.
        """
        if len(envelope) < HEADER.size:
            return None
        sender, number = HEADER.unpack_from(envelope)
        if number <= latest.get(sender, 0):
            return None
        cipher = self._ciphers.get(sender) or self._cipher_of(sender)
        try:
            message = cipher.decrypt(number.to_bytes(12), envelope[HEADER.size :], context)
        except InvalidTag:
            return None
        if len(self._ciphers) < MAX_SENDERS:
            self._ciphers[sender] = cipher
        latest[sender] = number
        return message

    def _cipher_of(self, sender: bytes) -> AESGCM:
        return AESGCM(HKDFExpand(SHA256(), 32, sender).derive(self._key))
