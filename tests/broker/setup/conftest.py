import pytest

from tools.skills.library import SkillOptions


@pytest.fixture
def user(harness, tmp_path):
    """The person's home folder. Ask for it before the broker starts."""
    folder = tmp_path / "user"
    skills = SkillOptions(shared_dirs=(folder / ".claude/skills",), command_dirs=(folder / ".claude/commands",))
    harness.options |= {"user_home": folder, "skills": skills}
    return folder
