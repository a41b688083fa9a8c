"""Holds the server's settings that concern models."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# Ollama, LM Studio, llama.cpp (which has had two default ports) and vLLM.
USUAL_LOCAL_SERVERS = tuple(f"http://127.0.0.1:{port}" for port in (11434, 1234, 9931, 8080, 8000))


@dataclass(frozen=True)
class ModelOptions:
    home: Path
    pi_dir: Path
    default_model: str | None = None
    scoped_only: bool = False
    names_only: bool = False
    local_servers: tuple[str, ...] = ()
    litellm_url: str | None = None
    litellm_key: str | None = field(default=None, repr=False)
    key_folder: Path | None = None
    """Where the vault's key is, if not in the home."""
    secrets_key: str | None = field(default=None, repr=False)
    """Takes the place of that key."""
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
