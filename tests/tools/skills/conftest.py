import pytest

from tools.skills.library import Library, SkillOptions


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "shared"


@pytest.fixture
def library(context, shared):
    return Library(context.home, SkillOptions(shared_dirs=(shared,)))
