"""Signing in to a hosted MCP server, and staying signed in."""

import asyncio
import json
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import JSONResponse, Response

from broker.errors import RequestError
from broker.mcp import logins
from broker.models.oauth import sign_in as sign_in_module
from broker.models.settings.authorizations import AuthorizationForm, ReturnAddress
from broker.protocol import events as e
from broker.store import Store
from tests.support.extensions import put_servers
from tests.support.harness import of
from tests.support.mcp_oauth import HostedServer, agree
from tests.support.provider import Call, Say
from tests.support.waiting import eventually
from tools.extensions.mcp.credentials import ServerId

ELSEWHERE = ReturnAddress(3001, is_local=False)
METADATA = "/.well-known/oauth-authorization-server"
RESOURCE = "/.well-known/oauth-protected-resource/mcp"


@pytest.fixture
def hosted(harness):
    with HostedServer().running() as server:
        put_servers(harness.home, sea={"url": server.url})
        yield server


async def report(harness, status):
    await harness.broker.tools.scan()
    return await eventually(lambda: next((it for it in harness.broker.tools.reports() if it.status == status), None))


async def begin(harness, back=ELSEWHERE, **fields):
    return await harness.broker.authorizations.start(AuthorizationForm(service="mcp", server="sea", **fields), back)


async def sign_in(harness, **fields):
    started = await begin(harness, **fields)
    done = await harness.broker.authorizations.paste(started.id, await asyncio.to_thread(agree, started.url))
    assert (done.state, done.error) == ("done", None)


async def call(chat, tool="sea_tide"):
    chat.harness.provider.script([Call(tool)], Say("Done."))
    return of(e.ToolResult, await chat.ask("tide?"))[0].text


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


async def test_a_sign_in_from_another_machine_is_sealed_and_renewed_through_restarts(
    harness, hosted, chat, monkeypatch
):
    needing = await report(harness, "failed")
    assert needing.sign_in == "needed" and "sign in" in needing.error
    first, second = await asyncio.gather(begin(harness), begin(harness))
    assert first == second and first.returns == "address" and len(hosted.grants.clients) == 1
    await sign_in(harness)
    assert (await report(harness, "ready")).sign_in == "signed_in"
    assert "High at noon, for [hidden]" in await call(chat)
    stored = json.dumps(await harness.store.records(logins.RECORDS))
    assert not any(token in stored for token in (*hosted.grants.access, *hosted.grants.refresh))

    for restarts in (1, 2):  # The stored expiry renews it, with no request refused first.
        await harness.stop()
        clock = iter([time.time() + 3600])
        monkeypatch.setattr(sign_in_module, "time", SimpleNamespace(time=lambda it=clock: next(it, time.time())))
        hosted.grants.access.clear()
        hosted.refusals = 0
        await harness.start()
        await report(harness, "ready")
        assert (hosted.grants.refreshes, hosted.refusals) == (restarts, 0)

    hosted.grants.access.clear()
    chats = [await harness.session() for _ in range(3)]
    tool = harness.broker.tools["sea_tide"]
    results = await asyncio.gather(*(tool.function(each) for each in chats))
    assert all("High at noon" in each.text for each in results)
    assert (hosted.grants.refreshes, hosted.grants.reuses) == (3, 0)

    await harness.broker.mcp.sign_out(ServerId("sea"))
    assert (await report(harness, "failed")).sign_in == "needed" and not hosted.grants.refresh


async def test_an_outage_keeps_the_sign_in_and_a_revocation_or_a_backup_ends_it(harness, hosted, chat, monkeypatch):
    await sign_in(harness)
    await report(harness, "ready")
    hosted.grants.access.clear()
    hosted.answers["/token"] = Response(status_code=503)
    assert "could not be renewed" in await call(chat)
    hosted.answers.clear()
    assert "High at noon" in await call(chat)
    await hosted.grants.revoke_token(None)
    assert "expired or was revoked" in await call(chat)

    await sign_in(harness)
    monkeypatch.setattr(Store, "is_newly_restored", lambda _: asyncio.sleep(0, True))
    monkeypatch.setattr(Store, "clear_restored_mark", lambda _: asyncio.sleep(0))
    await harness.restart()
    assert "does not come back with a backup" in (await report(harness, "failed")).error


async def test_a_demand_for_more_is_added_to_the_next_sign_in(harness, hosted, chat):
    await sign_in(harness)
    await report(harness, "ready")
    challenge = 'Bearer error="insufficient_scope", scope="charts"'
    hosted.answers["/mcp"] = Response(status_code=403, headers={"www-authenticate": challenge})
    assert "more permissions" in await call(chat)
    assert query_of((await begin(harness)).url)["scope"] == "tides charts"


async def test_tokens_go_neither_to_a_new_address_nor_to_a_repositorys_server_of_that_name(harness, hosted, chat):
    await sign_in(harness)
    await report(harness, "ready")
    project = str(harness.workspace)
    (harness.workspace / ".mcp.json").write_text((harness.home / "mcp.json").read_text())
    await harness.broker.mcp.switch(project, "sea", "home", is_on=False)
    with pytest.raises(RequestError, match="not trusted"):
        await begin(harness, project=project)
    await chat.send("prompt", text="go")
    await chat.send("answer", question=of(e.Question, await chat.until(e.Question))[0].question, value="allow")
    await chat.until(e.TurnEnded)
    [item] = await harness.broker.mcp.setup_items(await chat.state())
    assert not item.is_used and "needs you to sign in" in item.note
    await sign_in(harness, project=project)
    assert "High at noon" in await call(chat)

    put_servers(harness.home, sea={"url": f"{hosted.url}?other"})
    assert "needs you to sign in" in (await report(harness, "failed")).error


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_the_persons_own_client_comes_back_to_a_public_address(harness, hosted, chat, method):
    back = ReturnAddress(3001, is_local=False, public_url="https://moorage.example")
    endpoints = {"authorization_endpoint": f"{hosted.site}/authorize", "token_endpoint": f"{hosted.site}/token"}
    hosted.answers[METADATA] = JSONResponse(
        endpoints | {"issuer": hosted.site, "token_endpoint_auth_methods_supported": [method]}
    )
    with pytest.raises(RequestError, match=r"redirect address https://moorage\.example/auth/callback"):
        await begin(harness, back)
    hosted.grants.clients["own"] = OAuthClientInformationFull(
        client_id="own",
        client_secret="s3cret:+",
        scope="tides",
        token_endpoint_auth_method=method,
        redirect_uris=["https://moorage.example/auth/callback"],
    )
    put_servers(harness.home, sea={"url": hosted.url, "oauth": {"clientId": "own", "clientSecret": "s3cret:+"}})
    started = await begin(harness, back)
    done = await harness.broker.authorizations.receive(query_of(await asyncio.to_thread(agree, started.url)))
    assert (started.returns, done.state) == ("callback", "done")
    assert "s3cret" not in json.dumps(await harness.store.records(logins.RECORDS))
    await harness.restart()
    hosted.grants.access.clear()
    await report(harness, "ready")


async def test_a_sign_in_that_leads_astray_is_refused(harness, hosted, chat):
    site = hosted.site
    metadata = {"issuer": site, "authorization_endpoint": f"{site}/authorize", "token_endpoint": f"{site}/token"}
    for path, document, reason in [
        (RESOURCE, {"resource": f"{site}/other"}, "meant for another address"),
        (RESOURCE, {"resource": hosted.url, "authorization_servers": 7}, "not valid"),
        (METADATA, metadata | {"issuer": f"{site}/other"}, "another address"),
        (METADATA, metadata | {"authorization_endpoint": "javascript:alert(1)"}, "needs HTTPS"),
        (METADATA, metadata | {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        (METADATA, [], "describes no sign-in"),
    ]:
        hosted.answers = {path: JSONResponse(document)}
        with pytest.raises(RequestError, match=reason):
            await begin(harness)
    hosted.answers = {}
    started = await begin(harness)
    address = await asyncio.to_thread(agree, started.url)
    failed = await harness.broker.authorizations.paste(started.id, f"{address}&iss={site}/other")
    assert failed.state == "failed" and not hosted.grants.access
