"""Applies the page's changes to the home's mcp.json. All else in the file stays as the person wrote it."""

import asyncio
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from broker.errors import ConflictError, NotFoundError, RequestError, StoreUnavailableError
from broker.mcp.forms import NewServer, ServerChange, ServerFields
from broker.mcp.sealing import Sealer
from broker.secrets.vault import Vault
from tools.common import durable, json_edit, json_file
from tools.common.text_file import encoding_of
from tools.extensions.mcp import config
from tools.extensions.mcp.target import sealing_purpose

EMPTY = b'{\n  "mcpServers": {}\n}\n'
ATTEMPTS = 3
BYTE_ORDER_MARK = "\ufeff"

Entry = dict[str, Any]
Edit = tuple[tuple[str, ...], Any]
"""A path among the servers, and its new value. None removes it."""


class McpEditor:
    def __init__(self, path: Path, vault: Vault) -> None:
        self._path = path
        self._vault = vault
        self._lock = asyncio.Lock()

    async def add(self, form: NewServer) -> None:
        def edits(servers: dict[str, Any]) -> list[Edit]:
            if form.name in servers:
                raise ConflictError("exists", "name: There is a server of that name already.")
            return [((form.name, *path), value) for path, value in self._edits({}, form)]

        await self._change(edits, checks=form.name)

    async def change(self, name: str, form: ServerChange) -> None:
        def edits(servers: dict[str, Any]) -> list[Edit]:
            found = list(self._edits(_entry(servers, name), form))
            if form.enabled is not None:
                found.append((("disabled",), None if form.enabled else True))
                found += [(("enabled",), form.enabled)] if "enabled" in servers[name] else []
            return [((name, *path), value) for path, value in found]

        await self._change(edits, checks=name if form.target else None)

    async def remove(self, name: str) -> None:
        def edits(servers: dict[str, Any]) -> list[Edit]:
            if name not in servers:
                raise NotFoundError("There is no such server.")
            return [((name,), None)]

        await self._change(edits)

    async def entry(self, name: str) -> Entry:
        """Returns an entry as it is written, with the person's keys."""
        return _entry((await asyncio.to_thread(self._read))[2], name)

    def _edits(self, entry: Entry, form: ServerFields) -> Iterator[Edit]:
        old_url = config.url_of(entry)
        target = (form.target or "").strip()
        url = (target if re.match(r"\w+://", target) else None) if target else old_url
        sealer = Sealer(self._vault, sealing_purpose(url))
        if (form.headers or form.client_id or form.client_secret) and not url:
            raise RequestError("invalid", "Headers and sign-ins are for an address. Give a command variables instead.")
        if form.env and url:
            raise RequestError("invalid", "env: These are for a command. Give an address headers instead.")
        if entry and sealing_purpose(url) != sealing_purpose(old_url):
            _require_keys_again(entry, form, is_same_kind=bool(url) == bool(old_url))
        if target and url:
            yield (_key(entry, config.URL_KEYS),), sealer.url(url)
        elif target:
            command, *arguments = sealer.command(target)
            yield from ((("command",), command), (("args",), arguments or None))
        for field, values in (("headers", form.headers), (_key(entry, config.ENV_KEYS), form.env)):
            yield from (((field, name), value and sealer.value(value)) for name, value in values.items())
        if "client_id" in form.model_fields_set:
            yield ("oauth", "clientId"), form.client_id
        if form.client_secret:
            yield ("oauth", "clientSecret"), sealer.value(form.client_secret)

    async def _change(self, edits: Callable[[dict[str, Any]], list[Edit]], *, checks: str | None = None) -> None:
        async with self._lock:
            try:
                for _ in range(ATTEMPTS):
                    if await asyncio.to_thread(self._write, edits, checks):
                        return
            except OSError as error:
                raise StoreUnavailableError(f"{self._path} cannot be saved: {error.strerror}.") from None
        raise ConflictError("changed_elsewhere", f"{self._path} keeps changing. Try again.")

    def _write(self, edits: Callable[[dict[str, Any]], list[Edit]], checks: str | None) -> bool:
        """Applies edits. Returns False, having written nothing, if the person has saved the file meanwhile."""
        real = Path(os.path.realpath(self._path))
        stamp = json_file.stamp_of(real)
        data, place, servers = self._read()
        encoding = encoding_of(data)
        text = data.decode(encoding)
        mark, text = BYTE_ORDER_MARK * text.startswith(BYTE_ORDER_MARK), text.removeprefix(BYTE_ORDER_MARK)
        for path, value in edits(servers):
            text = json_edit.put(text, (*place, *path), value)
        data = (mark + text).encode(encoding)
        _check(data, checks)
        with durable.temporary(real.parent) as temp:
            with durable.creating(temp, mode=stat.S_IMODE(real.stat().st_mode) if stamp else 0o600) as file:
                file.write(data)
            if json_file.stamp_of(real) != stamp:
                return False
            durable.publish(temp, real)
        return True

    def _read(self) -> tuple[bytes, tuple[str, ...], dict[str, Any]]:
        """Returns the file's bytes, where in it the servers are, and the servers."""
        try:
            data = json_file.read_bytes(self._path) if self._path.exists() else b""
            data = data if data.strip() else EMPTY
            content = json_file.parse(data)
            return data, config.place_of_servers(content), config.servers_in(content)
        except (OSError, ValueError, RecursionError) as error:
            raise RequestError("bad_file", f"Mend {self._path} first: {json_file.explain(error)}.") from None


def _entry(servers: dict[str, Any], name: str) -> Entry:
    if not isinstance(entry := servers.get(name), dict):
        raise NotFoundError("There is no such server.")
    return entry


def _key(entry: Entry, spellings: tuple[str, ...]) -> str:
    return next((each for each in spellings if each in entry), spellings[0])


def _require_keys_again(entry: Entry, form: ServerFields, *, is_same_kind: bool) -> None:
    """Refuses a change that would send the saved keys to another site."""
    if not is_same_kind:
        raise RequestError("invalid", "target: An address cannot become a command, or the reverse. Add a new server.")
    if config.names_in(entry, "headers") - form.headers.keys():
        raise RequestError("invalid", "headers: An address on another site needs their values again.")
    if "clientSecret" in config.names_in(entry, "oauth") and not form.client_secret:
        raise RequestError("invalid", "client_secret: An address on another site needs it again.")


def _check(data: bytes, name: str | None) -> None:
    try:
        entries = config.parse(json_file.parse(data))
    except ValueError as error:
        raise RequestError("invalid", f"Not saved: then mcp.json {json_file.explain(error)}.") from None
    if name and isinstance(entry := entries.get(name), config.InactiveEntry) and entry.problem:
        raise RequestError("invalid", f"Not saved. {entry.problem}")
