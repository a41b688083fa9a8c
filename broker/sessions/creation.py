"""Creates sessions: fills in the defaults, makes a worktree if one is wanted, and stores the first event."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from broker.errors import NotFoundError, RequestError
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.protocol.blocks import ThinkingChoice, level_of
from broker.services import Services
from broker.state.folder import SessionFolder, new_id
from broker.state.session import State
from broker.store import LoadedSession
from broker.workspaces.worktrees.planning import WorktreeRequest

NEEDS_SCRATCH_WORKSPACE = "The scripted tour runs only in a scratch workspace of its own. Start it from /settings."


@dataclass(frozen=True, kw_only=True)
class SessionRequest:
    """What a new session is to be. What is left out comes from the defaults."""

    id: str | None = None
    """A caller that may repeat itself after a crash chooses the id, and gets the same session each time."""
    parent: str | None = None
    workspace: str | None = None
    """By default the parent's, or else the server's."""
    model: str | None = None
    thinking: ThinkingChoice | None = None
    mode: e.Mode | None = None
    sandbox: e.Sandbox | None = None
    worktree: bool | str | None = None
    """True for a worktree on a new branch, or the name of an existing branch."""
    branch_hint: str = ""
    """Words from which the new branch gets its name."""
    opening: tuple[e.StoredEvent, ...] = ()
    """Events that are committed together with the first."""


class Loaded(Protocol):
    journal: Journal


Hold = Callable[[str, LoadedSession], AbstractAsyncContextManager[Loaded]]
"""`SessionRegistry.hold`, which is passed in because the registry's runners create sessions too."""


class SessionCreator:
    def __init__(self, services: Services, default_workspace: Path, hold: Hold) -> None:
        self._services = services
        self._default_workspace = default_workspace
        self._hold = hold

    async def create(self, request: SessionRequest) -> e.Session:
        """Creates a session, unless one has the request's id. Raises RequestError."""
        if request.id and (existing := await self._services.store.session(request.id)):
            return existing
        state = State(id=request.id or new_id(16), machine=self._services.store.machine)
        created = await self._first_event(request, SessionFolder(self._services.home, state.id))
        async with self._workspace(request, replace(state, **dict(created))) as workspace:
            created = await self._placed_in(workspace, created)
            async with self._hold(state.id, LoadedSession(state, None)) as runner:
                await runner.journal.commit(lambda state: [] if state.seq else [created, *request.opening])
                return runner.journal.state.session

    async def _first_event(self, request: SessionRequest, folder: SessionFolder) -> e.SessionCreated:
        catalogue, defaults = self._services.catalogue, self._services.permissions.defaults
        chosen = await catalogue.find(request.model) if request.model else await catalogue.default()
        workspace = request.workspace
        if chosen and chosen.scratch_only:
            if workspace or request.worktree:
                raise RequestError("bad_workspace", NEEDS_SCRATCH_WORKSPACE)
            workspace = await folder.make_scratch()
        elif request.parent and not workspace:
            workspace = (await self._parent(request.parent)).workspace
        await self._services.worktrees.ensure(workspace or ".")
        return e.SessionCreated(
            workspace=await asyncio.to_thread(existing_folder, self._default_workspace, workspace or "."),
            model=chosen.ref if chosen else None,
            thinking=level_of(request.thinking or (catalogue.thinking_for(chosen) if chosen else None)),
            mode=request.mode or defaults.mode,
            sandbox=request.sandbox or defaults.sandbox,
            parent=request.parent,
        )

    async def _parent(self, id: str) -> e.Session:
        if parent := await self._services.store.session(id):
            return parent
        raise NotFoundError("The parent session has been deleted.")

    @asynccontextmanager
    async def _workspace(self, request: SessionRequest, state: State) -> AsyncIterator[str]:
        """Yields the folder that the session works in. `state` is what it would be without a worktree."""
        await self._services.confinement.require(state)
        if not request.worktree:
            async with self._services.worktrees.using(state.workspace):
                yield state.workspace
            return
        parent = await self._parent(request.parent) if request.parent else None
        is_limited = any(isinstance(each, e.RightsLimited) and each.sandbox != "off" for each in request.opening) or (
            parent and parent.sandbox != "off"
        )
        wanted = WorktreeRequest(
            session=state.id,
            folder=state.workspace,
            branch=request.worktree if isinstance(request.worktree, str) else None,
            hint=self._services.secrets.masker.mask(request.branch_hint),
            is_git_writable=not is_limited or await self._has_own_repository(state.workspace),
            carries_changes=bool(parent and (parent.machine, parent.workspace) == (state.machine, state.workspace)),
        )
        async with self._services.worktrees.creating(wanted) as workspace:
            yield workspace

    async def _has_own_repository(self, workspace: str) -> bool:
        """Says whether a sandbox in this workspace can write to its repository."""
        if worktree := await self._services.worktrees.at(workspace):
            return worktree.is_git_writable
        return await asyncio.to_thread(os.path.isdir, Path(workspace, ".git"))

    async def _placed_in(self, workspace: str, created: e.SessionCreated) -> e.SessionCreated:
        """Adds the project and the branches, also for a session that joins the worktree of another."""
        if (worktree := await self._services.worktrees.at(workspace)) is None:
            return created
        place = {"workspace": workspace, "project": worktree.project_of(workspace)}
        return created.model_copy(update=place | {"branch": worktree.branch, "base": worktree.base})


def existing_folder(base: Path, typed: str) -> str:
    """Returns the real path of a workspace that was typed relative to `base`. Raises RequestError."""
    path = os.path.join(base, os.path.expanduser(typed))
    if not os.path.isdir(path):
        raise RequestError("bad_workspace", f"The workspace {typed[:300]!r} is not a folder on the server.")
    if not os.access(path, os.X_OK):
        raise RequestError("bad_workspace", f"The server's user may not enter the workspace {typed[:300]!r}.")
    return os.path.realpath(path)
