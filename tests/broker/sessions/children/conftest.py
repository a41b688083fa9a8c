import pytest

from tests.support.children import Scripts


@pytest.fixture
def scripts(provider):
    return Scripts(provider)
