"""A real server with a scripted provider. The shared ones last for a module, which saves seconds for each test."""

import gc

import pytest

from tests.support import schedule
from tests.support.provider import Provider
from tests.support.server import Moorage

# With three SDKs loaded, collecting at the usual rate takes an eighth of the tests' time.
gc.set_threshold(50_000)


def pytest_xdist_make_scheduler(config, log):
    return schedule.Schedule(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_collection_modifyitems(items):
    items.sort(key=schedule.place)


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays for good.


@pytest.fixture
def provider():
    yield from _provider()


@pytest.fixture
def unstarted(tmp_path, provider):
    with Moorage(tmp_path, provider) as app:
        yield app


@pytest.fixture
def app(unstarted):
    return unstarted.start()


@pytest.fixture
def session(app):
    return app.session()


@pytest.fixture
def openai(monkeypatch):
    """OpenAI's sign-in, with the plan's API as its `api`. A server in another process needs its `prelude`."""
    from tests.support.sign_in_services import OpenAi, PlanApi

    with PlanApi() as api, OpenAi(api) as service:
        monkeypatch.setattr("broker.models.oauth.chatgpt.ISSUER", service.url)
        monkeypatch.setattr("broker.models.oauth.chatgpt.API_URL", service.resource)
        yield service
    assert not service.refused + api.refused


@pytest.fixture
def openrouter(monkeypatch):
    from tests.support.sign_in_services import OpenRouter

    with OpenRouter() as service:
        monkeypatch.setattr("broker.models.oauth.openrouter.SITE", service.url)
        yield service
    assert not service.refused


@pytest.fixture(scope="module")
def shared_provider():
    yield from _provider()


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider):
    with Moorage(tmp_path_factory.mktemp("shared"), shared_provider) as app:
        yield app.start()


@pytest.fixture
def shared_session(shared_app):
    """A new session on the module's server."""
    return shared_app.session()


def _provider():
    with Provider() as provider:
        yield provider
    assert not provider.refused


@pytest.fixture
async def machines(tmp_path, provider):
    """`await machines.brokers("desk", "attic")` starts a cluster in this process."""
    from tests.support.cluster import Machines

    with Machines(tmp_path, provider) as machines:
        yield machines
        await machines.close_brokers()
