import pytest

from tests.support.fuzz import assert_no_fault
from tests.support.provider import Provider
from tests.support.server import Moorage


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Provider() as provider, Moorage(tmp_path_factory.mktemp("fuzz"), provider) as app:
        app.env |= {"MOORAGE_LOG_LEVEL": "debug", "MOORAGE_CHECKPOINTS": "false"}
        yield app.start()


@pytest.fixture
def app(server):
    server.log.write_text("")
    server.provider.refused.clear()
    yield server
    assert_no_fault(server)
    assert not server.provider.refused
