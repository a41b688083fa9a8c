"""Stores the default mode and sandbox of new sessions, and the rules that allow a call without an approval."""

import asyncio
import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError, StartupError, require_fewer
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store
from tools.sandbox import bubblewrap
from tools.skills.call_patterns import CallPattern

RULES, CHOICES, DEFAULTS = "rule", "permissions", "defaults"
MAX_RULES = 1000
NEEDS_A_TOKEN = (
    "The workspace sandbox needs a token: with MOORAGE_ALLOW_ANONYMOUS, the agent could call the API from inside it "
    "and turn it off. Use a token, or the offline sandbox."
)


@dataclass(frozen=True)
class PermissionOptions:
    mode: e.Mode | None = None
    sandbox: e.Sandbox | None = None
    """If set, this and `mode` override the choice in /settings."""
    is_anonymous: bool = False
    private: tuple[Path, ...] = ()
    """Further folders that a sandbox hides."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Further values that no variable in a sandbox may hold."""


class PermissionDefaults(BaseModel, frozen=True, defer_build=True):
    mode: e.Mode = "full"
    sandbox: e.Sandbox = "off"


class Rule(BaseModel, frozen=True, defer_build=True):
    id: str
    pattern: str
    workspace: str
    session: str | None = Field(description="Null if it holds for every session in the workspace.")
    created_at: datetime


class Permissions:
    def __init__(self, store: Store, options: PermissionOptions) -> None:
        self.options = options
        self._store = store
        self._chosen = PermissionDefaults()
        self._lock = asyncio.Lock()
        self._rules: dict[str, Rule] = {}
        self._sandbox_has_run = False

    @classmethod
    async def open(cls, store: Store, options: PermissionOptions) -> "Permissions":
        """Loads the defaults and the rules. Raises StartupError if MOORAGE_SANDBOX names a sandbox that cannot run."""
        self = cls(store, options)
        await self.load()
        store.watch_records(self.load, CHOICES, RULES)
        try:
            await self.require(options.sandbox)
        except RequestError as error:
            raise StartupError(f"MOORAGE_SANDBOX is {options.sandbox}. {error.message}") from None
        return self

    async def load(self) -> None:
        async with self._lock:
            self._chosen = PermissionDefaults.model_validate(await self._store.record(CHOICES, DEFAULTS) or {})
            rules = map(self._rule, (await self._store.records(RULES)).values())
            self._rules = {rule.id: rule for rule in sorted(rules, key=lambda rule: rule.created_at)}

    @property
    def defaults(self) -> PermissionDefaults:
        pinned, chosen = self.options, self._chosen
        return PermissionDefaults(mode=pinned.mode or chosen.mode, sandbox=pinned.sandbox or chosen.sandbox)

    async def set_defaults(self, mode: e.Mode | None, sandbox: e.Sandbox | None) -> None:
        for name, value, pinned in (("MODE", mode, self.options.mode), ("SANDBOX", sandbox, self.options.sandbox)):
            if value and pinned and value != pinned:
                raise ConflictError("pinned", f"MOORAGE_{name} sets this default.")
        await self.require(sandbox)
        changes = {name: value for name, value in (("mode", mode), ("sandbox", sandbox)) if value}
        async with self._lock:
            stored = await self._store.update_record(CHOICES, DEFAULTS, lambda it: (it or {}) | changes)
            self._chosen = PermissionDefaults.model_validate(stored)

    async def sandbox_problem(self) -> str | None:
        """Returns why the sandbox cannot run, or None. A failure is not cached, so an install needs no restart."""
        problem = None if self._sandbox_has_run else await asyncio.to_thread(bubblewrap.problem)
        self._sandbox_has_run = problem is None
        return problem

    async def require(self, sandbox: e.Sandbox | None) -> None:
        """Raises RequestError if a sandbox cannot run here, so that it is never silently left off."""
        if sandbox == "workspace" and self.options.is_anonymous:
            raise RequestError("sandbox_unavailable", NEEDS_A_TOKEN)
        if sandbox not in (None, "off") and (problem := await self.sandbox_problem()):
            raise RequestError("sandbox_unavailable", problem)

    @property
    def rules(self) -> list[Rule]:
        """Returns all rules, oldest first."""
        return list(self._rules.values())

    def rules_for(self, state: State) -> list[Rule]:
        project = self._store.projects.name(state.project_folder)
        own = (state.id, *(state.profile.ancestors if state.profile else ()))
        sessions = own if state.lacks("rules") else (None, *own)
        return [rule for rule in self.rules if rule.workspace == project and rule.session in sessions]

    async def add_rule(self, state: State, pattern: CallPattern, scope: e.RuleScope) -> Rule:
        if scope != "session" and state.lacks("rules"):  # The workspace's rule would not hold where it was made.
            await self.add_rule(state, pattern, "session")
        session = state.id if scope == "session" else None
        project = self._store.projects.key(state.project_folder)
        id = rule_id(project, session, str(pattern))
        async with self._lock:
            if id not in self._rules:
                require_fewer("too_many_rules", len(self._rules), MAX_RULES, "rules", "Revoke some in /settings.")
                rule = Rule(
                    id=id, pattern=str(pattern), workspace=project, session=session, created_at=datetime.now(UTC)
                )
                await self._store.put_record(RULES, id, record := rule.model_dump(mode="json"))
                self._rules[id] = self._rule(record)
            return self._rules[id]

    async def revoke(self, id: str) -> None:
        async with self._lock:
            if id not in self._rules:
                raise NotFoundError("There is no such rule.")
            await self._store.delete_record(RULES, id)
            del self._rules[id]

    async def forget(self, session: str) -> None:
        """Revokes the rules that hold for one session only."""
        for rule in self.rules:
            if rule.session == session:
                await self.revoke(rule.id)

    def _rule(self, record: dict[str, Any]) -> Rule:
        return Rule.model_validate(record | {"workspace": self._store.projects.shown(record["workspace"])})


def rule_id(project: str, session: str | None, pattern: str) -> str:
    return hashlib.sha256(repr((project, session, pattern)).encode()).hexdigest()[:16]
