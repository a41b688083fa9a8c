"""Knows where instruction files lie: the person's, and those of a workspace and its repository."""

import os
from dataclasses import dataclass
from pathlib import Path

from broker.state.session import State
from tools.common.user_folders import in_home
from tools.files.work_tree import folders_up_to, repository_of

OWN_FILE = "AGENTS.md"
IN_A_FOLDER = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
OF_OTHER_TOOLS = (".claude/CLAUDE.md", ".codex/AGENTS.md", ".config/opencode/AGENTS.md")
RULES = ".claude/rules"


@dataclass(frozen=True)
class PersonalPlaces:
    home: Path
    user_home: Path | None
    pi_dir: Path

    @property
    def own_file(self) -> Path:
        return self.home / OWN_FILE

    @property
    def other_files(self) -> list[Path]:
        """Returns the files in which other tools keep the person's instructions."""
        return [*(in_home(self.user_home, name) for name in OF_OTHER_TOOLS if self.user_home), self.pi_dir / OWN_FILE]


@dataclass(frozen=True)
class ProjectPlaces:
    workspace: Path
    top: Path
    """The top of the workspace's repository, or else the workspace."""
    original_top: Path
    """The checkout that `top` is a worktree of, or else `top`."""

    @classmethod
    def of(cls, state: State) -> "ProjectPlaces":
        workspace, project = Path(state.workspace), Path(state.project_folder)
        top = repository_of(workspace) or workspace
        return cls(workspace, top, (repository_of(project) or project) if state.project else top)

    @property
    def folders(self) -> list[Path]:
        """Returns the folders whose instructions hold in the whole workspace, outermost first."""
        return [*folders_up_to(self.top, self.workspace), *self.original_top.parents][::-1]

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.top) or path.is_relative_to(self.original_top)

    def find(self, path: Path) -> Path | None:
        """Returns a path if it exists. What git does not track is missing in a worktree, and is the project's then."""
        if os.path.lexists(path):
            return path
        if self.top == self.original_top or not path.is_relative_to(self.top):
            return None
        original = self.original_top / path.relative_to(self.top)
        return original if os.path.lexists(original) else None
