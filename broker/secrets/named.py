"""Keeps the person's named secrets, and which projects' commands may use each."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError
from broker.secrets.vault import DecryptionError, Vault
from tools.base.service import Records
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


class SecretInfo(BaseModel, frozen=True):
    """All that may be shown of a secret."""

    name: str
    hosts: tuple[str, ...] = Field(description="If it has any, it is sent only to them, and no command gets it.")
    projects: tuple[str, ...] = Field(description="The folders whose commands may use it.")
    updated_at: datetime
    is_readable: bool = Field(default=True, description="False if it was sealed with another `secrets.key`.")


@dataclass(frozen=True)
class _Secret:
    info: SecretInfo
    sealed: str
    value: str | None = field(repr=False)


class NamedSecrets:
    """Holds the values in memory, since all text is masked with them. The database has them only sealed."""

    def __init__(self, records: Records, vault: Vault) -> None:
        self.masker = NO_SECRETS
        """Masks the secrets as they are now. It is replaced at each change."""
        self._records = records
        self._vault = vault
        self._secrets: dict[str, _Secret] = {}
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, records: Records, vault: Vault) -> "NamedSecrets":
        self = cls(records, vault)
        if stored := await records.records(RECORD):
            await self._use(await asyncio.to_thread(lambda: {name: self._unseal(it) for name, it in stored.items()}))
        return self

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
            earlier = self.find(name)
            checked_hosts = earlier.hosts if earlier and hosts is None else _checked_hosts(hosts or ())
            if not earlier and len(self._secrets) >= MAX_SECRETS:
                raise ConflictError("too_many_secrets", f"There are {MAX_SECRETS} secrets already. Remove one first.")
            value = _checked_value(self.value(name) if value is None and earlier else value or "")
            if any(value in placeholder(each) for each in (name, *self._secrets)):
                raise RequestError("invalid", "value: It is part of a secret's name, which everyone sees.")
            projects = earlier.projects if earlier and not checked_hosts else ()
            info = SecretInfo(name=name, hosts=checked_hosts, projects=projects, updated_at=datetime.now(UTC))
            secret = _Secret(info, await asyncio.to_thread(self._vault.encrypt, value, _purpose(info)), value)
            await self._save(secret)
            await self._use(self._secrets | {name: secret})
            return info

    async def remove(self, name: str) -> None:
        async with self._lock:
            self._get(name)
            await self._records.delete_record(RECORD, name)
            await self._use({other: secret for other, secret in self._secrets.items() if other != name})

    async def allow(self, names: Iterable[str], project: str) -> None:
        """Lets a project's commands use secrets. One that has gone or has hosts by now is skipped."""
        async with self._lock:
            for info in map(self.find, names):
                if info and not info.hosts and project not in info.projects:
                    await self._set_projects(info.name, (*info.projects, project))

    async def revoke(self, name: str, project: str) -> None:
        async with self._lock:
            await self._set_projects(name, tuple(each for each in self._get(name).info.projects if each != project))

    def not_allowed(self, names: Iterable[str], project: str) -> list[str]:
        """Returns the secrets that a project's commands may not use yet. Raises ToolError for one that none may."""
        found = [self._usable(name) for name in dict.fromkeys(names)]
        if bound := next((info for info in found if info.hosts), None):
            raise ToolError(
                f"Refused: no command gets {bound.name}. Write {placeholder(bound.name)} in a header of `web` or a "
                f"field of `browser`, on {', '.join(bound.hosts)}."
            )
        return [info.name for info in found if project not in info.projects]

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

    async def _set_projects(self, name: str, projects: tuple[str, ...]) -> None:
        old = self._secrets[name]
        secret = _Secret(old.info.model_copy(update={"projects": projects}), old.sealed, old.value)
        await self._save(secret)
        self._secrets[name] = secret

    async def _save(self, secret: _Secret) -> None:
        record = secret.info.model_dump(mode="json", exclude={"is_readable"}) | {"sealed": secret.sealed}
        await self._records.put_record(RECORD, secret.info.name, record)

    async def _use(self, secrets: dict[str, _Secret]) -> None:
        """Makes secrets available, and masks them from the same moment on."""
        masker = await asyncio.to_thread(Masker, {name: it.value for name, it in secrets.items() if it.value})
        self._secrets, self.masker = secrets, masker

    def _unseal(self, record: dict[str, str]) -> _Secret:
        info = SecretInfo.model_validate(record)
        with suppress(DecryptionError):
            return _Secret(info, record["sealed"], self._vault.decrypt(record["sealed"], _purpose(info)))
        return _Secret(info.model_copy(update={"is_readable": False}), record["sealed"], None)


def name_problem(name: str) -> str | None:
    if not re.fullmatch(NAME, name):
        return "Use up to 64 letters, digits and _, and no digit first, such as GITHUB_TOKEN."
    return f"{name} changes how programs run. Choose another." if RESERVED_NAME.fullmatch(name) else None


def _purpose(info: SecretInfo) -> str:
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
