"""Fills in an entry's variables and commands, and remembers the secrets that must never be shown."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tools.base.context import Access
from tools.base.traits import Traits
from tools.common.addresses import origin
from tools.common.secret_values import SecretResolver, UnresolvedValueError, fit_for_header
from tools.extensions.mcp.config import HOME_FILE, McpEntry, OAuthFields
from tools.extensions.mcp.credentials import McpCredentials, ServerId, ServerLogin
from tools.shell.child_process import ChildBrokenError

BRACED = r"(?:\$\{(?:env:)?|\{env:)(?P<name>/|[A-Za-z_][\w:.-]{0,200}?)(?::-(?P<default>[^}]{0,2000}))?\}"
SEALED = r"\$\{sealed:(?P<sealed>[A-Za-z0-9+/=]+)\}"
VARIABLE = re.compile(f"{SEALED}|{BRACED}", re.ASCII)
VARIABLE_OR_BARE = re.compile(rf"{SEALED}|{BRACED}|\$(?P<bare>[A-Za-z_]\w*)", re.ASCII)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
USER_INFO = re.compile(r"(?<=://)[^\s/@]+(?=@)")
CREDENTIAL_NAME = re.compile(r"(token|key|secret|password|authorization|cookie)$", re.IGNORECASE)
SHORTEST_SECRET = 6
SHORTEST_CREDENTIAL = 12  # A shorter one, such as `postgres`, is also an ordinary word in a result.
SHORTEST_SECRET_IN_PATH = 16
HIDDEN = "[hidden]"
UNREADABLE = "A sealed key cannot be read: it is for another server, or secrets.key was replaced. Enter it again."


@dataclass(frozen=True, repr=False)
class Program:
    command: list[str]
    folder: Path
    environment: dict[str, str]


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: dict[str, str]
    login: ServerLogin | None
    oauth: OAuthFields


class McpTarget:
    file = HOME_FILE

    def __init__(
        self, server: ServerId, entry: McpEntry, folder: Path, resolver: SecretResolver | None, keys: McpCredentials
    ) -> None:
        """Without a `resolver`, a value that starts with `!` is only text."""
        self.login: ServerLogin | None = None
        self._server = server
        self._entry = entry
        self._folder = folder
        self._resolver = resolver
        self._keys = keys
        self._known: Mapping[str, str] = {}
        self._unsealed: dict[str, str | None] = {}
        self._secrets: set[str] = set()
        self._credentials: set[str] = set()

    @property
    def address(self) -> str:
        return address_of(self._entry.url, self._entry.command)

    def traits(self, access: Access) -> Traits:
        return Traits(access, leaves_sandbox=True)

    async def resolve(self, environment: dict[str, str]) -> Program | Endpoint:
        """Returns the program to run or the endpoint to connect to. Raises ChildBrokenError."""
        entry = self._entry
        self._known, self._unsealed = self._variables(environment), await self._unseal()
        if entry.url:
            url = self._url(entry.url)
            self.login = self._keys.login(self._server, url) if entry.may_use_oauth else None
            return Endpoint(url, await self._headers(environment), self.login, await self._oauth(environment))
        command = [self._path(word) for word in (entry.command or "", *entry.args)]
        folder = self._folder / self._path(entry.cwd or ".")
        return Program(command, folder, environment | await self._values("env", entry.env or {}, environment))

    def mask(self, text: str) -> str:
        """Masks every value of the entry that may be a secret, for an error message."""
        return USER_INFO.sub(HIDDEN, _masked(self._secrets | self._tokens, text))

    def mask_credentials(self, text: str) -> str:
        """Masks only keys and passwords, for a result, where other values such as a folder belong."""
        return _masked(self._credentials | self._tokens, text)

    @property
    def _tokens(self) -> set[str]:
        return {token} if self.login and (token := self.login.latest_token) else set()

    def _variables(self, environment: dict[str, str]) -> Mapping[str, str]:
        """Returns the variables that the entry may name. The person's own file may name any."""
        return os.environ

    async def _unseal(self) -> dict[str, str | None]:
        found = re.findall(SEALED, self._entry.model_dump_json())
        return {sealed: await self._keys.unseal(sealed, sealing_purpose(self._entry.url)) for sealed in found}

    async def _oauth(self, environment: dict[str, str]) -> OAuthFields:
        if not isinstance(fields := self._entry.oauth, OAuthFields):
            return OAuthFields.model_validate({})
        raw = {"client_id": fields.client_id, "client_secret": fields.client_secret}
        return fields.model_copy(update=await self._values("oauth", raw, environment))

    def _path(self, raw: str) -> str:
        return os.path.expanduser(self._expand(raw))

    def _url(self, raw: str) -> str:
        url = self._expand(raw).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ChildBrokenError(f"In {self.file}, url should be an address that starts with http:// or https://.")
        self._remember(parts.query)
        for name, value in [("password", parts.password or ""), *parse_qsl(parts.query)]:
            self._remember(value, name=name)
        self._remember(*(step for step in parts.path.split("/") if len(step) >= SHORTEST_SECRET_IN_PATH))
        return url

    async def _headers(self, environment: dict[str, str]) -> dict[str, str]:
        headers = {}
        for name, value in (await self._values("headers", self._entry.headers, environment)).items():
            if not HEADER_NAME.fullmatch(name := name.strip()):
                raise ChildBrokenError(f"In {self.file}, headers has a name with a space, a colon or the like in it.")
            try:
                headers[name] = fit_for_header(value)
            except UnresolvedValueError as error:
                raise ChildBrokenError(f"In {self.file}, headers.{name} {error}.") from None
            self._remember(headers[name].rpartition(" ")[2], name=name)
        return headers

    async def _values(self, field: str, raw: Mapping[str, str | None], environment: dict[str, str]) -> dict[str, str]:
        values = {}
        for name, value in raw.items():
            if "=" in name:
                raise ChildBrokenError(f"In {self.file}, {field} has a name with an equals sign in it.")
            if self._resolver and value and value.startswith("!"):
                try:
                    values[name] = await self._resolver.resolve(value, environment)
                except UnresolvedValueError as error:
                    raise ChildBrokenError(
                        f"In {self.file}, {field}.{name} {error}. Write $! for a plain leading !."
                    ) from None
            elif value is not None:
                values[name] = self._expand(value[1:] if value.startswith("$!") else value, VARIABLE_OR_BARE)
        for name, value in values.items():
            self._remember(*map(str.strip, value.splitlines()), name=name)
        return values

    def _expand(self, text: str, pattern: re.Pattern[str] = VARIABLE) -> str:
        def value_of(match: re.Match[str]) -> str:
            if match["sealed"]:
                if (value := self._unsealed.get(match["sealed"])) is None:
                    raise ChildBrokenError(UNREADABLE)
                self._remember(value, name="key" if pattern is VARIABLE else "")  # Others are judged by their names.
                return value
            name, default = match["name"] or match["bare"], match["default"]
            if name in ("userHome", "HOME"):
                return os.path.expanduser("~")
            if name in ("pathSeparator", "/"):
                return os.sep
            if value := self._known.get(name):
                self._remember(value, name=name)
                return value
            if default is not None or not match["name"]:  # Passwords have dollar signs too.
                return match[0] if default is None else default
            if name.startswith("workspaceFolder"):
                raise ChildBrokenError(
                    "In mcp.json, write the folder in place of ${workspaceFolder}: a server serves all sessions."
                )
            if name.startswith("input:"):
                raise ChildBrokenError(f"In {self.file}, write the value or ${{A_VARIABLE}} in place of ${{{name}}}.")
            raise ChildBrokenError(f"It needs the environment variable {name}, which is not set.")

        return pattern.sub(value_of, text)

    def _remember(self, *values: str, name: str = "") -> None:
        self._secrets.update(value for value in values if len(value) >= SHORTEST_SECRET)
        if CREDENTIAL_NAME.search(name):
            self._credentials.update(value for value in values if len(value) >= SHORTEST_CREDENTIAL)


def address_of(url: str | None, command: str | None) -> str:
    """Returns the host or the program's name. Arguments, paths and queries are left out: they often hold keys."""
    if url:
        return re.split(r"[/?#]", url.split("://", 1)[-1])[0].rpartition("@")[2]
    return os.path.basename(command or "")


def sealing_purpose(url: str | None) -> str:
    """Returns what an entry's keys are sealed for, so that those of one site are never sent to another."""
    return f"MCP server at {origin(url)}" if url else "MCP program"


def _masked(secrets: set[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text
