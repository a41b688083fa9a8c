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
