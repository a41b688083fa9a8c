"""Reads a project's `.mcp.json`, and describes each of its servers for the person to trust. It blocks."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from broker.permissions import scripts
from broker.permissions.paths import PathPolicy
from broker.protocol.events import TrustItem
from broker.setup.places import ProjectPlaces
from tools.common import json_file
from tools.errors import ToolError
from tools.extensions.mcp import config
from tools.extensions.mcp.config import PROJECT_FILE, InactiveEntry, McpEntry
from tools.files.disk import open_regular

KIND = "MCP server"
MAX_FILE_BYTES = 200_000
PROJECT_FOLDER = re.compile(r"\$\{(workspaceFolder|CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?\}")


@dataclass(frozen=True)
class ProjectServer:
    name: str
    entry: McpEntry | InactiveEntry
    item: TrustItem


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    servers: tuple[ProjectServer, ...] = ()
    problem: str | None = None


def read(paths: PathPolicy) -> ProjectFile:
    own = paths.workspace / PROJECT_FILE
    if (path := ProjectPlaces.of(paths.state).find(own)) is None:
        return ProjectFile(own)
    try:
        with open_regular(paths.readable(path)) as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"is larger than {MAX_FILE_BYTES:,} bytes")
        content = json_file.parse(data)
        entries, written = config.parse(content, PROJECT_FILE), config.servers_in(content)
        return ProjectFile(path, tuple(_server(paths, name, written[name], each) for name, each in entries.items()))
    except (OSError, ValueError, RecursionError, ToolError) as error:
        return ProjectFile(path, problem=f"{PROJECT_FILE}: {json_file.explain(error)}")


def _server(paths: PathPolicy, name: str, written: Any, entry: McpEntry | InactiveEntry) -> ProjectServer:
    files = _scripts(paths, entry) if isinstance(entry, McpEntry) else {}
    return ProjectServer(name, entry, TrustItem.of(KIND, name, json.dumps(written, ensure_ascii=False), files))


def _scripts(paths: PathPolicy, entry: McpEntry) -> dict[str, bytes]:
    """Returns the project's code that a command runs. Other files that it names, such as a database, keep changing."""
    folder, *words = (PROJECT_FOLDER.sub(".", word) for word in (entry.cwd or ".", entry.command or "", *entry.args))
    used = map(Path, scripts.used_by(shlex.join(words)))
    code = [path for path in used if path.suffix in ("", *scripts.SUFFIXES) or path.name == "package.json"]
    code += [Path(it) for word in words for it in (word, *word.split()) if Path(it).suffix in scripts.SUFFIXES]
    return scripts.with_neighbours(paths.workspace, (paths.workspace / folder / path for path in code), paths.readable)
