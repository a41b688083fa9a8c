"""A push service on loopback, as strict as Apple's, and the browser that decrypts what it passes on."""

import base64
import hmac
import json
import os
import re
import time
from urllib.parse import urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.loopback import Loopback

PRIVATE_NAME = re.compile(r"^[^.]*$|\.(local|localhost|invalid|internal|test)$|^[\d.]+$")


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def derive(salt, secret, context, length):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), context + b"\1", "sha256")[:length]


class Subscriber:
    def __init__(self, endpoint, server_key):
        self.messages, self.statuses, self.attempts = [], [], 0
        self.server_key, self.key, self.auth = server_key, ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self.point = self.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.json = {"endpoint": endpoint, "keys": {"p256dh": encode(self.point), "auth": encode(self.auth)}}

    @property
    def told(self):
        return [(message["title"], message["body"]) for message in self.messages]

    def decrypt(self, body):
        salt, record_size, sender, record = body[:16], int.from_bytes(body[16:20]), body[21:86], body[86:]
        assert body[20] == len(sender) and len(record) <= record_size
        shared = self.key.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), sender))
        secret = derive(self.auth, shared, b"WebPush: info\0" + self.point + sender, 32)
        key = derive(salt, secret, b"Content-Encoding: aes128gcm\0", 16)
        plain = AESGCM(key).decrypt(derive(salt, secret, b"Content-Encoding: nonce\0", 12), record, None).rstrip(b"\0")
        assert plain.endswith(b"\2")
        return json.loads(plain[:-1])


class PushService(Loopback):
    """A subscriber's `statuses` are the answers to its next pushes, before they are taken again."""

    def __init__(self):
        super().__init__()
        self.subscribers = {}

    def subscribe(self, server_key):
        path = f"/push/{encode(os.urandom(9))}"
        self.subscribers[path] = Subscriber(self.url + path, server_key)
        return self.subscribers[path]

    def answer(self, request):
        subscriber, headers = self.subscribers[request.path], request.headers
        token, key = re.fullmatch(r"vapid t=(\S+), ?k=(\S+)", headers["authorization"]).groups()
        signer = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), decode(key))
        claims = jwt.decode(token, signer, ["ES256"], audience=self.url, options={"require": ["exp", "sub"]})
        contact = urlsplit(claims["sub"].replace("mailto:", "https://"))
        assert key == subscriber.server_key and claims["exp"] <= time.time() + 24 * 3600
        assert contact.scheme == "https" and not PRIVATE_NAME.search(contact.hostname)
        assert request.command == "POST" and headers["content-encoding"] == "aes128gcm" and len(request.body) <= 4096
        assert int(headers["ttl"]) > 0 and re.fullmatch(r"([\w-]{4}){1,8}", headers["topic"])
        assert headers["urgency"] in ("very-low", "low", "normal", "high")
        status = subscriber.statuses.pop(0) if subscriber.statuses else 201
        if status == 201:
            subscriber.messages.append(subscriber.decrypt(request.body))
        subscriber.attempts += 1
        return status, b"", {}
