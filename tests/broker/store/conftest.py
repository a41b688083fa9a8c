import sqlite3
from contextlib import closing

import pytest

from broker.store import Store
from tests.support.postgres import shared_postgres


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def postgres():
    return shared_postgres()


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
async def store(home, url):
    store = await Store.open(home, url)
    yield store
    await store.close()


@pytest.fixture
def sql(home, url):
    """Runs one statement behind the store's back, and returns any rows."""

    def run(statement):
        if url:
            return shared_postgres().execute(statement, url)
        with closing(sqlite3.connect(home / "moorage.db", isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return run
