import asyncio

import pytest

from broker.errors import ConflictError, RequestError
from broker.protocol import events as e
from broker.store import backup
from broker.triggers.runs import RunStarter
from broker.triggers.webhooks import marks, service
from broker.triggers.webhooks.signatures import SignatureError
from tests.support.git import repository
from tests.support.harness import of
from tests.support.webhooks import Hook, pull_request, signed
from tools.sandbox import bubblewrap


async def test_a_delivery_acts_once_under_any_id_and_event(harness, provider):
    hook = await Hook.add(harness, events=["issues"])
    runs = await asyncio.gather(hook.deliver(b"1", "a", "issues"), hook.deliver(b"1", "a", "issues"))
    await runs[0].until(e.TurnEnded)
    assert await hook.deliver(b"2", "b", "push") is await hook.deliver(b"3", "c", "ping") is None
    await harness.broker.delete(runs[0].id)
    await harness.restart()
    runs += [await hook.deliver(body, id, "issues") for body, id in [(b"1", "x"), (b"4", "a"), (b"4", "y")]]
    assert await hook.deliver(b"2", "z", "issues") is None
    assert len({run.id for run in runs}) == len(provider.requests) == 1
    assert await hook.outcomes() == ["ignored", "ignored", "started"]
    assert (await hook.deliver(b"5", "x", "issues")).id != runs[0].id  # The replay has not used up that id.

    await harness.broker.webhooks.delete(hook.id)
    assert not [kind for kind in await harness.store.record_kinds(lambda _: True) if "webhook" in kind]


async def test_marks_are_bounded_and_none_goes_while_its_body_could_be_replayed(harness, monkeypatch):
    monkeypatch.setattr(marks, "BUCKET", slice(0))
    monkeypatch.setattr(marks, "BUCKETS", [""])
    monkeypatch.setattr(marks, "MAX_LASTING", 4)
    monkeypatch.setattr(marks, "MAX_RECENT", 2)
    hook = await Hook.add(harness, events=["issues"])
    run = await hook.deliver(b"0", "0", "issues")
    for id in "123":
        await hook.deliver(id.encode(), id, "push")
    with pytest.raises(ConflictError, match="new secret"):
        await hook.deliver(b"4", "4", "issues")
    assert (await hook.deliver(b"0", "x", "issues")).id == run.id and await hook.deliver(b"1", "y", "issues") is None

    _, secret = await harness.broker.webhooks.rotate(hook.id)
    with pytest.raises(SignatureError):
        await hook.deliver(b"0", "0", "issues")
    hook.secret = secret
    assert await hook.deliver(b"3", "3", "issues") is None and await hook.deliver(b"4", "4", "issues")
    [bucket] = (await harness.store.records(f"webhook_marks {hook.id}")).values()
    assert (len(bucket["lasting"]), len(bucket["recent"])) == (1, 2)


async def test_a_restore_revives_no_secret_that_was_replaced_or_deleted(harness, tmp_path):
    kept, rotated, deleted = [await Hook.add(harness) for _ in range(3)]
    await asyncio.to_thread(backup.back_up, harness.home, None, archive := tmp_path / "backup.tar.gz")
    await harness.broker.webhooks.rotate(rotated.id)
    await harness.broker.webhooks.definitions.remove(deleted.id)
    await harness.stop()
    (harness.home / "moorage.db").write_text("A damaged database is the usual reason for a restore.")
    backup.restore(harness.home, archive)
    await harness.start()
    for hook in (kept, rotated, deleted):
        await harness.broker.webhooks.definitions.change(hook.id, {"paused_by": None})
    for hook in (rotated, deleted):
        with pytest.raises(ConflictError, match="had been revoked"):
            await hook.deliver(event="ping")
    _, rotated.secret = await harness.broker.webhooks.rotate(rotated.id)
    assert await kept.deliver(event="ping") is await rotated.deliver(event="ping") is None


async def test_only_new_and_signed_deliveries_count_against_the_limit(harness):
    hook = await Hook.add(harness, runs_per_hour=2)
    for number in range(3):
        with pytest.raises(SignatureError):
            await hook.receive(signed("guess", b"1", str(number)), b"1")
        await hook.deliver(b"1", str(number))
    await hook.deliver(b"2", "b")
    await harness.restart()
    with pytest.raises(service.TooManyRunsError) as refusal:
        await hook.deliver(b"3", "c")
    assert 3500 < refusal.value.seconds <= 3601 and await hook.outcomes() == ["limited", "started", "started"]
    await harness.broker.webhooks.definitions.change(hook.id, {"runs_per_hour": 3})
    assert await hook.deliver(b"3", "c") and await hook.outcomes() == ["started"] * 3


async def test_a_run_that_could_not_start_can_be_delivered_again(harness):
    (folder := harness.workspace / "app").mkdir()
    hook = await Hook.add(harness, workspace="app")
    folder.rmdir()
    with pytest.raises(ConflictError):
        await hook.deliver()
    assert "not a folder" in (await harness.broker.webhooks.deliveries.of(hook.id))[0].error
    folder.mkdir()
    assert await hook.deliver() and await hook.outcomes() == ["started"]


@pytest.mark.parametrize("is_restored", [False, True])
async def test_an_accepted_delivery_starts_after_a_restart_but_not_after_a_restore(harness, monkeypatch, is_restored):
    hook = await Hook.add(harness)
    with monkeypatch.context() as patch:
        patch.setattr(service, "ANSWER_SECONDS", 0)
        patch.setattr(RunStarter, "start", lambda *_: asyncio.Event().wait())
        run = await hook.deliver()
        await harness.stop()
    if is_restored:
        (harness.home / backup.RESTORED_MARK).touch()
    await harness.start()
    await asyncio.gather(*harness.broker.webhooks._starting.values())
    if is_restored:
        assert await hook.outcomes() == ["failed"]
        with pytest.raises(ConflictError, match="paused"):
            await hook.deliver()
        await harness.broker.webhooks.definitions.change(hook.id, {"paused_by": None})
        await hook.deliver()
    assert len(of(e.UserMessage, await run.until(e.TurnEnded))) == 1


async def test_without_a_sandbox_only_naming_both_gives_more_than_ask(harness, monkeypatch):
    monkeypatch.setattr(bubblewrap, "problem", lambda: bubblewrap.NOT_INSTALLED)
    await harness.start()
    wishes = [(None, None), ("full", None), (None, "off"), ("read_only", None), ("full", "off")]
    modes = [(await harness.broker.webhooks.definitions.rights(*wish))[0] for wish in wishes]
    assert modes == ["ask", "ask", "ask", "read_only", "full"]


async def test_taking_only_the_sandbox_away_also_takes_the_mode_down_to_ask(harness, monkeypatch):
    monkeypatch.setattr(bubblewrap, "problem", lambda: None)
    hook = await Hook.add(harness, mode="full", sandbox="offline")
    changes = [{"sandbox": "off"}, {"mode": "full", "sandbox": "off"}, {"sandbox": "off"}]
    modes = [(await harness.broker.webhooks.definitions.change(hook.id, change)).mode for change in changes]
    assert modes == ["ask", "full", "full"]


async def test_runs_are_titled_by_their_subject_which_stays_out_of_the_branch(harness):
    repository(harness.workspace, a="a")
    hook = await Hook.add(harness, sandbox="off", worktree=True)
    first = await (await hook.deliver(pull_request(), event="pull_request")).state()
    second = await (await hook.deliver(b"{}", id="d2", event="push")).state()
    assert (first.title, first.branch, second.title) == ("#7 Oil the gate · Triage", "moorage/triage", "push · Triage")


async def test_runs_get_worktrees_by_default_wherever_they_can(harness):
    plain = await Hook.add(harness)
    definitions = harness.broker.webhooks.definitions
    with pytest.raises(RequestError, match="needs a git repository"):
        await definitions.change(plain.id, {"worktree": True})
    repository(harness.workspace, a="a")
    await Hook.add(harness)
    await Hook.add(harness, worktree=False)
    assert [it.worktree for it in await definitions.all()] == [False, True, False]


async def test_a_purge_rewrites_a_prompt_and_pauses_its_webhook(harness):
    await Hook.add(harness, "Sign in with greengage-4711")
    await Hook.add(harness)
    assert (await harness.broker.purges.preview("greengage-4711")).webhooks == 1
    assert not (await harness.broker.purges.purge("greengage-4711")).kept
    purged, other = await harness.broker.webhooks.definitions.all()
    assert purged.prompt == purged.name == "Sign in with [purged]"
    assert (purged.paused_by, other.paused_by) == ("purge", None)
