import asyncio
import json
import re
from pathlib import Path

import pytest

import broker
from broker.cluster.cluster import joining_for
from broker.errors import StartupError
from broker.mcp.logins import Logins
from broker.mcp.oauth import Authority, Client, McpRegistration
from broker.mcp.sealing import Sealer
from broker.migrate import home as migration
from broker.models.oauth.account import Account, SavedAccount
from broker.models.oauth.chatgpt import Registration
from broker.models.oauth.endpoint import Tokens
from broker.protocol import events as e
from broker.secrets.vault import Vault
from tests.support.cluster import KEY
from tests.support.webhooks import Hook
from tools.extensions.mcp.credentials import ServerId
from tools.extensions.mcp.target import SEALED, sealing_purpose
from tools.skills.call_patterns import CallPattern

TOKENS = Tokens(access="an access token", refresh="a refresh token", refresh_at=2e10, expires_at=2e10)
URL = "https://tides.example/mcp"
SERVER, ITEM = ServerId(name="tides", project=None), e.TrustItem.of("Hook", "Stop", "make")


async def alone(machines, name):
    """A broker on SQLite, and the options with which it would join."""
    harness = machines.harness(name)
    joining, harness.options = harness.options, {}
    await harness.start()
    return harness, joining


async def migrate(harness, options):
    if harness.broker:
        await harness.stop()
    harness.options = options
    joining = options["cluster"] and await joining_for(options["cluster"], harness.workspace)
    arguments = (harness.home, options["database_url"], options["machine"], joining, KEY, {})
    return await asyncio.to_thread(migration.migrate, *arguments)


@pytest.mark.slow
async def test_the_database_that_is_left_loses_what_is_purged_or_deleted_and_stays_a_way_back(machines):
    attic, joining = await alone(machines, "attic")
    kept, deleted, left = await attic.session(), await attic.session(), attic.home / "moorage.db"
    await kept.ask("The tide is a leaked key")
    await deleted.ask("A regretted question")
    await migrate(attic, joining)
    await attic.start()
    assert b"leaked key" in left.read_bytes() and b"regretted" in left.read_bytes()
    assert not (await attic.broker.purges.purge("leaked key")).kept
    assert b"leaked key" not in left.read_bytes()
    await attic.broker.delete(deleted.id)
    await attic.store.erase_deleted()
    assert b"regretted" not in left.read_bytes()
    await attic.stop()
    attic.options = {}
    await attic.start()
    assert [*await attic.store.heads()] == [kept.id] and "The tide is a [purged]" in str(await kept.entries())


async def test_a_second_home_moves_in_beside_a_working_machine_also_after_it_was_cut_off(machines, monkeypatch):
    [desk] = await machines.brokers("desk")
    await (await desk.session()).ask("The tide at the desk")
    await desk.broker.secrets.put("SHARED", "the desk's value")
    attic, joining = await alone(machines, "attic")
    session, vault, folder = await attic.session(), Vault(attic.home), str(attic.workspace)
    await session.ask("The tide in the attic")
    await session.until(e.Titled)
    log, hook = await session.entries(), await Hook.add(attic)
    for name in ("SHARED", "OWN"):
        await attic.broker.secrets.put(name, "the attic's value")
    await attic.broker.secrets.allow(["OWN"], folder)
    await attic.broker.permissions.add_rule(await session.state(), CallPattern.parse("bash(make)"), "workspace")
    await attic.broker.trust.decide(folder, [ITEM], trusted=True)
    client = Client(McpRegistration(authority=Authority(token_endpoint=URL)), "a client secret")
    await Logins(attic.store, vault).login(SERVER, URL).sign_in_as(client, TOKENS)
    registration = Registration(client_id="client")
    await Account("plan", SavedAccount(registration=registration), attic.store, vault).sign_in(registration, TOKENS)
    entry = {"url": URL, "disabled": True, "headers": {"Key": Sealer(vault, sealing_purpose(URL)).value("a key")}}
    (attic.home / "mcp.json").write_text("// Mine\r\n" + json.dumps({"mcpServers": {"tides": entry}}), "utf-16")

    with pytest.raises(StartupError, match="another home's sessions"):
        await migrate(attic, joining | {"cluster": None})
    monkeypatch.setattr(migration.copying, "all_records", lambda _: (attic.home / "missing").read_text())
    with pytest.raises(StartupError, match="Nothing is lost"):
        await migrate(attic, joining)
    monkeypatch.undo()
    with pytest.raises(StartupError, match="was cut off"):
        await attic.start()
    outcome = await migrate(attic, joining)
    assert (outcome.copied, outcome.clashes, outcome.unreadable) == (1, ["secret SHARED"], [])
    assert await migrate(attic, joining) == migration.Migrated()

    (attic.home / "secrets.key").unlink()
    await attic.start()
    assert await session.entries() == log
    assert attic.store.old_copies.paths() == [attic.home / "moorage.db"]
    assert (await desk.broker.queries.spending(1)).popitem()[1].requests == 4  # Two answers and two titles.
    await session.ask("It goes on")
    assert sorted(it.machine for it in (await desk.broker.queries.search("tide", limit=9)).sessions) == [
        "attic",
        "desk",
    ]
    await desk.restart()
    assert [desk.broker.secrets.value(name) for name in ("SHARED", "OWN")] == ["the desk's value", "the attic's value"]
    state = await session.state()
    for each, is_its_folder in ((attic.broker, True), (desk.broker, False)):
        allowed = not each.secrets.not_allowed(["OWN"], folder)
        assert allowed == bool(each.permissions.rules_for(state)) == each.trust.is_trusted(state, ITEM) == is_its_folder
    assert await hook.deliver()
    assert (await desk.store.record("webhook", hook.id))["webhook"]["machine"] == "attic"

    vault = Vault(desk.home, KEY)
    login = (await Logins.open(desk.store, vault)).login(SERVER, URL)
    saved = SavedAccount.model_validate(await desk.store.record(Account.records, "plan"))
    assert await login._opened() == await Account("plan", saved, desk.store, vault)._opened() == TOKENS
    assert (await login._client()).secret == "a client secret"
    text = (attic.home / "mcp.json").read_text("utf-16")
    assert text.startswith("// Mine") and vault.decrypt(re.search(SEALED, text)[1], sealing_purpose(URL)) == "a key"


def test_it_knows_of_all_that_seals():
    """Whatever seals a new kind of value must add it to `PURPOSES`, and its file here."""
    root = Path(broker.__file__).parents[1]
    files = (file for package in ("broker", "server", "tools") for file in root.glob(f"{package}/**/*.py"))
    assert {file.stem for file in files if re.search(r"vault\.encrypt\b", file.read_text())} == {
        *("saved", "sign_in", "sealing", "named", "definitions", "recipients", "web_push"),
        "pending",  # It lasts only as long as a purge.
        *("shared_sign_in", "everywhere"),  # Only a cluster has these, and so they never met the key file.
    }
