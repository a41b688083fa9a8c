import pytest

from tests.support.context import FolderContext


@pytest.fixture
async def context(tmp_path):
    context = FolderContext(tmp_path)
    yield context
    await context.close()


@pytest.fixture
def put(context):
    """Writes a file of the workspace."""

    def put(name, content=""):
        path = context.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put
