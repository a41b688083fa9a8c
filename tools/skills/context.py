"""What the `skill` tool uses of its session."""

from collections.abc import Collection
from typing import Protocol

from tools.base.context import Paths, Secrets
from tools.skills.active import ActiveSkill
from tools.skills.library import SkillLibrary


class SkillContext(Paths, Secrets, Protocol):
    skills: SkillLibrary

    @property
    def tool_names(self) -> Collection[str]:
        """Returns the names of all the tools that exist now."""

    async def activate(self, skill: ActiveSkill) -> None:
        """Puts the rest of the turn under a skill's scope, also after a restart."""
