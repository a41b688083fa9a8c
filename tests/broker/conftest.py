import pytest

from tests.support.harness import Harness
from tests.support.ollama import Ollama


@pytest.fixture
async def harness(tmp_path, provider):
    harness = Harness(tmp_path, provider)
    yield harness
    await harness.close()


@pytest.fixture
async def chat(harness):
    """A new session."""
    return await harness.session()


@pytest.fixture
def ollama():
    with Ollama() as ollama:
        yield ollama
    assert not ollama.refused


@pytest.fixture
async def machines(tmp_path, provider):
    """`await machines.brokers("desk", "attic")` starts a cluster in this process."""
    from tests.support.cluster import Machines

    with Machines(tmp_path, provider) as machines:
        yield machines
        await machines.close_brokers()
