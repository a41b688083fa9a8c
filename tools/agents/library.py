"""Finds the kinds of agent that a workspace has. It reads the disk, so call it in a thread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tools.agents.kinds import AgentKind, KindSource, parse_kind
from tools.common.user_folders import in_home
from tools.errors import ToolError
from tools.skills.scan import PathResolver, markdown_files, read_bytes, real_path

BUILT_IN = Path(__file__).with_name("builtin")
CLAUDE_FOLDER = ".claude/agents"
MAX_FILES = 200
MAX_FILE_BYTES = 100_000


@dataclass(frozen=True)
class AgentLibrary:
    folder: Path
    """The person's own kinds, which the page edits."""
    user_home: Path | None

    def kinds(self, workspaces: Sequence[Path], locate: PathResolver = real_path) -> list[AgentKind]:
        """Returns every kind that was found, by precedence. One whose name is taken has that as its `error`.

        `locate` checks a workspace's files, which the agent may have made links to a secret.
        """
        roots: list[tuple[KindSource, Path]] = [("user", self.folder)]
        roots += [("workspace", workspace / CLAUDE_FOLDER) for workspace in workspaces]
        roots += [("claude", in_home(self.user_home, CLAUDE_FOLDER))] if self.user_home else []
        found: list[AgentKind] = []
        winners: dict[str, AgentKind] = {}
        for source, root in (*{root: (source, root) for source, root in roots}.values(), ("builtin", BUILT_IN)):
            for kind in _kinds_in(root, source, locate if source == "workspace" else real_path):
                winner = winners.setdefault(kind.name.casefold(), kind)
                if winner is kind:
                    found.append(kind)
                elif not winner.source == source == "workspace" or Path(winner.path).is_relative_to(root):
                    found.append(replace(kind, error=f"{winner.path} has the same name, and is used instead."))
        return found


def _kinds_in(root: Path, source: KindSource, locate: PathResolver) -> Iterator[AgentKind]:
    files, notes = markdown_files(root, MAX_FILES)
    for path in files:
        try:
            yield _parse(read_bytes(path, MAX_FILE_BYTES, locate), source, path)
        except ToolError as error:
            yield AgentKind(path.stem, source, str(path), error=str(error))
    yield from (AgentKind(root.name, source, str(root), error=note) for note in notes)


_parse = lru_cache(maxsize=MAX_FILES)(parse_kind)
