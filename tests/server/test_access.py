import pytest

from broker.store import Store
from server.access import MAX_DEVICES, Access


@pytest.fixture
async def store(tmp_path):
    store = await Store.open(tmp_path, None)
    yield store
    await store.close()


async def test_the_store_holds_neither_the_token_nor_a_device_secret(store):
    secret = await (await Access.open(store, "the-token")).sign_in("Firefox")
    kept = str(await store.records("device"))
    assert "Firefox" in kept and secret not in kept and "the-token" not in kept


async def test_past_the_limit_the_first_device_is_signed_out(store):
    access = await Access.open(store, "the-token")
    first, second, *_ = [await access.sign_in("") for _ in range(MAX_DEVICES)]
    access = await Access.open(store, "the-token")
    last = await access.sign_in("")
    assert not access.device(first) and access.device(second) and access.device(last)
    assert len(await store.records("device")) == MAX_DEVICES


async def test_a_ticket_works_once_and_is_no_token(store):
    access = await Access.open(store, "the-token")
    ticket = access.new_ticket()
    assert not access.is_token(ticket) and not access.device(ticket) and not access.redeem("")
    assert access.redeem(ticket) and not access.redeem(ticket)
