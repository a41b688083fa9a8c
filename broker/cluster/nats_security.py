"""Reads the files with which this machine and NATS prove to each other who they are."""

import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import nkeys
from nats.aio.client import RawCredentials

from broker.cluster.options import ClusterOptions
from broker.errors import StartupError
from tools.common.text_file import decode

JWT = re.compile(r"BEGIN NATS USER JWT-+\s+([\w.-]+)")
SEED = re.compile(r"BEGIN USER NKEY SEED-+\s+(\w+)")


def client_arguments(options: ClusterOptions) -> dict[str, Any]:
    """Returns the client's arguments for credentials and TLS. Raises StartupError."""
    arguments = _login(options.nats_urls)
    if options.credentials:
        arguments["user_credentials"] = _credentials(options.credentials)
    if options.ca_file or options.certificate or any(url.startswith("tls:") for url in options.nats_urls):
        arguments["tls"] = _tls(options)  # With it, the client refuses a server that has no TLS.
    return arguments


def _login(urls: Sequence[str]) -> dict[str, Any]:
    """Returns the first user and password, or token, in the addresses. The client would not decode them."""
    for address in map(urlsplit, urls):
        if address.username and address.password is None:
            return {"token": unquote(address.username)}
        if address.username and address.password:
            return {"user": unquote(address.username), "password": unquote(address.password)}
    return {}


def _credentials(path: Path) -> RawCredentials:
    """Checks the file here, since the client reads forever in one that has no JWT, and takes no CRLF."""
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise StartupError(f"MOORAGE_NATS_CREDENTIALS names {path}, which cannot be read: {error.strerror}.") from None
    except UnicodeError:
        text = ""
    if not ((jwt := JWT.search(text)) and (seed := SEED.search(text)) and _is_seed(seed[1])):
        raise StartupError(f"MOORAGE_NATS_CREDENTIALS names {path}, which lacks a NATS user's JWT or seed.")
    return RawCredentials(f"BEGIN NATS USER JWT\n{jwt[1]}\nBEGIN USER NKEY SEED\n{seed[1]}\n")


def _is_seed(seed: str) -> bool:
    try:
        nkeys.from_seed(bytearray(seed.encode())).sign(b"")
    except (nkeys.NkeysError, ValueError):
        return False
    return True


def _tls(options: ClusterOptions) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
    except OSError as error:
        raise _unusable("MOORAGE_NATS_CA", options.ca_file, error, "a certificate") from None
    if options.certificate:
        try:
            context.load_cert_chain(options.certificate, password="")  # Or OpenSSL would ask at the terminal.
        except OSError as error:
            wanted = "a certificate and its unencrypted key"
            raise _unusable("MOORAGE_NATS_CERTIFICATE", options.certificate, error, wanted) from None
    return context


def _unusable(setting: str, path: Path | None, error: OSError, wanted: str) -> StartupError:
    if isinstance(error, ssl.SSLError):
        return StartupError(f"{setting} names {path}, which is not a PEM file with {wanted}.")
    return StartupError(f"{setting} names {path}, which cannot be read: {error.strerror}.")
