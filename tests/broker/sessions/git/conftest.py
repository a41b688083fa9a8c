import pytest

from tests.support.git import global_config, repository  # noqa: F401


@pytest.fixture
async def project(harness):
    """The default workspace of a started broker, as a repository with the files `a` and `b`."""
    await harness.start()
    return repository(harness.workspace, a="a\n", b="b\n")


@pytest.fixture
def actions(harness, project):
    return harness.broker.git_actions


@pytest.fixture
def queries(harness, project):
    return harness.broker.git
