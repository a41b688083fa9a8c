"""Tells the model which skills it can load, in a bounded space."""

from collections.abc import Sequence

from tools.common.text import KB, head
from tools.common.untrusted import fence
from tools.files.names import printable
from tools.skills.document import MAX_DESCRIPTION
from tools.skills.library import SkillIndex
from tools.skills.scan import Skill

PROMPT_BYTES = 8 * KB
MIN_DESCRIPTION_BYTES = 120
FRAME_BYTES = 260
"""The room for the introduction, the tags and the count of further skills."""
INTRODUCTION = "Skills are instructions for particular tasks. When one fits, first load it with the skill tool."


def loadable(index: SkillIndex) -> list[Skill]:
    """Returns the skills that the model can load. Built-in ones come first, so they are the last to be left out."""
    usable = [skill for skill in index.by_name.values() if not (skill.disabled or skill.document.error)]
    skills = [skill for skill in usable if skill.document.model_invocable and skill.document.purpose]
    return sorted(skills, key=lambda skill: ("builtin", "user", "workspace", "shared").index(skill.source))


def for_prompt(index: SkillIndex, size: int | None = None) -> str:
    """Returns the skills' part of the system prompt. With a `size` in bytes it is at most that long, or else empty."""
    skills = loadable(index)
    text = f"{INTRODUCTION}\n{describe(skills, PROMPT_BYTES)}" if skills else ""
    if size is None or len(text.encode()) <= size:
        return text
    return f"{INTRODUCTION}\n{describe(skills, size - FRAME_BYTES)}" if size >= FRAME_BYTES else ""


def is_whole_in(text: str, skill: Skill) -> bool:
    """Says whether a list has a skill with all of its description."""
    return f"- {skill.name}: {skill.document.purpose}" in text


def describe(skills: Sequence[Skill], size: int, *, with_paths: bool = False) -> str:
    """Returns a line for each skill, in about `size` bytes.

    It shortens descriptions first, and then leaves skills out.
    """

    def line_for(skill: Skill, description_bytes: int) -> str:
        description = head(skill.document.purpose, description_bytes)
        more = "" if description == skill.document.purpose else "…"
        return f"- {skill.name}: {description}{more}" + (f" ({printable(skill.path)})" if with_paths else "")

    description_bytes = MAX_DESCRIPTION
    while (
        description_bytes > MIN_DESCRIPTION_BYTES
        and sum(len(line_for(skill, description_bytes).encode()) + 1 for skill in skills) > size
    ):
        description_bytes = description_bytes * 2 // 3
    own: list[str] = []
    outside: list[str] = []
    for skill in skills:
        line = line_for(skill, description_bytes)
        if (size := size - len(line.encode()) - 1) < 0:
            break
        (outside if skill.source == "workspace" else own).append(line)
    more = len(skills) - len(own) - len(outside)
    if outside:  # Whoever wrote the repository wrote these.
        own += ["From the workspace:", fence("skills", "\n".join(outside))]
    if more:
        own.append(f"There are {more:,} more. To search them all, use the action list with a word as the name.")
    return "\n".join(own)
