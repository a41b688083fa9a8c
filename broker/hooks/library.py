"""Finds the hooks of a session: the person's own, and those of the repository, which need their trust."""

import asyncio
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from broker.hooks import calls, definitions
from broker.hooks.definitions import BEFORE_CALL, CALL_EVENTS, Hook
from broker.permissions import scripts
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol.events import AgentHooks, TrustItem
from broker.protocol.setup import SetupItem
from broker.setup.places import ProjectPlaces
from broker.state.session import State
from tools.common import json_file
from tools.common.text import one_line
from tools.errors import ToolError
from tools.files.disk import open_regular

TRUST_KIND = "Hooks"
REPOSITORY_FILES = (".claude/settings.local.json", ".claude/settings.json")
CHANGED = "it has changed since the person trusted it, and nobody is there to look at it."
VERDICTS = {None: "You have not trusted it yet. The next message asks.", False: "You chose to go on without it."}


@dataclass(frozen=True)
class HookFile:
    path: Path
    name: str | None
    """Its path in the repository, or None if it is the person's own."""
    hooks: tuple[Hook, ...] = ()
    problem: str = ""
    disables: bool = False

    @property
    def usable(self) -> list[Hook]:
        return [hook for hook in self.hooks if not hook.unused]

    def with_all(self, **changes: Any) -> "HookFile":
        return replace(self, hooks=tuple(replace(hook, **changes) for hook in self.hooks))

    def trust_item(self, paths: PathPolicy) -> TrustItem:
        """Describes a repository's hooks with their scripts as these are now. Raises ValueError."""
        assert self.name
        commands = [hook.command for hook in self.usable]
        files = scripts.contents(paths.workspace, commands, paths.readable)
        if project := self.hooks[0].project:  # A relative path still leads into the worktree.
            original = scripts.contents(Path(project), commands, paths.readable)
            files = original | {f"{name} (worktree)": it for name, it in files.items() if it != original.get(name)}
        return TrustItem.of(TRUST_KIND, self.name, "\n".join(f"{it.when}: {it.command}" for it in self.usable), files)


@dataclass(frozen=True)
class HookLibrary:
    confinement: Confinement
    trust: Trust
    tool_names: Collection[str]

    def read(self, paths: PathPolicy) -> list[HookFile]:
        """Reads the files that hold hooks. `disableAllHooks` covers its own file and those after it. It blocks."""
        files: list[HookFile] = []
        project = ProjectPlaces.of(paths.state)
        of_settings = (_placed(_read(path, name, paths), project) for path, name in self._places(project))
        for file in (*of_settings, *map(_of_agent, paths.state.profile.hooks if paths.state.profile else ())):
            if switch := next((each.path for each in (*files, file) if each.disables), None):
                file = file.with_all(unused=f"{switch} has disableAllHooks.")
            files.append(file)
        return [file for file in files if file.hooks or file.problem]

    def trust_items(self, paths: PathPolicy) -> Iterator[TrustItem]:
        for file in self.read(paths):
            if file.name and file.usable:
                with suppress(ValueError):  # The list of the set-up gives the reason.
                    yield file.trust_item(paths)

    def trusted(self, file: HookFile, hooks: list[Hook], paths: PathPolicy) -> list[Hook]:
        """Returns those of a file's hooks that count, by its scripts as they are now. It asks nobody, and blocks."""
        if file.name is None:
            return hooks
        try:
            if (verdict := self.trust.verdict(paths.state, file.trust_item(paths))) is not None:
                return hooks if verdict else []
            obstacle = CHANGED
        except ValueError as error:
            obstacle = f"{file.path}: {error}."
        # Editing a guard must not be a way to switch it off.
        earlier = self.trust.latest(paths.state, TrustItem.of(TRUST_KIND, file.name, ""))
        return [replace(hook, obstacle=obstacle) for hook in hooks] if earlier and earlier.trusted else []

    async def setup_items(self, state: State) -> list[SetupItem]:
        paths, names = PathPolicy(state, self.confinement), calls.known_names(self.tool_names)
        return await asyncio.to_thread(
            lambda: [it for file in self.read(paths) for it in self._list(file, paths, names)]
        )

    def _places(self, project: ProjectPlaces) -> Iterator[tuple[Path, str | None]]:
        personal = [path for path in self.confinement.hook_files if os.path.lexists(path)]
        yield from ((path, None) for path in personal)
        for name in REPOSITORY_FILES:
            path = project.find(project.workspace / name) or project.find(project.top / name)
            if path and os.path.realpath(path) not in map(os.path.realpath, personal):
                yield path, name

    def _list(self, file: HookFile, paths: PathPolicy, tool_names: list[str]) -> Iterator[SetupItem]:
        source, distrust = str(file.path), ""
        if file.problem:
            yield SetupItem(kind="hook", name=file.path.name, source=source, is_used=False, note=file.problem)
            return
        if file.name and file.usable:
            try:
                verdict = self.trust.verdict(paths.state, file.trust_item(paths))
                distrust = "" if verdict else VERDICTS[verdict]
            except ValueError as error:
                distrust = f"It cannot be trusted: {error}."
        for hook in file.hooks:
            reason = hook.unused or distrust or _never_matches(hook, tool_names)
            name = f"{hook.when}: {one_line(hook.command, 200)}".removesuffix(": ")
            yield SetupItem(kind="hook", name=name, source=source, is_used=not reason, note=reason)


def _placed(file: HookFile, project: ProjectPlaces) -> HookFile:
    """Fits a repository's file that lies outside the workspace: above it, or untracked in a worktree's origin."""
    folder = file.path.parent.parent
    if file.name is None or folder == project.workspace:
        return file
    if project.find(project.workspace / file.name) is None:
        return replace(file.with_all(unused=f"It applies to sessions that work in {folder}."), disables=False)
    named = (path for hook in file.usable for path in scripts.named_in(hook.command))
    is_lacking = any(os.path.exists(folder / path) and not os.path.exists(project.workspace / path) for path in named)
    return file.with_all(project=str(folder)) if is_lacking else file


def _of_agent(given: AgentHooks) -> HookFile:
    """Returns the hooks of a sub-agent's kind. There, `Stop` means the sub-agent's own end."""
    path = Path(given.path)
    name = None if given.is_personal else f".claude/agents/{path.name}"
    try:
        hooks = definitions.parse({"hooks": given.hooks}, is_personal=given.is_personal)
    except ValueError as error:
        return HookFile(path, name, problem=f"{path}: {error}")
    return HookFile(path, name, tuple(replace(it, event="SubagentStop") if it.event == "Stop" else it for it in hooks))


def _never_matches(hook: Hook, tool_names: list[str]) -> str:
    if hook.event == "SessionStart" and not hook.first_match(["startup", "compact"]):
        return "A session starts only with startup or compact here, since it is never closed and resumed."
    if hook.event == "PreCompact" and not hook.first_match(["manual", "auto"]):
        return "Its matcher is neither manual nor auto."
    if hook.event in CALL_EVENTS and "mcp__" not in hook.matcher and not hook.first_match(tool_names):
        return "No tool matches it."
    return ""


def _read(path: Path, name: str | None, paths: PathPolicy) -> HookFile:
    data = b""
    try:
        with open_regular(paths.readable(path) if name else Path(os.path.realpath(path))) as file:
            data = file.read(json_file.MAX_BYTES + 1)
        settings = json_file.parse(data) if data.strip() else {}
        hooks = definitions.parse(settings, is_personal=name is None)
    except (OSError, ValueError, RecursionError, ToolError) as error:
        text = data.replace(b"\0", b"").decode(errors="replace")  # In any encoding, the names are ASCII.
        if data and path.name != "hooks.json" and "hooks" not in text:
            return HookFile(path, name)
        problem = f"{path}: {json_file.explain(error)}"
        # A typo must not let through what the person's guards would have stopped.
        guards = (Hook(BEFORE_CALL, is_personal=True, obstacle=problem),) if not name and BEFORE_CALL in text else ()
        return HookFile(path, name, guards, problem)
    return HookFile(path, name, tuple(hooks), disables=settings.get("disableAllHooks") is True)
