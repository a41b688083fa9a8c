"""What the page and the API do with MCP servers: add, change and remove them, sign in, and switch them per project."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from broker.errors import NotFoundError, RequestError
from broker.mcp import logins, switches
from broker.mcp.attempt import Attempt
from broker.mcp.editor import McpEditor
from broker.mcp.logins import McpLogin
from broker.mcp.project_policy import SWITCHED_OFF, ProjectPolicy
from broker.mcp.running import RunningServers
from broker.permissions import trust
from broker.protocol.setup import SetupItem
from broker.secrets.vault import Vault
from broker.state.session import State
from broker.store import Store
from tools.errors import ToolError
from tools.extensions.mcp import config
from tools.extensions.mcp.config import McpEntry
from tools.extensions.mcp.credentials import ServerId
from tools.extensions.mcp.target import Endpoint, McpTarget, address_of
from tools.shell.child_process import ChildBrokenError


class ServerView(BaseModel, frozen=True, defer_build=True):
    """An entry of mcp.json, without any value that may be a key."""

    name: str
    address: str = Field(description="The host or the program.")
    is_remote: bool
    enabled: bool
    headers: list[str]
    env: list[str]
    client_id: str | None


class ProjectServerView(BaseModel, frozen=True, defer_build=True):
    name: str
    source: Literal["home", "project"] = Field(description="Whether it is in mcp.json or in the project's .mcp.json.")
    address: str
    enabled: bool = Field(description="False if it is switched off for this project.")
    note: str | None = Field(default=None, description="Why it is not used all the same.")
    can_sign_in: bool = False
    is_signed_in: bool = False


class ProjectView(BaseModel, frozen=True, defer_build=True):
    project: str
    servers: list[ProjectServerView]
    problem: str | None = Field(description="An error in .mcp.json as a whole.")


class McpService:
    def __init__(self, policy: ProjectPolicy, vault: Vault, environment: Callable[[], dict[str, str]]) -> None:
        self.editor = McpEditor(policy.registry.mcp_json.path, vault)
        self.running = RunningServers(policy)
        self._policy = policy
        self._registry = policy.registry
        self._switches = policy.switches
        self._logins = policy.logins
        self._environment = environment

    async def close(self) -> None:
        await self.running.close()
        await self._logins.close()

    def watch(self, store: Store) -> None:
        """Follows what the person changes on other machines."""
        store.watch_records(self._stop_forbidden, trust.RECORDS, switches.RECORDS)
        store.watch_records(self._follow_sign_ins, logins.RECORDS)

    def is_off(self, state: State, name: str) -> bool:
        """Says whether one of the home's servers is switched off for a session's project."""
        return self._switches.is_off(state.project_folder, ServerId(name))

    async def describe(self, name: str) -> ServerView:
        entry = await self.editor.entry(name)
        url, command, oauth = config.url_of(entry), entry.get("command"), entry.get("oauth")
        program = next(iter(command if isinstance(command, list) else str(command or "").split()), "")
        return ServerView(
            name=name,
            address=address_of(url, str(program).partition("=")[0]),
            is_remote=bool(url),
            enabled=not config.is_disabled(entry),
            headers=sorted(config.names_in(entry, "headers")),
            env=sorted(config.names_in(entry, *config.ENV_KEYS)),
            client_id=str(oauth.get("clientId") or "") or None if isinstance(oauth, dict) else None,
        )

    async def remove(self, name: str) -> None:
        await self.editor.remove(name)
        await self._registry.scan()
        await self._logins.sign_out(ServerId(name))

    async def attempt(self, server: ServerId) -> Attempt:
        """Prepares a sign-in. Raises RequestError."""
        try:
            target, environment = await self._target(server)
            endpoint = await target.resolve(environment)
        except ChildBrokenError as error:
            raise RequestError("sign_in_failed", target.mask(str(error))) from None
        if not (isinstance(endpoint, Endpoint) and isinstance(endpoint.login, McpLogin)):
            raise RequestError("invalid", "This server has a key of its own, or has OAuth turned off.")
        return Attempt(endpoint.login, endpoint.url, endpoint.oauth, partial(self._reconnect, server))

    async def sign_out(self, server: ServerId) -> bool:
        """Signs out, and reconnects. Returns False if the service did not confirm that the tokens are revoked."""
        is_revoked = await self._logins.sign_out(server)
        await self._reconnect(server)
        return is_revoked

    async def project(self, folder: str) -> ProjectView:
        """Lists the servers that a project's sessions could have."""
        state = await _outside_a_session(folder)
        await self._registry.scan()
        file = await self._policy.read(state)
        servers = [
            ProjectServerView(name=name, source="home", address=_address(entry), enabled=not self.is_off(state, name))
            for name, entry in self._registry.mcp_json.content.items()
            if isinstance(entry, McpEntry)
        ]
        for each in file.servers:
            id, why = ServerId(each.name, state.workspace), self._policy.why_unused(state, each)
            servers.append(
                ProjectServerView(
                    name=each.name,
                    source="project",
                    address=_address(each.entry),
                    enabled=why != SWITCHED_OFF,
                    note=None if why == SWITCHED_OFF else why,
                    can_sign_in=not why and isinstance(each.entry, McpEntry) and each.entry.may_use_oauth,
                    is_signed_in=any(it.is_signed_in and not it.challenge for it in self._logins.of(id)),
                )
            )
        return ProjectView(project=state.workspace, servers=servers, problem=file.problem)

    async def switch(self, folder: str, name: str, source: Literal["home", "project"], *, is_on: bool) -> None:
        view = await self.project(folder)
        if not any((each.name, each.source) == (name, source) for each in view.servers):
            raise NotFoundError("There is no such server.")
        server = ServerId(name, view.project if source == "project" else None)
        await self._switches.switch(view.project, server, is_on=is_on)
        self.running.stop_forbidden()

    async def setup_items(self, state: State) -> list[SetupItem]:
        """Lists the servers of a session's `.mcp.json`."""
        file = await self._policy.read(state)
        item = partial(SetupItem, kind="mcp", source=str(file.path))
        items = [item(name=file.path.name, is_used=False, note=file.problem)] if file.problem else []
        running = {server.name: (server, named) for server, named in self.running.of(state).items()}
        for each in file.servers:
            if why := self._policy.why_unused(state, each):
                items.append(item(name=each.name, is_used=False, note=why))
            elif each.name in running:
                server, named = running[each.name]
                note = " ".join(filter(None, (server.error, *server.notes, *named.notes)))
                items.append(item(name=each.name, is_used=server.status != "failed", note=note))
            else:
                items.append(item(name=each.name, note="It starts with the next turn."))
        return items

    async def _target(self, server: ServerId) -> tuple[McpTarget, dict[str, str]]:
        """Finds a server that is at an address, and the variables that its entry may use."""
        await self._registry.scan()
        if server.project is None:
            entry = self._registry.mcp_json.content.get(server.name)
            if isinstance(entry, McpEntry) and entry.url:
                return self._registry.target(server.name, entry), self._environment()
        else:
            state = await _outside_a_session(server.project)
            for each in (await self._policy.read(state)).servers:
                if each.name == server.name and isinstance(each.entry, McpEntry) and each.entry.url:
                    if why := self._policy.why_unused(state, each):
                        raise RequestError("sign_in_failed", why)
                    return self._policy.target(state, each), self._policy.confinement.environment(state)
        raise NotFoundError("There is no server of that name with an address.")

    async def _stop_forbidden(self) -> None:
        await self._switches.load()
        await self._policy.trust.load()
        self.running.stop_forbidden()

    async def _follow_sign_ins(self) -> None:
        for server in await self._logins.load():
            with suppress(NotFoundError, ToolError):  # Its entry has been removed.
                await self._reconnect(server)

    async def _reconnect(self, server: ServerId) -> None:
        if server.project is None:
            await self._registry.restart("mcp", server.name)
        else:
            self.running.stop_in(server.project, server.name)


async def _outside_a_session(folder: str) -> State:
    """Returns the state that a new session in a folder would have."""
    if not (os.path.isabs(folder) and await asyncio.to_thread(os.path.isdir, folder)):
        raise NotFoundError("There is no such folder.")
    return State(id="", workspace=await asyncio.to_thread(os.path.realpath, folder))


def _address(entry: object) -> str:
    return address_of(entry.url, entry.command) if isinstance(entry, McpEntry) else ""
