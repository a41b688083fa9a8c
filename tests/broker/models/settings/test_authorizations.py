"""Sign-ins that are repeated, denied, abandoned or answered wrongly."""

import asyncio

import pytest

from broker.errors import NotFoundError, RequestError
from broker.models.settings import ProviderForm, authorizations
from broker.models.settings.authorizations import AuthorizationForm, Authorizations, ReturnAddress
from tests.support.sign_in_services import query_of

LOCAL, REMOTE = ReturnAddress(3001, is_local=True), ReturnAddress(3001, is_local=False)


@pytest.fixture
async def flows(machine):
    return Authorizations(await machine.start(), machine.settings, to_mcp=None)


async def start(flows, back=LOCAL, service="chatgpt", **fields):
    return await flows.start(AuthorizationForm(service=service, **fields), back)


async def agreed(flows, openai, plan=True, **fields):
    return await flows.receive(query_of(openai.agree((await start(flows, **fields)).url, plan)))


async def listed(machine):
    return {it.id: (it.account, it.state) for it in (await machine.settings.overview()).providers}


async def test_two_tabs_and_a_repeated_callback_make_one_sign_in(machine, flows, openai):
    one, other = await asyncio.gather(start(flows), start(flows))
    assert one == other
    address = openai.agree(one.url)
    outcomes = await asyncio.gather(flows.receive(query_of(address)), flows.paste(one.id, f" {address}\n"))
    outcomes.append(await flows.receive(query_of(openai.deny(one.url))))
    assert {(it.state, it.provider, it.is_first) for it in outcomes} == {("done", "chatgpt", True)}
    assert await listed(machine) == {"chatgpt": ("ann@example.com", "ready")}
    with pytest.raises(RequestError, match="no address or key to change"):
        await machine.settings.change("chatgpt", ProviderForm(base_url=openai.url))


async def test_a_denied_or_abandoned_sign_in_changes_nothing(machine, flows, openai, monkeypatch):
    denied = await flows.receive(query_of(openai.deny((await start(flows)).url)))
    assert (denied.state, denied.error) == ("failed", "The sign-in was cancelled, and nothing has changed.")
    monkeypatch.setattr(authorizations, "LIFETIME_SECONDS", 0)
    late = await start(flows)
    assert late.id != denied.id
    with pytest.raises(NotFoundError, match="expired"):
        await flows.receive(query_of(openai.agree(late.url)))
    assert await listed(machine) == {}


async def test_a_wrong_paste_or_an_outage_leaves_the_sign_in_waiting(machine, flows, openai):
    waiting, another = await start(flows, REMOTE), await start(flows)
    assert waiting.returns == "address"
    for text in ("", "http://[", waiting.url, openai.agree(another.url)):
        with pytest.raises(RequestError, match=r"whole address|another sign-in"):
            await flows.paste(waiting.id, text)
    address = openai.agree(waiting.url)
    openai.down.add("/.well-known/jwks.json")
    assert (await flows.paste(waiting.id, address)).state == "waiting"
    openai.down.clear()
    assert (await flows.paste(waiting.id, address.removeprefix("http://"))).state == "done"


async def test_an_expired_code_or_a_wrong_id_token_is_refused_and_the_client_is_kept(machine, flows, openai):
    query = query_of(openai.agree((await start(flows)).url))
    openai.codes.clear()
    assert (await flows.receive(query)).error.endswith("answered 400: [hidden] has expired.")
    for claims in ({"nonce": "old"}, {"aud": "oaiapp_other"}, {"iss": "https://example.com"}, {"exp": 1}, {}):
        openai.claims, openai.signer = claims, "published" if claims else "unknown"
        assert "ID token" in (await agreed(flows, openai)).error
    assert await listed(machine) == {}
    assert len(openai.clients) == 1


async def test_a_declined_plan_is_asked_for_again(machine, flows, openai):
    assert "did not allow" in (await agreed(flows, openai, plan=False)).error
    assert await listed(machine) == {"chatgpt": ("ann@example.com", "unusable")}
    again = await agreed(flows, openai)
    assert (again.state, again.is_first, len(openai.clients)) == ("done", True, 1)


async def test_accounts_are_kept_apart_and_their_number_is_limited(machine, flows, openai, monkeypatch):
    await agreed(flows, openai)
    openai.person = "bob"
    assert "another ChatGPT account" in (await agreed(flows, openai, provider="chatgpt")).error
    await machine.settings.sign_out("chatgpt")
    await agreed(flows, openai, new_account=True)
    assert await listed(machine) == {
        "chatgpt": ("ann@example.com", "unusable"),
        "chatgpt-2": ("bob@example.com", "ready"),
    }
    monkeypatch.setattr("broker.models.oauth.accounts.MAX_ACCOUNTS", 2)
    openai.person = "cy"
    assert "The limit of 2 ChatGPT accounts" in (await agreed(flows, openai, new_account=True)).error
    openai.person = "ann"
    assert (await agreed(flows, openai, new_account=True)).provider == "chatgpt"


async def test_openrouter_gives_a_key_by_a_callback_or_a_pasted_code(machine, flows, openrouter):
    done = await flows.receive(query_of(openrouter.agree((await start(flows, service="openrouter")).url)))
    assert (done.state, done.provider) == ("done", "openrouter")
    assert await machine.key("openrouter/openai/gpt-6.2-sol") == openrouter.key

    waiting = await start(flows, REMOTE, "openrouter")
    assert waiting.returns == "code"
    code = openrouter.agree(waiting.url)
    mistyped = await flows.paste(waiting.id, code[:-1])
    assert (mistyped.state, "Invalid code" in mistyped.error) == ("waiting", True)
    assert (await flows.paste(waiting.id, code)).provider == "openrouter-2"
