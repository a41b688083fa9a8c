import asyncio
import time
from datetime import timedelta

from pydantic import BaseModel

from broker.errors import ConflictError
from broker.mcp.switches import Switches
from broker.models.oauth.endpoint import Tokens
from broker.models.oauth.sign_in import OAuthSignIn, SavedSignIn
from broker.models.providers.saved import SavedProvider
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets
from broker.secrets.vault import Vault
from tests.support.waiting import eventually
from tools.extensions.mcp.credentials import ServerId
from tools.skills.call_patterns import CallPattern


class Client(BaseModel):
    pass


class SignIn(OAuthSignIn[Client]):
    records, name, spent = "test_sign_in", "the service", None

    async def _renew(self, tokens):
        self.spent.append(tokens.refresh)
        await asyncio.sleep(0.05)
        return tokens_named("second", lasting=3600)

    async def _revoke(self, tokens):
        return True

    def _purpose(self, registration):
        return "test"


def tokens_named(name, lasting):
    return Tokens(access=name, refresh=name, expires_at=time.time() + lasting, refresh_at=time.time() + lasting)


async def test_settings_are_the_same_everywhere_and_projects_stay_apart(machines):
    desk, attic = machines.harness("desk"), machines.harness("attic")
    cluster, desk.options["cluster"] = desk.options["cluster"], None
    await desk.start()
    state = await (await desk.session()).state()
    folder, item = state.project_folder, e.TrustItem.of("Hook", "lint", "make lint")
    await desk.broker.permissions.add_rule(state, CallPattern("bash"), "workspace")
    await desk.broker.trust.decide(folder, [item], trusted=True)
    secrets = await NamedSecrets.open(desk.store, Vault(desk.home, cluster.secrets_key))
    await secrets.put("KEY", "greengage-4711")
    await secrets.allow(["KEY"], folder)
    await (await Switches.open(desk.store)).switch(folder, ServerId("docs"), is_on=False)
    await desk.close()
    desk.options["cluster"] = cluster
    await desk.start()
    await attic.start()
    both = here, there = desk.broker, attic.broker

    # What the first machine stored alone stays its own, though the other has the same path.
    for broker, is_own in ((here, True), (there, False)):
        assert [rule.workspace for rule in broker.permissions.rules] == [f"desk:{folder}"]
        assert bool(broker.permissions.rules_for(state)) is broker.trust.is_trusted(state, item) is is_own
        assert (not broker.secrets.not_allowed(["KEY"], folder)) is broker.mcp.is_off(state, "docs") is is_own

    # Two changes to one record both hold.
    await asyncio.gather(
        *(here.budget.change_caps(day=5), there.budget.change_caps(session=2)),
        *(here.permissions.set_defaults("ask", None), there.permissions.set_defaults(None, "off")),
        *(here.secrets.put("KEY", "damson-0815-plum"), there.secrets.allow(["KEY"], folder)),
        *(here.catalogue.saved.prefer(thinking="high"), there.catalogue.saved.prefer(fallbacks=("a/b",))),
    )
    for it in both:
        await eventually(lambda it=it: (it.budget.caps.day, it.budget.caps.session) == (5, 2))
        await eventually(lambda it=it: it.permissions.defaults.mode == "ask")
        await eventually(lambda it=it: it.secrets.masker.mask("damson-0815-plum") == "[secret:KEY]")
        await eventually(lambda it=it: it.secrets.find("KEY").projects == (f"desk:{folder}", f"attic:{folder}"))
        await eventually(lambda it=it: it.catalogue.saved.preferences.thinking == "high")
        await eventually(lambda it=it: it.catalogue.saved.preferences.fallbacks == ("a/b",))

    # A provider that is added twice at once is kept once, and the other request is told.
    added = [SavedProvider(preset="custom", name=it, api="openai-completions", base_url=None) for it in "AB"]
    puts = (it.catalogue.saved.put("own", provider) for it, provider in zip(both, added, strict=True))
    outcomes = await asyncio.gather(*puts, return_exceptions=True)
    assert {type(it) for it in outcomes} == {ConflictError, type(None)}
    for it in both:
        await eventually(lambda it=it: it.catalogue.saved.providers == {"own": added[outcomes.index(None)]})
        assert "own" in (await it.catalogue.inventory()).providers

    # A refresh token is sent once.
    SignIn.spent, saved = [], SavedSignIn[Client](registration=Client())
    first, second = (SignIn("id", saved, each.store, each.broker._services.vault) for each in (desk, attic))
    await first.sign_in(Client(), tokens_named("first", lasting=-1))
    await second.take_up()
    assert await asyncio.gather(first.token(), second.token()) == ["second", "second"]
    assert SignIn.spent == ["first"]

    # A lifted cap lets a turn go on, and a revoked link ends a visit.
    session = await attic.session()
    await session.send("prompt", text="The cap cannot count a model whose price is unknown.")
    await session.until(e.Question)
    share, _ = await there.shares.create(session.id, timedelta(hours=1))
    is_shared = there.shares.follow(session.id)
    assert await anext(is_shared)
    with there.shares.watch(share) as ended:
        await here.shares.revoke(session.id, share.id)
        await asyncio.wait_for(ended.wait(), 10)
    assert not await asyncio.wait_for(anext(is_shared), 10)
    await is_shared.aclose()
    machines.nats.stop()
    await here.budget.change_caps(session=None, day=None)
    there.cluster._is_due.set()  # The next heartbeat.
    await session.until(e.TurnEnded)


async def test_a_record_that_came_and_went_between_two_looks_counts_as_a_change(machines):
    (desk,) = await machines.brokers("desk")
    store = desk.store
    versions = [None]
    for remove in (
        lambda: store.delete_record("fruit", "plum"),
        lambda: store.swap_record("fruit", "plum", 1, None),
        lambda: store.delete_records("fruit"),
    ):
        await store.put_record("fruit", "plum", 1)
        for _ in range(2):  # The second time deletes nothing, and is no change.
            await remove()
            versions.append((await store.record_versions(["fruit"])).get("fruit"))
        assert versions[-1] == versions[-2] not in versions[:-2]
