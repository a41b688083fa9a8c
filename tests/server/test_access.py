import pytest

from broker.store import Store
from server.access import MAX_DEVICES, MAX_TICKETS, Access, Visitor

FIREFOX = Visitor("Firefox", "192.0.2.1")


@pytest.fixture
async def store(tmp_path):
    store = await Store.open(tmp_path, None)
    yield store
    await store.close()


async def test_the_store_holds_neither_the_token_nor_a_device_secret(store):
    secret = await (await Access.open(store, "the-token")).sign_in(FIREFOX)
    kept = str(await store.records("device"))
    assert "Firefox" in kept and secret not in kept and "the-token" not in kept


async def test_past_the_limit_the_first_device_is_signed_out(store):
    access = await Access.open(store, "the-token")
    first, second, *_ = [await access.sign_in(FIREFOX) for _ in range(MAX_DEVICES)]
    access = await Access.open(store, "the-token")
    last = await access.sign_in(FIREFOX)
    assert not access.device(first) and access.device(second) and access.device(last)
    assert len(await store.records("device")) == MAX_DEVICES


async def test_a_ticket_works_once_and_is_no_token(store):
    access = await Access.open(store, "the-token")
    ticket, _ = access.new_ticket()
    assert not access.is_token(ticket) and not access.device(ticket) and not access.redeem("")
    assert access.redeem(ticket) and not access.redeem(ticket)


async def test_a_ticket_ends_with_time_and_past_the_bound(store, monkeypatch):
    access = await Access.open(store, "the-token")
    first, second, *_ = [access.new_ticket()[0] for _ in range(MAX_TICKETS + 1)]
    assert not access.redeem(first) and access.redeem(second)
    monkeypatch.setattr("server.access.TICKET_SECONDS", 0)
    assert not access.redeem(access.new_ticket()[0])


async def test_after_a_rotation_a_start_knows_only_the_device_that_stayed(store):
    access = await Access.open(store, "the-token")
    old = await access.sign_in(FIREFOX)
    token, secret = await access.rotate(lambda: "the-next", Visitor("Safari", "192.0.2.2"))
    await Access.open(store, None)  # An anonymous start forgets nobody.
    access = await Access.open(store, token)
    assert access.devices == [access.device(secret)] and access.devices[0].visitor == ("Safari", "192.0.2.2")
    assert not (await Access.open(store, "the-token")).device(old)
