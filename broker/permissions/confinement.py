"""Sets up a session's sandbox: what it shows of the disk, and how programs are started in it."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from broker.errors import RequestError
from broker.permissions.prohibitions import Prohibitions
from broker.permissions.rules import Permissions
from broker.secrets.named import NamedSecrets
from broker.state.folder import SessionFolder, memory_in
from broker.state.session import State
from broker.workspaces.worktrees.record import worktree_at
from tools.base.service import SandboxMounts, ToolService
from tools.common import durable
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.sandbox import bubblewrap, places
from tools.sandbox.git import protection
from tools.sandbox.layout import Layout
from tools.shell import looking
from tools.shell.environment import command_environment
from tools.skills.library import BUILT_IN, SkillLibrary


@dataclass(frozen=True)
class Confinement:
    home: Path
    permissions: Permissions
    skills: SkillLibrary
    extensions_dir: Path
    pi_dir: Path
    key_variables: Callable[[], Collection[str]]
    """Returns the names of the variables that hold providers' keys."""
    secrets: tuple[str, ...]
    named_secrets: NamedSecrets
    tool_services: Collection[ToolService]
    hook_files: tuple[Path, ...] = ()
    """The files with the person's own hooks, which run without being asked about."""
    claude_settings: Path | None = None
    """The person's own settings.json of Claude Code."""
    borrowed_home: Path | None = None

    def prohibitions(self, state: State) -> Prohibitions:
        """Reads what the settings of the person and the project deny or ask about. It blocks."""
        return Prohibitions.of(state, self.claude_settings)

    @property
    def settings_home(self) -> Path:
        return self.borrowed_home or self.home

    @property
    def hook_scripts(self) -> list[Path]:
        """Returns the folders beside those files in which people keep the scripts."""
        return [file.parent / "hooks" for file in self.hook_files]

    async def require(self, state: State) -> None:
        """Raises RequestError unless the session's sandbox can run, on this machine and in this workspace."""
        if state.sandbox != "off":
            await self.permissions.require(state.sandbox)
            try:
                await asyncio.to_thread(self.layout, state)
            except ToolError as error:
                raise RequestError("sandbox_unavailable", str(error)) from None

    def layout(self, state: State) -> Layout:
        """Works out from the disk what the sandbox shows. Raises ToolError for a workspace that it cannot protect."""
        home, skills, folder = self.settings_home, self.skills, SessionFolder(self.home, state.id)
        private, skill_roots = [self.pi_dir, *self.permissions.options.private], [skills.user_dir, *skills.shared_dirs]
        view = Layout(Path(state.workspace), _real(folder.temporary), is_writable=not state.is_read_only)
        with path_errors("A folder that the sandbox protects"):
            if worktree := worktree_at(self.home, state.workspace):
                is_writable = worktree.is_git_writable and not state.is_read_only
                view.add_repository(worktree.path, worktree.common_dir, worktree.git_dir, is_writable=is_writable)
            view.freeze(places.run_outside(view.workspace))
            view.hide(
                [home, folder.path.parent, self.extensions_dir, *home.parent.glob(f"{home.name}.before-restore-*")]
            )
            view.reserve([memory_in(home)])
            view.hide([memory_in(home), *filter(Path.is_symlink, _entries(memory_in(home)))])
            view.reserve([*private, *skill_roots])
            view.hide([*private, *places.secrets()])
            view.freeze(map(_real, _entries(self.extensions_dir)))
            _protect_search_paths(view)
            self._protect_hooks(view)
            view.show([*skill_roots, BUILT_IN, folder.artifacts, places.NAME_SERVERS])
            view.show([*skills.linked_paths(), *filter(os.path.isdir, skills.command_dirs)])
            # Each of these may be a link to anywhere.
            keys = [*_entries(home), *(self.pi_dir / name for name in places.PI_FILES)]
            view.hide(key for key in keys if key not in skill_roots and (key.is_symlink() or key.is_file()))
        return view

    def _protect_hooks(self, view: Layout) -> None:
        """Lets the person's hooks read their scripts, and keeps the agent from changing those or adding a hook."""
        folders = [file.parent for file in self.hook_files if _real(file.parent) != view.workspace]
        view.reserve(folder for folder in folders if not folder.is_symlink())
        view.freeze(map(_real, [*folders, *self.hook_files]))
        scripts = [_real(folder) for folder in self.hook_scripts if folder.is_dir()]
        view.show(folder for folder in scripts if not view.workspace.is_relative_to(folder))

    async def wrapper(self, state: State, *, read_only: bool = False) -> list[str]:
        """Returns the words that go before a command to run it in the sandbox, if there is one. Raises ToolError."""
        if not _confines_programs(state) or (read_only and state.sandbox == "off"):
            return []
        if read_only:
            state = replace(state, mode="read_only")
        mounts = await self.mounts(state)

        def build() -> list[str]:
            folder = SessionFolder(self.home, state.id)
            for each in (folder.path, folder.temporary, folder.artifacts):
                durable.make_folders(each)
            view = self.layout(state)
            view.connect(mounts.paths, mounts.folders)
            if state.is_read_only:
                return bubblewrap.wrapper(view, has_network=False)
            guard = protection.protect(view, self.home, folder.path / "repositories")
            return bubblewrap.wrapper(view, has_network=state.sandbox == "workspace", guard=guard)

        with path_errors("The sandbox's folder"):
            return await asyncio.to_thread(build)

    async def command_wrapper(self, state: State, command: str) -> list[str]:
        """Returns the words that go before a shell command. Outside `full`, one that only looks is held to that."""
        if state.mode == "full" or not await asyncio.to_thread(looking.only_looks, command):
            return await self.wrapper(state)
        if state.sandbox == "off" and await self.permissions.sandbox_problem():
            return ["env", "GIT_OPTIONAL_LOCKS=0"]  # Otherwise `git status` writes the index.
        if _confines_programs(state):
            return await self.wrapper(replace(state, mode="read_only"))

        def build() -> list[str]:
            # The session has no sandbox, so the command must find all that the others do, in /tmp too.
            temporary = SessionFolder(self.home, state.id).temporary
            durable.make_folders(temporary)
            view = Layout.of_whole_disk(Path(state.workspace), _real(temporary))
            return [*bubblewrap.wrapper(view, has_network=False), "env", f"TMPDIR={view.temporary}"]

        with path_errors("The sandbox's folder"):
            return await asyncio.to_thread(build)

    def environment(self, state: State) -> dict[str, str]:
        """Returns the variables for the session's programs, without the server's secrets."""
        secrets = [*self.secrets, *self.named_secrets.values]
        if not (_confines_programs(state) or state.lacks("secrets")):
            return self._command_environment(secrets)
        variables = self._command_environment([*secrets, *self.permissions.options.secrets])
        return (bubblewrap.environment if _confines_programs(state) else bubblewrap.without_credentials)(variables)

    def _command_environment(self, secrets: Collection[str]) -> dict[str, str]:
        return command_environment(self.key_variables(), secrets, is_serving=self.borrowed_home is None)

    async def mounts(self, state: State) -> SandboxMounts:
        """Returns what leads to the session's desktop. Whoever has it can click and type, so `read_only` gets none."""
        if state.is_read_only or state.lacks("browser"):
            return SandboxMounts()
        mounts = [await each.mounts(state.id) for each in self.tool_services]
        variables = {name: value for each in mounts for name, value in each.environment.items()}
        paths = tuple(path for each in mounts for path in each.paths)
        return SandboxMounts(variables, paths, tuple(folder for each in mounts for folder in each.folders))


def _confines_programs(state: State) -> bool:
    return state.sandbox != "off" or state.is_read_only


def _protect_search_paths(view: Layout) -> None:
    """Makes the folders on PATH read-only.

    A `git` that the agent put into an activated `.venv/bin` would run outside, at the next checkpoint.
    """
    searched = places.searched(view.workspace)
    # Making these read-only would take the workspace, or its sources, away from the agent.
    needed = [(variable, view.workspace) for variable, folder in searched if _real(folder) == view.workspace]
    for variable, folder in (*needed, *(("PYTHONPATH", each) for each in places.imported_from())):
        if view.right(folder) == "write":
            raise ToolError(
                f"The server's {variable} leads to {folder}, so what the agent writes there could run outside the "
                "sandbox. Start Moorage without that entry. An empty entry counts as the current folder."
            )
    view.reserve(folder for _, folder in searched)
    view.freeze(_real(folder) for _, folder in searched)


def _entries(folder: Path) -> Iterator[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        yield from folder.iterdir()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
