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
