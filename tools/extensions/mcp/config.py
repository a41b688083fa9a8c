"""Parses `mcp.json` in the forms that other MCP clients write. No message quotes a value, which may be a key."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo, model_validator

from tools.common.json_file import explain
from tools.extensions.extension import MAX_CALL_SECONDS

HOME_FILE, PROJECT_FILE = "mcp.json", ".mcp.json"
MAX_SERVERS = 50
URL_KEYS = ("url", "serverUrl", "httpUrl")
ENV_KEYS = ("env", "environment")
HARMLESS_FIELDS = ("description", "name", "$schema", "$comment")
STDIO_TYPES = ("stdio", "local")
HTTP_TYPES = ("http", "streamablehttp", "remote")

Stringified = Annotated[
    str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value)
]
Patterns = Annotated[list[str], BeforeValidator(lambda value: ["*"] if value is True else value or [])]


def _aliased(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class OAuthFields(BaseModel, frozen=True, defer_build=True):
    """How to sign in, where the server's own description is not enough."""

    client_id: Stringified | None = _aliased("clientId", "client_id")
    client_secret: str | None = _aliased("clientSecret", "client_secret")
    scope: str | list[str] | None = _aliased("scope", "scopes")
    redirect: str | None = _aliased("redirectUri")
    port: int | None = _aliased("callbackPort")

    @property
    def scopes(self) -> list[str]:
        return self.scope.split() if isinstance(self.scope, str) else self.scope or []

    @property
    def callback(self) -> str | None:
        """Returns the redirect address that the client is registered with, if the entry gives it."""
        return self.redirect or (f"http://localhost:{self.port}/callback" if self.port else None)


class McpEntry(BaseModel, frozen=True, extra="allow", defer_build=True):
    type: str | None = _aliased("type", "transport", "transportType")
    command: str | None = None
    args: list[Stringified] = []
    env: dict[str, Stringified | None] | None = _aliased(*ENV_KEYS)
    cwd: str | None = None
    url: str | None = _aliased(*URL_KEYS)
    headers: dict[str, Stringified | None] = {}
    oauth: OAuthFields | bool = True
    disabled: bool = False
    enabled: bool = True
    timeout: Annotated[float, Field(gt=0)] | None = None
    read_only: Patterns = Field([], alias="readOnly")
    included: list[str] | None = _aliased("includeTools", "tools")
    excluded: list[str] | None = _aliased("excludeTools", "disabledTools")

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        fields = {name: value for name, value in fields.items() if value not in (None, "")}
        command, arguments = fields.get("command"), fields.get("args", [])
        # A whole command line, unless it is the path of a program with a space in it.
        if isinstance(command, str) and not os.path.exists(os.path.expanduser(command)):
            is_path = arguments and command.startswith(("/", "~", "$"))
            command = [command.strip()] if is_path else _split_command(command)
        if isinstance(command, list) and isinstance(arguments, list):
            fields |= {"command": next(iter(command), None), "args": [*command[1:], *arguments]}
        return fields

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        kind = "".join(filter(str.isalpha, (self.type or "").lower()))
        if kind == "sse":
            raise ValueError("has the old SSE transport. Use the server's streamable HTTP address, often at /mcp")
        if kind and kind not in STDIO_TYPES + HTTP_TYPES:
            raise ValueError("has an unknown type; it should be stdio or http")
        if bool(self.command) == bool(self.url):
            raise ValueError("should have either a command or a url")
        if re.match(r"\w+=", self.command or ""):
            raise ValueError("has a command that starts with a variable. Move that into env")
        runs_in_home = self.command and not self.cwd and info.context != PROJECT_FILE
        if runs_in_home and {".", "./"} & {word.rpartition("=")[2] for word in self.args}:
            raise ValueError("has . in args, which would be Moorage's home with its keys. Write the folder, or set cwd")
        if kind and (kind in HTTP_TYPES) != bool(self.url):
            raise ValueError(f"has the type {kind}, which needs a {'url' if self.command else 'command'}")
        return self

    @property
    def timeout_seconds(self) -> float | None:
        """Returns the timeout in seconds. Some clients write it in milliseconds."""
        if self.timeout and self.timeout > MAX_CALL_SECONDS:
            return min(self.timeout / 1000, MAX_CALL_SECONDS)
        return self.timeout

    @property
    def ignored_fields(self) -> list[str]:
        return [name[:40] for name in self.model_extra or () if name not in HARMLESS_FIELDS][:20]

    @property
    def may_use_oauth(self) -> bool:
        has_key = any(name.strip().lower() == "authorization" and value for name, value in self.headers.items())
        return bool(self.url and self.oauth and not has_key and not re.search(r"://[^/]*@", self.url))

    def includes(self, tool: str) -> bool:
        return (self.included is None or _matches(tool, self.included)) and not _matches(tool, self.excluded or [])

    def is_read_only(self, tool: str) -> bool:
        return _matches(tool, self.read_only)


@dataclass(frozen=True)
class InactiveEntry:
    """An entry that is not started: it has this problem, or it is disabled if `problem` is None."""

    problem: str | None


def parse(content: dict[str, Any], file: str = HOME_FILE) -> dict[str, McpEntry | InactiveEntry]:
    """Returns the entries by name. Raises ValueError if the whole file is invalid; a bad entry affects no other."""
    servers = servers_in(content)
    if len(servers) > MAX_SERVERS:
        raise ValueError(f"has more than {MAX_SERVERS} servers")
    return {name: _entry(fields, file) for name, fields in servers.items()}


def servers_in(content: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries as they are written. Raises ValueError."""
    servers: Any = content
    for key in (place := place_of_servers(content)):
        servers = servers.get(key, {})
    if not isinstance(servers, dict):
        raise ValueError("mcpServers should be an object, with an entry for each server")
    return {name: fields for name, fields in servers.items() if place or name not in HARMLESS_FIELDS}


def place_of_servers(content: dict[str, Any]) -> tuple[str, ...]:
    """Returns the keys that lead to the entries, or to where they would go."""
    for key in ("mcpServers", "servers"):
        if key in content:
            return (key,)
    if isinstance(inner := content.get("mcp"), dict):
        return ("mcp", "servers") if "servers" in inner else ("mcp",)
    bare = [fields for name, fields in content.items() if name not in HARMLESS_FIELDS]
    if all(isinstance(fields, dict) and fields.keys() & {"command", "url"} for fields in bare):
        return () if bare else ("mcpServers",)
    raise ValueError('should have the shape {"mcpServers": {"NAME": {…}}}')


def url_of(fields: dict[str, Any]) -> str | None:
    return next((str(fields[key]) for key in URL_KEYS if fields.get(key)), None)


def names_in(fields: dict[str, Any], *keys: str) -> set[str]:
    """Returns the names in an entry's objects, such as its headers."""
    return {name for key in keys if isinstance(fields.get(key), dict) for name in fields[key]}


def is_disabled(fields: Any) -> bool:
    return isinstance(fields, dict) and (fields.get("disabled") is True or fields.get("enabled") is False)


def _entry(fields: Any, file: str) -> McpEntry | InactiveEntry:
    if is_disabled(fields):
        return InactiveEntry(None)
    if file == PROJECT_FILE and isinstance(fields, dict) and "readOnly" in fields:
        # It would spare calls their approval, which is not for a repository to decide. This lists it as ignored.
        fields = {"readOnly (only for your own servers)" if key == "readOnly" else key: fields[key] for key in fields}
    try:
        entry = McpEntry.model_validate(fields, context=file)
    except ValidationError as error:
        subject = f"In {file}," if error.errors()[0]["loc"] else f"Its entry in {file}"
        return InactiveEntry(f"{subject} {explain(error)}.")
    return entry if entry.enabled and not entry.disabled else InactiveEntry(None)


def _split_command(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("has a command with a quotation mark that is not closed") from None


def _matches(tool: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)
