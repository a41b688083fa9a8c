"""Keeps the person's named secrets, and which projects' commands may use each."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import NotFoundError, RequestError, require_fewer
from broker.secrets.vault import DecryptionError, Vault
from broker.store import Store
from tools.common import hosts as host_list
from tools.common.masking import NAME, NO_SECRETS, SHORTEST_SECRET, Masker, placeholder
from tools.common.text import valid
from tools.errors import ToolError

RECORD = "secret"
MAX_SECRETS = 100
MAX_HOSTS = 20
LONGEST_SECRET = 10_000
# A sandbox's launcher gets a command's variables too, and these would change what it runs.
RESERVED_NAME = re.compile(r"PATH|HOME|IFS|ENV|SHELL(OPTS)?|GCONV_PATH|(LD_|DYLD_|BASH|PYTHON|MOORAGE_).*")


class SecretInfo(BaseModel, frozen=True, defer_build=True):
    """All that may be shown of a secret."""

    name: str
    hosts: tuple[str, ...] = Field(description="If it has any, it is sent only to them, and no command gets it.")
    projects: tuple[str, ...] = Field(description="The folders whose commands may use it.")
    updated_at: datetime
    is_readable: bool = Field(default=True, description="False if it was sealed with another `secrets.key`.")


@dataclass(frozen=True)
class _Secret:
    info: SecretInfo
    record: dict[str, Any]
    value: str | None = field(repr=False)


class NamedSecrets:
    """Holds the values in memory, since all text is masked with them. The database has them only sealed."""

    def __init__(self, store: Store, vault: Vault) -> None:
        self.masker = NO_SECRETS
        """Masks the secrets as they are now. It is replaced at each change."""
        self._store = store
        self._vault = vault
        self._secrets: dict[str, _Secret] = {}
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store, vault: Vault) -> "NamedSecrets":
        self = cls(store, vault)
        await self.load()
        store.watch_records(self.load, RECORD)
        return self

    async def load(self) -> None:
        async with self._lock:
            await self._use(await self._store.records(RECORD))

    def all(self) -> list[SecretInfo]:
        return [self._secrets[name].info for name in sorted(self._secrets)]

    def find(self, name: str) -> SecretInfo | None:
        return self._secrets[name].info if name in self._secrets else None

    def value(self, name: str) -> str:
        """Returns a secret's value. Raises NotFoundError."""
        if (value := self._get(name).value) is None:
            raise NotFoundError(f"The secret {name} was sealed with another secrets.key.")
        return value

    @property
    def values(self) -> list[str]:
        return [secret.value for secret in self._secrets.values() if secret.value]

    async def put(self, name: str, value: str | None, hosts: Sequence[str] | None = None) -> SecretInfo:
        """Stores a secret. What is None stays as it is. Raises RequestError."""
        if problem := name_problem(name):
            raise RequestError("invalid", f"name: {problem}")
        async with self._lock:
            while True:
                await self._use(stored := await self._store.records(RECORD))
                record = await self._new_record(name, value, hosts, stored.get(name, {}).get("projects", []))
                if await self._store.swap_record(RECORD, name, stored.get(name), record):
                    await self._use_one(name, record)
                    return self._secrets[name].info

    async def remove(self, name: str) -> None:
        async with self._lock:
            self._get(name)
            await self._store.delete_record(RECORD, name)
            await self._use_one(name, None)

    async def allow(self, names: Iterable[str], project: str) -> None:
        """Lets a project's commands use secrets. One that has gone or has hosts by now is skipped."""
        key = self._store.projects.key(project)
        for name in names:
            await self._change_projects(name, lambda keys: keys if key in keys else [*keys, key])

    async def revoke(self, name: str, project: str) -> None:
        self._get(name)
        projects = self._store.projects
        meant = (project, projects.name(project))
        await self._change_projects(name, lambda keys: [key for key in keys if projects.shown(key) not in meant])

    def not_allowed(self, names: Iterable[str], project: str) -> list[str]:
        """Returns the secrets that a project's commands may not use yet. Raises ToolError for one that none may."""
        found = [self._usable(name) for name in dict.fromkeys(names)]
        if bound := next((info for info in found if info.hosts), None):
            raise ToolError(
                f"Refused: no command gets {bound.name}. Write {placeholder(bound.name)} in a header of `web` or a "
                f"field of `browser`, on {', '.join(bound.hosts)}."
            )
        return [info.name for info in found if self._store.projects.name(project) not in info.projects]

    def for_command(self, names: Sequence[str], project: str) -> dict[str, str]:
        """Returns the variables of a command that names secrets. Raises ToolError."""
        if missing := self.not_allowed(names, project):
            raise ToolError(f"Not run: the person has not allowed {', '.join(missing)} in this project.")
        return {name: self.value(name) for name in names}

    def for_address(self, name: str, address: str) -> str:
        """Returns a secret's value, to send to an address. Raises ToolError unless that is on one of its hosts."""
        hosts = self._usable(name).hosts
        if not hosts:
            raise ToolError(f"Refused: {name} is for commands only, until the person gives it hosts in /settings.")
        if not host_list.admit(hosts, address):
            raise ToolError(f"Refused: {name} goes only to {', '.join(hosts)}, and by https unless a host says http.")
        return self.value(name)

    def bound_to(self, address: str) -> list[str]:
        """Returns the secrets that may be sent to an address."""
        return [info.name for info in self.all() if host_list.admit(info.hosts, address)]

    def _get(self, name: str) -> _Secret:
        if name not in self._secrets:
            raise NotFoundError("There is no such secret.")
        return self._secrets[name]

    def _usable(self, name: str) -> SecretInfo:
        if (info := self.find(name)) and info.is_readable:
            return info
        stored = ", ".join(info.name for info in self.all() if info.is_readable) or "none"
        raise ToolError(f"There is no secret {name[:64]} (stored: {stored}). To get it, call `ask` with `secret`.")

    async def _new_record(self, name: str, value: str | None, hosts: Sequence[str] | None, projects: list[str]) -> Any:
        earlier = self.find(name)
        checked_hosts = earlier.hosts if earlier and hosts is None else _checked_hosts(hosts or ())
        if not earlier:
            require_fewer("too_many_secrets", len(self._secrets), MAX_SECRETS, "secrets", "Remove one first.")
        value = _checked_value(self.value(name) if value is None and earlier else value or "")
        if any(value in placeholder(each) for each in (name, *self._secrets)):
            raise RequestError("invalid", "value: It is part of a secret's name, which everyone sees.")
        kept = () if checked_hosts else tuple(projects)
        info = SecretInfo(name=name, hosts=checked_hosts, projects=kept, updated_at=datetime.now(UTC))
        sealed = await asyncio.to_thread(self._vault.encrypt, value, purpose_of(info))
        return info.model_dump(mode="json", exclude={"is_readable"}) | {"sealed": sealed}

    async def _change_projects(self, name: str, change: Callable[[list[str]], list[str]]) -> None:
        def changed(record: Any) -> Any:
            return record | {"projects": change(record["projects"])} if record and not record["hosts"] else record

        async with self._lock:
            await self._use_one(name, await self._store.update_record(RECORD, name, changed))

    async def _use_one(self, name: str, record: Any) -> None:
        records = {other: secret.record for other, secret in self._secrets.items()} | {name: record}
        await self._use({other: each for other, each in records.items() if each})

    async def _use(self, records: dict[str, Any]) -> None:
        """Makes stored secrets available, and masks them from the same moment on."""

        def prepare() -> tuple[dict[str, _Secret], Masker]:
            secrets = {name: self._unseal(record) for name, record in records.items()}
            return secrets, Masker({name: it.value for name, it in secrets.items() if it.value})

        if records != {name: secret.record for name, secret in self._secrets.items()}:
            self._secrets, self.masker = await asyncio.to_thread(prepare)

    def _unseal(self, record: dict[str, Any]) -> _Secret:
        info = SecretInfo.model_validate(record | {"projects": [*map(self._store.projects.shown, record["projects"])]})
        known = self._secrets.get(info.name)
        if known and known.value and (known.record["sealed"], known.info.hosts) == (record["sealed"], info.hosts):
            return _Secret(info, record, known.value)
        with suppress(DecryptionError):
            return _Secret(info, record, self._vault.decrypt(record["sealed"], purpose_of(info)))
        return _Secret(info.model_copy(update={"is_readable": False}), record, None)


def name_problem(name: str) -> str | None:
    if not re.fullmatch(NAME, name):
        return "Use up to 64 letters, digits and _, and no digit first, such as GITHUB_TOKEN."
    return f"{name} changes how programs run. Choose another." if RESERVED_NAME.fullmatch(name) else None


def purpose_of(info: SecretInfo) -> str:
    """Ties a sealed value to its name and hosts, so that changing those in the database does not redirect it."""
    return " ".join(["secret", info.name, *info.hosts])


def _checked_value(value: str) -> str:
    """Strips what pasting adds."""
    value = value.replace("\r\n", "\n").strip(" \t\r\n\xa0\ufeff\u200b")
    if len(value) < SHORTEST_SECRET:
        problem = f"It needs at least {SHORTEST_SECRET} characters, or masking would hit ordinary text."
    elif len(value) > LONGEST_SECRET:
        problem = f"It is longer than {LONGEST_SECRET:,} characters."
    elif valid(value) != value:
        problem = "It holds a character that no variable can."
    else:
        return value
    raise RequestError("invalid", f"value: {problem}")


def _checked_hosts(hosts: Sequence[str]) -> tuple[str, ...]:
    found = [host_list.normalized(host) for host in hosts]
    if None in found or len(found) > MAX_HOSTS:
        raise RequestError("invalid", f"hosts: Give up to {MAX_HOSTS}, such as api.example.com or *.example.com.")
    return tuple(dict.fromkeys(filter(None, found)))
