import random
import runpy
import unicodedata
from pathlib import Path

import alembic.op
import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from broker.protocol.blocks import ThinkingBlock, ToolCall
from broker.state.folder import SessionFolder
from broker.store import Hit, Store, records
from broker.store.search import long_outputs, passages, queries
from tests.support.logs import Log, answer, said
from tests.support.waiting import eventually
from tools.shell.output import excerpt


@pytest.fixture(autouse=True, params=["by reading", "by the index"])
def method(request, monkeypatch):
    """Among so few passages hardly a word is common. Both ways of looking must give the same results."""
    if request.param == "by reading":
        monkeypatch.setattr(queries, "COMMON", 0)


async def found(store, query, **options):
    return [session.id for session in (await store.search(query, limit=50, **options)).sessions]


async def hit(store, query):
    [only] = (await store.search(query, limit=50)).hits.values()
    return only


async def test_text_is_found_as_typed_and_shown_as_written(store):
    decomposed = unicodedata.normalize("NFD", "café")
    await Log.create(store, "other", said("nothing"))
    await Log.create(
        store,
        "a",
        said(f'See foo_bar.py, 100% in C:\\tmp (x*) "quoted" it’s a|b&!c:* Zürich {decomposed} Straße ﬁle Łódź'),
        said("ПРИВЕТ İstanbul ΟΔΟΣ 한국어 ｶﾞｲﾄﾞ 🦆 AND 数据库连接失败"),
    )
    matches = {
        **{same: same for same in ("foo_bar.py", "o_b", ".p", "%", "C:\\tmp", "\\", "(x*", '"', '"quoted"', "|b&!c:*")},
        **{same: same for same in ("数据库", "连接", "库", "失败", "败", "한국", "국", "🦆", "AND")},
        "it's": "it’s",
        "ZURICH": "Zürich",
        "zu": "Zü",
        "café": decomposed,
        "strasse": "Straße",
        "file": "ﬁle",
        "lodz": "Łódź",
        "привет": "ПРИВЕТ",
        "istanbul": "İstanbul",
        "οδος": "ΟΔΟΣ",
        "ガイド": "ｶﾞｲﾄﾞ",
        "  zürich\n": "Zürich",
    }
    assert {query: (await hit(store, query)).match for query in matches} == matches
    for query in ("foo%py", "foo_bar_py", "zur*", "数库", "zurich OR absent", "", " ", "\0", "\ud800", "\u0301"):
        assert await found(store, query) == [], query


async def test_every_kind_of_text_is_searched(store):
    call = ToolCall(id="1", name="edit", arguments={"edits": [{"oldText": 'say "wombat"\n'}], "port": 8765})
    events = {
        "pondering": e.AssistantMessage(model="m", blocks=(ThinkingBlock(text="pondering"),), stop="end"),
        '"wombat"': e.AssistantMessage(model="m", blocks=(call,), stop="tool_calls"),
        "answering": answer("answering"),
        "stdout": e.ToolResult(call="1", asked_in=3, text="stdout"),
        "pytest": e.JobStarted(job="j", command="pytest", by="person"),
        "passed": e.JobEnded(job="j", outcome="exit 0", output="3 passed"),
        "digest": e.Compacted(summary="digest", kept_from=1, tokens_before=2, tokens_after=1),
        "overloaded": e.TurnEnded(reason="error", message="Overloaded"),
    }
    await Log.create(store, "a", *events.values())
    assert [(await hit(store, query)).seq for query in events] == list(range(2, 10))
    assert (await hit(store, "8765")).seq == 3
    assert await found(store, "oldText") == []


async def test_only_the_current_title_is_found(store):
    log = await Log.create(store, "a", e.Titled(title="Proposal", by="model"))
    await log.add(e.Titled(title="My Café notes", by="person"))
    await log.add(e.Titled(title="Ignored", by="model"))
    assert await hit(store, "cafe") == Hit(1, "My ", "Café", " notes")
    assert await found(store, "proposal") == await found(store, "ignored") == []


async def test_every_word_must_be_somewhere_in_the_session(store):
    await Log.create(store, "apart", said("connection"), answer("refused"))
    await Log.create(store, "half", said("connection"))
    await Log.create(store, "together", said("Connection\nrefused!"), said("refused a connection"))
    page = await store.search("connection refused", limit=9)
    assert list(page.hits) == ["together", "apart"]
    assert page.hits["together"] == Hit(2, "", "Connection refused", "!")


async def test_a_snippet_is_one_short_line_around_the_match(store):
    await Log.create(store, "a", answer("Straße\n\n" * 9000 + "<b>Quokka</b>" + " and so on" * 100))
    snippet = await hit(store, "quok")
    assert snippet.before.startswith("…") and snippet.before.endswith("Straße Straße <b>")
    assert snippet.match == "Quok"
    assert snippet.after.startswith("ka</b> and") and snippet.after.endswith("…")
    assert len(snippet.before + snippet.after) < 170


async def test_a_long_word_is_found_across_the_cut_between_passages(store):
    word = random.Random(1).randbytes(140).hex()
    starts = range(passages.LENGTH - 500, passages.LENGTH + 50, 50)
    for start in starts:
        await Log.create(store, str(start), said("." * start + word))
    assert len(await found(store, word)) == len(starts)


async def test_results_are_paged_filtered_and_include_the_archived(store):
    await Log.create(store, "a", said("needle"), e.Filed(archived=True), workspace="/one")
    await Log.create(store, "b", said("needle"), said("needle again"), workspace="/two")
    await Log.create(store, "c", said("needle"), workspace="/one")
    first = await store.search("needle", limit=2)
    rest = await store.search("needle", limit=2, cursor=first.next)
    assert (list(first.hits), list(rest.hits), rest.next) == (["c", "b"], ["a"], None)
    assert first.hits["b"].seq == 3
    assert await found(store, "needle", workspace="/one") == ["c", "a"]
    await store.delete("c")
    await Log.create(store, "d", said("thread"))
    assert await found(store, "needle") == ["b", "a"]


@pytest.mark.slow
async def test_search_agrees_with_reading_everything(store):
    chance = random.Random(7)

    def text(longest):
        return "".join(chance.choices("ab'\"\\%_*:-&数据🦆 ", k=chance.randint(1, longest)))

    written = {f"s{number}": [text(30), text(30)] for number in range(12)}
    for id, texts in written.items():
        await Log.create(store, id, *map(said, texts))
    for query in filter(str.strip, (text(4) for _ in range(80))):
        expected = [id for id in reversed(written) if all(word in " ".join(written[id]) for word in query.split())]
        assert await found(store, query) == expected, query


async def test_a_query_may_have_many_words_but_not_any_length(store):
    words = " ".join(chr(0x4E00 + number) for number in range(queries.QUERY_LENGTH // 2))
    await Log.create(store, "a", said(words))
    assert await found(store, words) == ["a"]
    with pytest.raises(RequestError, match="at most 300 characters"):
        await found(store, "x" * 301)


def cut_output(home, session, data, job="abcdefghi"):
    """The end of a job that has printed this."""
    file = SessionFolder(home, session).process(job).folder / "output"
    file.parent.mkdir(parents=True)
    file.write_bytes(data)
    return e.JobEnded(job=job, outcome="exit 0", output=excerpt(file, 1000))


async def indexed(store):
    async def nothing_is_owed():
        return not await store.records(records.UNINDEXED_OUTPUTS)

    await eventually(nothing_is_owed)


async def test_the_middle_of_a_long_output_is_found_up_to_a_bound(store, home, monkeypatch):
    monkeypatch.setattr(long_outputs, "INDEXED_BYTES", 100_000)
    across_a_step = b"." * (long_outputs.STEP * long_outputs.PASSAGES_AT_ONCE - 3) + "Zürich \x1b[31mQuokka".encode()
    first = cut_output(home, "a", across_a_step + b"\n." * 50_000 + b"narwhal" + b"\n." * 1000)
    page = SessionFolder(home, "a").write("page.md", b"words " * 10_000 + b"axolotl").name
    read = e.ToolResult(call="c", asked_in=1, text=f"The whole text is in {SessionFolder(home, 'a').artifacts / page}")
    log = await Log.create(store, "a", first)
    await log.add(read)
    await indexed(store)
    assert await hit(store, "zurich quokka") == Hit(2, "…" + "." * 40, "Zürich Quokka", " ." * 60 + "…")
    assert (await hit(store, "axolotl")).seq == 3
    assert await found(store, "narwhal") == []
    await SessionFolder(home, "a").remove()
    assert (await hit(store, "quokka")).match == "quokka"


async def test_the_migration_has_earlier_outputs_indexed(home, url, sql, monkeypatch):
    store = await Store.open(home, url)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(long_outputs, "first_in", lambda entries: None)
        await Log.create(store, "a", said("Run"), cut_output(home, "a", b"\n." * 2000 + b"quokka" + b"\n." * 2000))
    assert await found(store, "quokka") == []
    await store.close()
    monkeypatch.setattr(alembic.op, "execute", sql)
    runpy.run_path(str(Path(__file__).parents[4] / "migrations/versions/0003_index_long_outputs.py"))["upgrade"]()
    store = await Store.open(home, url)
    await indexed(store)
    assert (await hit(store, "quokka")).seq == 3
    await store.close()
