"""Lists what other tools keep for a person or a project that Moorage does not read, so that nothing goes unnoticed."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from broker.permissions.prohibitions import VERDICTS
from broker.protocol.setup import SetupItem
from broker.setup.places import ProjectPlaces
from tools.common.json_file import JsonFile
from tools.common.user_folders import in_home
from tools.errors import ToolError
from tools.skills.scan import PathResolver

MAX_ENTRIES = 200
SETTINGS = ("settings.json", "settings.local.json")
HOOK_KEYS = ("hooks", "disableAllHooks")
READ_ENTRIES = ("CLAUDE.md", "commands", "rules", "skills", *SETTINGS)
NO_SETTING = "Moorage has no such setting."
KEY_REASONS = {
    "hooks": "Hooks are read only from the workspace's own .claude folder.",
    "permissions.allow": "A file approves nothing. Store a rule when you allow a call.",
    "permissions.defaultMode": "Choose the mode under the message box, or in Settings.",
    "env": "Commands get the server's environment. Keep keys as secrets, in Settings.",
    "model": "Choose the model under the message box, or in Settings.",
    "sandbox": "Choose the sandbox under the message box, or in Settings.",
    "enabledPlugins": "Moorage loads no plugins. Their skills work if you link them into a skills folder.",
    "enableAllProjectMcpServers": "A repository's servers start only once you trust them.",
    "enabledMcpjsonServers": "A repository's servers start only once you trust them.",
    "disabledMcpjsonServers": "Switch a server off for the project in Settings.",
}
NOT_READ = "Moorage does not read it. The agent can, if an instruction names it."
IN_THE_HOME = {
    ".claude/output-styles": "Moorage has no output styles. Put the wording into your instructions.",
    ".claude/plugins": KEY_REASONS["enabledPlugins"],
    ".claude/projects": "Claude Code's past sessions and its memory are not read.",
    ".claude/keybindings.json": NO_SETTING,
    ".claude.json": "Its MCP servers are not read. Add them in Settings.",
    ".codex/config.toml": "Its settings and MCP servers are not read. Add the servers in Settings.",
    ".codex/AGENTS.override.md": "Import it into your instructions with `@path`.",
    ".config/opencode/opencode.json": "Its settings and MCP servers are not read. Add the servers in Settings.",
    ".config/opencode/opencode.jsonc": "Its settings and MCP servers are not read. Add the servers in Settings.",
    ".config/opencode/agent": NOT_READ,
    ".config/opencode/agents": NOT_READ,
}
IN_CLAUDE = {
    "agents": "No agent is loaded from it.",
    "hooks": "Its scripts run only if `hooks` in settings.json names them.",
    "output-styles": IN_THE_HOME[".claude/output-styles"],
}
IN_A_PROJECT = dict.fromkeys(
    ("AGENTS.override.md", "GEMINI.md", ".cursorrules", ".cursor/rules", ".github/copilot-instructions.md"),
    "Moorage reads AGENTS.md and CLAUDE.md. They can import a file with `@path`.",
) | dict.fromkeys(
    ("opencode.json", "opencode.jsonc", ".opencode/agent", ".opencode/agents", ".codex/config.toml", ".claude-plugin"),
    "Moorage does not read it.",
)
IN_A_PROJECT[".mcp.json"] = "No server is loaded from it."


def items(
    user_home: Path | None, project: ProjectPlaces, readable: PathResolver, loaded: Collection[str]
) -> Iterator[SetupItem]:
    """Yields the unused settings, files and folders. `loaded` are the paths that are accounted for. It blocks."""
    known = {*loaded, *(str(folder) for path in loaded for folder in Path(path).parents)}
    known |= {str(Path(path).with_name("hooks")) for path in loaded if path.endswith(SETTINGS)}
    if user_home:
        yield from _named({in_home(user_home, name): note for name, note in IN_THE_HOME.items()}, known)
        yield from _settings(in_home(user_home, ".claude") / SETTINGS[0], Path, known)
        yield from _strays(in_home(user_home, ".claude"), known, ("commands", "rules", "skills"))
    for folder in (each for each in project.folders if project.holds(each) and each != user_home):
        yield from _named({folder / name: note for name, note in IN_A_PROJECT.items()}, known)
        for name in SETTINGS:
            if path := project.find(folder / ".claude" / name):
                yield from _settings(path, readable, known)
        if claude := project.find(folder / ".claude"):
            yield from _strays(claude, known, (".", "commands", "rules", "skills"))


def _named(reasons: dict[Path, str], known: Collection[str]) -> Iterator[SetupItem]:
    for path, reason in reasons.items():
        if os.path.lexists(path) and str(path) not in known:
            yield SetupItem(kind="file", name=path.name, source=str(path), is_used=False, note=reason)


def _settings(path: Path, readable: PathResolver, known: Collection[str]) -> Iterator[SetupItem]:
    """Yields the keys of a settings file that have no effect, without their values, which may be keys."""
    if not os.path.lexists(path):
        return
    try:
        file = JsonFile[dict[str, Any]](readable(path), dict, {})
        file.read()
        has_lost_hooks = file.content.get("hooks") and str(path) not in known
        read = ("$schema", *(() if has_lost_hooks else HOOK_KEYS))
        problem, keys = file.problem, [key for key in file.content if key not in read]
        if isinstance(permissions := file.content.get("permissions"), dict):
            keys.remove("permissions")
            keys += [f"permissions.{key}" for key in permissions if key not in VERDICTS]
    except (ToolError, OSError) as error:
        problem, keys = str(error), []
    if problem:
        yield SetupItem(kind="file", name=path.name, source=str(path), is_used=False, note=problem)
    for key in keys[:MAX_ENTRIES]:
        note = KEY_REASONS.get(key, NO_SETTING)
        yield SetupItem(kind="setting", name=key[:100], source=str(path), is_used=False, note=note)


def _strays(claude: Path, known: Collection[str], folders: Collection[str]) -> Iterator[SetupItem]:
    reasons = {
        "skills": "A skill is a folder with a SKILL.md in it.",
        "commands": "A command is a file whose name ends in .md.",
        "rules": "A rule is a file whose name ends in .md.",
    }
    for folder in folders:
        with suppress(OSError), os.scandir(claude / folder) as entries:
            for name in sorted(entry.name for entry in islice(entries, MAX_ENTRIES)):
                path = claude / folder / name
                if not (name.startswith(".") or str(path) in known or (folder == "." and name in READ_ENTRIES)):
                    note = reasons.get(folder) or IN_CLAUDE.get(name, NOT_READ)
                    yield SetupItem(kind="file", name=name, source=str(path), is_used=False, note=note)
