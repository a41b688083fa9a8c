"""Makes the certificates and the signed accounts that a guarded NATS and its clients need."""

import base64
import json
import os
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import nkeys
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
UNLIMITED = {"subs": -1, "data": -1, "payload": -1}


class Authority:
    def __init__(self, folder):
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file = folder / "ca.pem"
        self.file.write_bytes(self._certificate("ca", self._key, x509.BasicConstraints(True, None), usage))

    def issue(self, name, password=None):
        """Returns a file with a certificate for 127.0.0.1 and its key."""
        key, file = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.pem"
        address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption)
        file.write_bytes(self._certificate(name, key, address) + private)
        return file

    def _certificate(self, name, key, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        now, day = datetime.now(UTC), timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            draft = draft.add_extension(extension, critical=name == "ca")
        draft = draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        draft = draft.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(PEM)


def operator_with_one_user():
    """Returns NATS's configuration, and the text of the user's `.creds` file."""
    prefixes = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, account, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix)) for prefix in prefixes)
    of_account = _jwt(operator, account, type="account", limits={**UNLIMITED, "conn": -1, "wildcards": True})
    configuration = (
        f'operator: "{_jwt(operator, operator, type="operator")}"\nresolver: MEMORY\n'
        f'resolver_preload: {{ {account.public_key.decode()}: "{of_account}" }}\n'
    )
    parts = {"NATS USER JWT": _jwt(account, user, type="user", **UNLIMITED), "USER NKEY SEED": user.seed.decode()}
    return configuration, "".join(f"-----BEGIN {it}-----\n{parts[it]}\n------END {it}------\n\n" for it in parts)


def _jwt(issuer, subject, **facts):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": {**facts, "version": 2}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
    return (signed + b"." + encoded(issuer.sign(signed))).decode()
