"""Treats a repository's command file that is a link to outside it as an import, which needs trust.

Any text file passes for a command, so `/review` could send a key to the model. A skill or an agent needs front matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol.events import TrustItem
from broker.setup.instructions import NOT_TRUSTED, import_item
from broker.setup.places import ProjectPlaces
from broker.state.session import State
from tools.skills.library import WORKSPACE_COMMANDS, SkillLibrary
from tools.skills.scan import markdown_files, real_path

ASKS_NEXT = " Your next message asks."


@dataclass(frozen=True)
class LinkedCommands:
    """Finds the command files that lead out of their repository. All of it reads the disk."""

    library: SkillLibrary
    trust: Trust

    def trust_items(self, paths: PathPolicy) -> Iterator[TrustItem]:
        project = ProjectPlaces.of(paths.state)
        places = (folder / name for folder in filter(project.holds, project.folders) for name in WORKSPACE_COMMANDS)
        for place in filter(None, map(project.find, places)):
            for file in markdown_files(place, self.library.limits.max_files)[0]:
                yield from filter(None, [self._item(project, file)])

    def why_unused(self, state: State, file: str) -> str:
        """Returns why one of a workspace's command files may not be run, or nothing."""
        item = self._item(ProjectPlaces.of(state), Path(file))
        if item is None or (verdict := self.trust.verdict(state, item)):
            return ""
        return NOT_TRUSTED[verdict] + ASKS_NEXT * (verdict is None)

    def _item(self, project: ProjectPlaces, file: Path) -> TrustItem | None:
        location = real_path(file)
        is_personal = any(location.is_relative_to(real_path(folder)) for folder in self.library.command_dirs)
        return None if is_personal or project.holds(location) else import_item(location)
