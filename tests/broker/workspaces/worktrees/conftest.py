import pytest

from tests.support.git import commit, repository


@pytest.fixture
async def project(harness, monkeypatch):
    """The workspace, as a repository with an ignored `.env`."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    repository(harness.workspace, **{"a.txt": "a\n", ".gitignore": ".env\nnode_modules\ndata/\n"})
    (harness.workspace / "app").mkdir()
    commit(harness.workspace, **{"app/main.py": "pass\n", ".env": "KEY=1\n"})
    await harness.start()
    return harness.workspace
