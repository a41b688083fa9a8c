"""Finds every value that was sealed with the home's key file, and seals it with MOORAGE_SECRETS_KEY instead."""

import json
import re
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from broker.mcp import logins
from broker.mcp.oauth import McpRegistration
from broker.models.oauth import account
from broker.models.providers import saved
from broker.secrets import named
from broker.secrets.vault import DecryptionError, Vault
from broker.triggers.webhooks import definitions
from tools.common import durable, json_file
from tools.common.text_file import encoding_of
from tools.extensions.mcp import config
from tools.extensions.mcp.target import SEALED, sealing_purpose

SEALED_FIELDS = ("sealed", "sealed_secret")
MCP_COPY = f"{config.HOME_FILE}.before-migrate"

Purpose = Callable[[str, Any], str]
"""Returns what a record's values are sealed for, given its key and the record."""

PURPOSES: dict[str, Purpose] = {
    saved.PROVIDERS: lambda _, record: saved.SavedProvider.model_validate(record).purpose,
    account.RECORDS: lambda _, record: account.purpose_of(account.SavedAccount.model_validate(record).registration),
    logins.RECORDS: lambda id, record: logins.purpose_of(id, McpRegistration.model_validate(record["registration"])),
    named.RECORD: lambda _, record: named.purpose_of(named.SecretInfo.model_validate(record)),
    definitions.RECORD: lambda id, _: definitions.purpose_of(id),
}


class Resealer:
    def __init__(self, vault: Vault, further: Mapping[str, Purpose]) -> None:
        self.purposes = {**PURPOSES, **further}
        self.count = 0
        self.unreadable: set[str] = set()
        """Names what neither key opens. It stays as it is."""
        self._vault = vault

    def record(self, kind: str, key: str, record: Any) -> Any:
        """Returns a record with its values sealed anew. It is a sealed value itself, or has some in its fields."""

        def resealed(value: Any, *, is_sealed: bool) -> Any:
            if isinstance(value, dict):
                return {name: resealed(each, is_sealed=name in SEALED_FIELDS) for name, each in value.items()}
            if is_sealed and value:
                return self._value(value, self.purposes[kind](key, record), f"{kind} {key}")
            return value

        return resealed(record, is_sealed=True) if kind in self.purposes else record

    def mcp_file(self, home: Path) -> None:
        """Replaces the sealed values in mcp.json, and keeps a copy of the file as it was."""
        path = (home / config.HOME_FILE).resolve()
        try:
            before = json_file.read_bytes(path) if path.exists() else b""
            servers = config.servers_in(json_file.parse(before)) if before.strip() else {}
        except (ValueError, RecursionError):
            self.unreadable.add(config.HOME_FILE)
            return
        text = original = before.decode(encoding_of(before)) if servers else ""
        for name, entry in servers.items():
            for sealed in re.findall(SEALED, json.dumps(entry)) if isinstance(entry, dict) else ():
                anew = self._value(sealed, sealing_purpose(config.url_of(entry)), f"MCP server {name}")
                text = text.replace(sealed, anew)
        if text != original:
            durable.write(home / MCP_COPY, before)
            durable.write(path, text.encode(encoding_of(before)), mode=stat.S_IMODE(path.stat().st_mode))

    def _value(self, sealed: str, purpose: str, name: str) -> str:
        try:
            anew = self._vault.reseal(sealed, purpose)
        except DecryptionError:
            self.unreadable.add(name)
            return sealed
        self.count += anew != sealed
        return anew
