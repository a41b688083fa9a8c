import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from broker.protocol.blocks import ThinkingBlock, ToolCall, Usage
from broker.store import LoadedSession, LogConflictError, Store
from broker.store.database import writer
from broker.store.search import passages
from broker.store.sessions import snapshots
from tests.support.logs import Log, answer, said

DONE = e.TurnEnded(reason="done")


def seqs(entries):
    return [entry.seq for entry in entries]


async def test_entries_come_back_exactly_after_a_restart(home, url):
    arguments = {"z": 1, "a": [1.0, 2**70, 1e-7, None, {"k": "\0 \ud800 \u2028 '; -- %s :x"}]}
    blocks = (
        ThinkingBlock(text="数据" * 50_000, echo={"signature": "=="}),
        ToolCall(id="1", name="x", arguments=arguments),
    )
    store = await Store.open(home, url)
    log = await Log.create(store, "a", e.TurnStarted(), at=datetime(2031, 3, 30, 1, 59, 59, 999_000, UTC))
    await log.add(said("\0\ud800🦆"), e.AssistantMessage(model="m", blocks=blocks, stop="tool_calls", cost=0.1 + 0.2))
    await store.close()

    store = await Store.open(home, url)
    entries = await store.entries("a", limit=10)
    assert entries == log.entries
    assert [entry.frame for entry in entries] == [entry.frame for entry in log.entries]
    assert await store.load("a") == LoadedSession(log.state, None)
    assert await store.session("a") == log.state.session
    await store.close()


@pytest.mark.parametrize("id", ["nobody", "", "\0", "\ud800", "' OR 1=1 --"])
async def test_an_unknown_session_is_simply_absent(store, id):
    await Log.create(store, "a")
    await store.delete(id)
    await store.save_draft(id, answer("late"))
    assert await store.load(id) is None
    assert await store.session(id) is None
    assert await store.entries(id, limit=5) == []
    assert not await store.knows_command(id, id)
    assert await store.session("a")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"limit": 3}, [1, 2, 3]),
        ({"limit": 3, "newest": True}, [8, 9, 10]),
        ({"limit": 9, "after": 3, "before": 6}, [4, 5]),
        ({"limit": 2, "before": 6, "newest": True}, [4, 5]),
        ({"limit": 9, "types": [e.UserMessage]}, [2, 5, 8]),
        ({"limit": 3, "types": [e.UserMessage, e.Seen], "after": 2}, [4, 5, 7]),
        ({"limit": 3, "types": {e.UserMessage, e.Seen}, "before": 10, "newest": True}, [5, 7, 8]),
        ({"limit": 9, "types": []}, []),
        ({"limit": 0}, []),
        ({"limit": 9, "after": 10**30}, []),
        ({"limit": 10**30, "after": -(10**30), "before": 10**30}, list(range(1, 11))),
    ],
)
@pytest.mark.slow
async def test_entries_are_picked_by_range_and_type(store, options, expected):
    for id in "ab":
        await Log.create(store, id, *[said("q"), answer("a"), e.Seen()] * 3)
    assert seqs(await store.entries("a", **options)) == expected


async def test_a_page_of_large_entries_is_cut_short_but_never_empty(store):
    sizes = (1_500_000, 1_500_000, 1_500_000, 5_000_000)
    await Log.create(store, "a", *(e.PrefixSet(system="x" * size, tools=()) for size in sizes))
    assert seqs(await store.entries("a", limit=10)) == [1, 2, 3]
    assert seqs(await store.entries("a", limit=10, after=4)) == [5]
    assert seqs(await store.entries("a", limit=10, before=5, newest=True)) == [3, 4]


async def test_a_command_is_remembered_with_or_without_entries(store):
    log, other = await Log.create(store, "a"), await Log.create(store, "b")
    await log.add(e.Seen(), command="one")
    await log.add(command="数" * 300)
    await log.add(command="one")
    assert await store.knows_command("a", "one") and await store.knows_command("a", "数" * 300)
    assert not await store.knows_command(other.id, "one")


@pytest.mark.parametrize("ending", [answer("whole"), DONE])
async def test_a_draft_lasts_until_the_answer_or_the_turn_ends(store, ending):
    log = await Log.create(store, "a", e.TurnStarted())
    await store.save_draft("a", answer("wh"))
    await store.save_draft("a", answer("whol"))
    await log.add(e.Paused())
    assert (await store.load("a")).draft == answer("whol")
    await log.add(ending)
    assert (await store.load("a")).draft is None


async def test_a_taken_seq_is_a_conflict_that_stores_nothing(store):
    log = await Log.create(store, "a")
    stale = log.prepare(said("second"), answer("costly", cost=1), at=datetime.now(UTC))
    await log.add(said("first"))
    with pytest.raises(LogConflictError):
        await store.append(*stale, command="c")
    with pytest.raises(LogConflictError):
        await Log.create(store, "a", workspace="/elsewhere")
    assert await store.entries("a", limit=9) == log.entries
    assert await store.session("a") == log.state.session
    assert not await store.knows_command("a", "c")
    assert list((await store.spending(1)).values()) == [e.Spending()]


async def test_a_log_gets_no_gap_and_a_deleted_session_stays_deleted(store):
    log = await Log.create(store, "a")
    state, entries = log.prepare(e.Seen(), e.Seen())
    with pytest.raises(LogConflictError):
        await store.append(state, entries[1:])
    await store.delete("a")
    with pytest.raises(LogConflictError):
        await store.append(state, entries)
    with pytest.raises(LogConflictError):
        await log.add(command="late")


async def test_repeating_a_committed_append_changes_nothing(store):
    arguments = Log(store, "a").prepare(e.SessionCreated(workspace="/w"), answer("x", cost=2), at=datetime.now(UTC))
    await store.append(*arguments)
    await store.append(*arguments)
    assert seqs(await store.entries("a", limit=9)) == [1, 2]
    assert sum(day.cost for day in (await store.spending(2)).values()) == 2


async def test_writes_keep_their_order_beyond_the_queues_limit(store):
    log = await Log.create(store, "a")
    appends = []
    for _ in range(writer.QUEUE_LIMIT * 2):
        log.state, entries = log.prepare(e.Seen())
        appends.append(store.append(log.state, entries))
    await asyncio.gather(*appends)
    assert (await store.load("a")).state == log.state


async def test_a_failing_write_spares_its_neighbours(store):
    await Log.create(store, "taken")
    ids = [f"s{number}" if number % 5 else "taken" for number in range(30)]
    results = await asyncio.gather(*(Log.create(store, id, said("hi")) for id in ids), return_exceptions=True)
    assert [type(result) for result in results] == [LogConflictError if id == "taken" else Log for id in ids]
    assert len((await store.search("hi", limit=50)).sessions) == 24


async def test_closing_finishes_writes_even_if_their_caller_is_gone(home, url):
    store = await Store.open(home, url)
    tasks = [asyncio.create_task(Log.create(store, f"s{number}")) for number in range(20)]
    await asyncio.sleep(0)
    tasks[0].cancel()
    await store.close()
    for call in (store.put_record("k", "k", 1), store.records("k")):
        with pytest.raises(StoreUnavailableError):
            await call
    store = await Store.open(home, url)
    assert len((await store.sessions(limit=50)).sessions) == 20
    await store.close()


async def busy_session(store):
    calls = tuple(ToolCall(id=id, name="bash", arguments={"command": "ls"}) for id in "123")
    log = await Log.create(
        store,
        "a",
        e.TurnStarted(),
        e.JobStarted(job="j", command="make", by="agent"),
        e.JobEnded(job="j", outcome="exit 0", output="ok"),
        e.MessageQueued(message="m", text="later", delivery="follow_up"),
        e.AssistantMessage(model="m", blocks=calls, stop="tool_calls", usage=Usage(input=5)),
        e.ToolResult(call="1", asked_in=6, text="no", is_error=True),
        e.ToolStarted(call="2", asked_in=6),
        e.Question(question="q", kind="approval", text="May I?", call="3"),
    )
    await log.add(*[e.Seen()] * snapshots.INTERVAL)
    await log.add(e.Paused())
    return log


async def test_loading_reads_only_what_follows_the_snapshot(store, sql):
    log = await busy_session(store)
    sql(f"UPDATE events SET data = 'unreadable' WHERE seq < {log.state.seq}")
    assert (await store.load("a")).state == log.state


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM snapshots",
        "UPDATE snapshots SET state = '{}'",
        """UPDATE snapshots SET fingerprint = 'other', state = '{"id": "a", "seq": 70}'""",
    ],
)
async def test_an_unusable_snapshot_is_rebuilt_from_the_log(store, sql, damage):
    log = await busy_session(store)
    sql(damage)
    assert (await store.load("a")).state == log.state
    sql("UPDATE events SET data = 'unreadable'")
    assert (await store.load("a")).state == log.state


async def test_deleting_leaves_only_the_spending(store, sql, url):
    log = await Log.create(store, "a", *[said("axolotl")] * (passages.BATCH + 1), DONE)
    await log.add(answer("x", cost=3), at=datetime.now(UTC), command="c")
    await store.save_draft("a", answer("draft"))
    await store.delete("a")
    await store.save_draft("a", answer("too late"))
    index = "passage_index" if url else "passage_index_postings"
    for table in ("events", "sessions", "snapshots", "drafts", "commands", "passages", index):
        assert sql(f"SELECT count(*) FROM {table}") == [(0,)], table
    assert sum(day.cost for day in (await store.spending(2)).values()) == 3


@pytest.fixture
def far_time_zone(monkeypatch):
    """A zone other than UTC, in which midnight is hours away."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", f"FAR{datetime.now(UTC).hour - 12:+}:30")
        time.tzset()
        yield
    time.tzset()


async def test_spending_is_summed_by_local_day(store, far_time_zone):
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    usage = Usage(input=1, output=2, cache_read=3, cache_write=4)
    a, b = await Log.create(store, "a"), await Log.create(store, "b")
    await a.add(answer("x", cost=4), at=(midnight - timedelta(milliseconds=1)).astimezone(UTC))
    await a.add(answer("x", cost=0.5, usage=usage), answer("x", cost=1), at=midnight.astimezone(UTC))
    await b.add(e.Consulted(model="m", purpose="title", usage=usage), at=midnight.astimezone(UTC))
    today = e.Spending(usage=usage + usage, cost=1.5, unpriced=1, requests=3)
    assert await store.spending(1) == {midnight.date(): today}
    assert list((await store.spending(3)).values()) == [today, e.Spending(cost=4, requests=1), e.Spending()]


async def test_records_are_kept_by_kind_and_key(store):
    value = {"z": [1, None], "a": "数\0"}
    await store.put_record("provider", "b", 1)
    await store.put_record("provider", "b", value)
    await store.put_record("provider", "a", None)
    await store.put_record("device", "b", True)
    assert await store.records("provider") == {"a": None, "b": value}
    await store.delete_record("provider", "b")
    await store.delete_record("provider", "missing")
    assert (await store.records("provider"), await store.records("device")) == ({"a": None}, {"b": True})
