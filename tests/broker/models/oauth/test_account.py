"""A ChatGPT account's tokens, from the sign-in to the sign-out."""

import asyncio

import pytest

from broker.errors import RequestError, StoreUnavailableError
from broker.models.exchange import ModelError, ModelReply, ModelRequest, UserInput
from broker.models.meter import Meter
from broker.models.oauth import account, chatgpt
from broker.models.oauth.accounts import Accounts
from broker.models.settings import ModelForm
from broker.models.settings.authorizations import AuthorizationForm, Authorizations, ReturnAddress
from broker.store.backup import RESTORED_MARK
from broker.store.borrowing import open_borrowing
from tests.support.provider import Raw
from tests.support.sign_in_services import plan_error, query_of
from tests.support.waiting import eventually

SOL = "chatgpt/gpt-6.2-sol"
TOKEN_PATH = "/api/accounts/oauth/token"
NEARLY_EXPIRED = 60


async def sign_in(machine, openai, lifetime=3600):
    """Leaves the account with a token of that lifetime. Later ones last an hour."""
    openai.lifetime = lifetime
    authorizations = Authorizations(machine.catalogue or await machine.start(), machine.settings, to_mcp=None)
    started = await authorizations.start(AuthorizationForm(service="chatgpt"), ReturnAddress(3001, is_local=True))
    finished = await authorizations.receive(query_of(openai.agree(started.url)))
    assert finished.state == "done", finished.error
    openai.lifetime, openai.refreshes = 3600, 0


async def ask(machine):
    model = await machine.catalogue.find(SOL)
    meter = Meter(ModelRequest(model, "Be brief.", [UserInput("Hello")], 100))
    return await machine.adapters.ask(meter, await machine.catalogue.credentials(model), lambda *delta: None)


async def answers(machine):
    return isinstance(await ask(machine), ModelReply)


async def problems(machine):
    return " ".join((await machine.settings.provider("chatgpt")).problems)


async def test_the_plans_models_are_listed_in_its_order_and_have_no_price(machine, openai):
    await sign_in(machine, openai)
    await machine.settings.put_model("chatgpt", ModelForm(id="gpt-6.2-sol", input_price=1, output_price=2))
    sol, luna = await machine.settings.models()
    assert [(it.ref, it.name, it.price, it.on_plan) for it in (sol, luna)] == [
        (SOL, "Sol", None, True),
        ("chatgpt/gpt-6-luna", "Luna", None, True),
    ]
    assert (sol.default, luna.context_window) == (True, 272_000)
    levels = (await machine.catalogue.find(SOL)).thinking_levels
    assert [level for level, name in levels.items() if name] == ["low", "high"]
    assert (await machine.settings.test("chatgpt")).ok


async def test_standalone_runs_and_the_server_never_use_one_refresh_token_twice(machine, openai, tmp_path_factory):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    server = machine.catalogue
    stores = [await open_borrowing(tmp_path_factory.mktemp("run"), server.options.home, None) for _ in range(2)]
    runs = [Accounts(store, server.sources.vault, lambda: None) for store in stores]
    for accounts in runs:
        await accounts.load()
    tokens = await asyncio.gather(*(accounts.by_id["chatgpt"].token() for accounts in runs))
    assert tokens[0] == tokens[1] and await answers(machine) and openai.refreshes == 1
    for store in stores:
        await store.close()


async def test_many_requests_share_one_refresh_which_outlives_them_and_the_server(machine, openai):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    openai.may_answer.clear()
    stopped = [asyncio.create_task(ask(machine)) for _ in range(5)]
    await eventually(lambda: openai.refreshes)
    for request in stopped:
        request.cancel()
    stopping = asyncio.create_task(machine.stop())
    await asyncio.wait(stopped)
    openai.may_answer.set()
    await stopping
    await machine.start()
    assert all(await asyncio.gather(*(answers(machine) for _ in range(5))))
    assert (openai.refreshes, openai.api.wrong_keys) == (1, 0)


async def test_the_expiry_survives_a_restart(machine, openai):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    openai.api.valid.clear()
    await machine.start()
    assert all(await asyncio.gather(*(answers(machine) for _ in range(5))))
    assert (openai.refreshes, openai.api.wrong_keys) == (1, 0)


async def test_a_401_in_mid_life_is_refreshed_once_and_a_second_one_says_what_to_do(machine, openai):
    await sign_in(machine, openai)
    openai.api.valid.clear()
    assert all(await asyncio.gather(*(answers(machine) for _ in range(5))))
    assert openai.refreshes == 1
    openai.api.valid.clear()
    assert (await machine.settings.refresh("chatgpt")).state == "ready"
    assert openai.refreshes == 2

    openai.api.side = lambda request: plan_error(
        401, "subscription_sharing_invalid_user", request.headers["authorization"]
    )
    error = await ask(machine)
    assert (error.kind, openai.refreshes) == ("key", 3)
    assert error.message.endswith("Bearer [key]. Sign in again in /settings.")


async def test_a_revoked_sign_in_says_to_sign_in_again_which_keeps_the_registration(machine, openai):
    await sign_in(machine, openai)
    openai.disconnect()
    assert await ask(machine) == ModelError("key", account.PROBLEMS["ended"])
    await machine.start()
    with pytest.raises(RequestError, match=r"was revoked\. Sign in again"):
        await ask(machine)
    await sign_in(machine, openai)
    assert await answers(machine)
    assert len(openai.clients) == len(openai.hosts) == 1


async def test_an_outage_of_the_sign_in_service_ends_nothing(machine, openai):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    openai.down.add(TOKEN_PATH)
    assert await answers(machine)  # The old token is good for another minute.
    openai.api.valid.clear()
    assert (await ask(machine)).is_transient
    openai.down.clear()
    assert await answers(machine)


async def test_new_tokens_that_cannot_be_stored_are_used_and_stored_later(machine, openai, monkeypatch):
    async def fail(*record):
        raise StoreUnavailableError("The disk is full.")

    await sign_in(machine, openai, NEARLY_EXPIRED)
    monkeypatch.setattr("broker.models.oauth.sign_in.SAVE_AGAIN_SECONDS", 0.01)
    before = await machine.store.records(account.RECORDS)
    with monkeypatch.context() as patch:
        patch.setattr(machine.store, "put_record", fail)
        assert await answers(machine)
        assert await answers(machine)

    async def is_stored():
        return await machine.store.records(account.RECORDS) != before

    await eventually(is_stored)
    await machine.start()
    assert await answers(machine)
    assert openai.refreshes == 1


async def test_tokens_from_a_backup_or_under_another_key_are_not_used(machine, openai):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    (machine.home / "secrets.key").unlink()
    await machine.start()
    assert "secrets.key was lost or replaced" in (await ask(machine)).message
    (machine.home / RESTORED_MARK).touch()
    await machine.start()
    assert "backup. Sign in again" in await problems(machine)
    assert openai.refreshes == 0


async def test_signing_out_in_mid_refresh_revokes_the_newest_token(machine, openai):
    await sign_in(machine, openai, NEARLY_EXPIRED)
    openai.may_answer.clear()
    asking = asyncio.create_task(ask(machine))
    await eventually(lambda: openai.refreshes)
    twice = asyncio.gather(*(machine.settings.sign_out("chatgpt") for _ in range(2)))
    openai.may_answer.set()
    await asyncio.gather(twice, asking)
    assert openai.revoked == openai.issued[-1:]
    assert (await machine.store.records(account.RECORDS))["chatgpt"]["sealed"] is None
    assert await machine.refs() == []


async def test_removing_revokes_and_says_when_that_is_not_confirmed(machine, openai, monkeypatch):
    monkeypatch.setattr(chatgpt, "REVOKE_PAUSES", (0, 0))
    await sign_in(machine, openai)
    openai.down.add("/revoke")
    with pytest.raises(RequestError, match="did not confirm"):
        await machine.settings.remove("chatgpt")
    assert "disconnect Moorage" in await problems(machine)
    openai.down.clear()
    await sign_in(machine, openai)
    await machine.settings.remove("chatgpt")
    assert openai.revoked == openai.issued[-1:]
    await machine.start()
    assert (await machine.settings.overview()).providers == []


async def test_the_plans_errors(machine, openai):
    async def error_for(reply):
        openai.api.side = lambda request: reply
        return await ask(machine)

    def in_stream(code, **more):
        error = {"code": f"subscription_sharing_{code}", "message": "About your usage limits.", **more}
        return Raw([{"type": "response.failed", "response": {"status": "failed", "error": error}}])

    await sign_in(machine, openai)
    limit = "subscription_sharing_usage_limit_exceeded"
    error = await error_for(plan_error(429, limit, "Wait a while.", **{"retry-after": "7200"}))
    assert (error.kind, error.retry_after) == ("quota", 7200)
    assert error.message.endswith("https://chatgpt.com/settings/usage): Wait a while.")
    error = await error_for(in_stream("usage_limit_exceeded"))
    assert (error.kind, error.retry_after) == ("quota", None)
    assert (await error_for(in_stream("usage_limit_exceeded", resets_in_seconds=900))).retry_after == 900
    assert (await error_for(in_stream("usage_unavailable"))).is_transient
    error = await error_for(plan_error(403, "subscription_sharing_user_not_eligible", "Not on this plan."))
    assert error.message == "OpenAI does not allow this with your ChatGPT sign-in: Not on this plan."
    assert openai.refreshes == 0
