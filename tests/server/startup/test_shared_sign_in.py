import pytest

from broker.store import Store
from server.settings import Settings
from server.startup import home
from server.startup.shared_sign_in import TOKEN, SharedAuthenticator


async def test_a_rotated_token_does_not_come_back_with_the_database(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"MOORAGE_HOME": str(tmp_path), "MOORAGE_SECRETS_KEY": "k" * 32})
    settings, store = Settings.read(), await Store.open(tmp_path, None)

    async def join():
        return await SharedAuthenticator.join(store, home.ensure_token(settings), settings, lambda: None)

    first = await join()
    old, dumped = first.token, await store.record(*TOKEN)
    new = await first.rotate(home.random_token, keep=None)
    await store.put_record(*TOKEN, dumped)
    for _ in range(2):
        assert (await join()).token == home.known_token(settings) == new != old
    await store.close()


@pytest.fixture
async def store(tmp_path):
    store = await Store.open(tmp_path / "database", None)
    yield store
    await store.close()


@pytest.fixture
def start(store, tmp_path, monkeypatch):
    """Starts a machine, which hears nothing of the others afterwards, and returns the token that it takes."""

    async def start(machine, token=None):
        given = {"HOME": str(tmp_path / machine), "MACHINE": machine, "SECRETS_KEY": "k" * 32, "TOKEN": token}
        monkeypatch.setattr("os.environ", {f"MOORAGE_{name}": value for name, value in given.items() if value})
        home.prepare(settings := Settings.read())
        return (await SharedAuthenticator.join(store, home.ensure_token(settings), settings, lambda: None)).token

    return start


async def test_a_machine_that_was_away_takes_an_earlier_token_that_was_set_again(start):
    for token in ("first", "second", "first"):
        assert await start("desk", token) == await start("attic") == token


async def test_a_machine_knows_a_restored_token_also_from_before_it_joined(start, store):
    await start("desk", "first")
    dumped = await store.record(*TOKEN)
    await start("shed", "first")
    await start("attic")
    await start("desk", "second")
    await start("attic")
    await store.put_record(*TOKEN, dumped)
    assert await start("attic") == "second"
