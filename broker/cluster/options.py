"""Holds the server's settings that concern the other machines."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ClusterOptions:
    nats_urls: tuple[str, ...] = field(repr=False)
    secrets_key: str = field(repr=False)
    credentials: Path | None = None
    """A NATS `.creds` file."""
    ca_file: Path | None = None
    certificate: Path | None = None
    """A client certificate and its key, in one PEM file."""
