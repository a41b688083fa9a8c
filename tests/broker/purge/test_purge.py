import json
import random
import threading
from pathlib import Path

import pytest

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from broker.purge import files
from broker.purge.events import EventRewriter
from broker.purge.text import PurgedText
from broker.state.reducer import fold
from broker.state.session import State
from broker.store.backup import backup_lock
from broker.store.database.sqlite import SQLite
from tests.support.folders import live_contents
from tests.support.harness import of
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Hold, Say, Think
from tests.support.waiting import eventually

KEY = "sk_live_medlar_5521_greengage"


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, harness, monkeypatch):
    """Puts the harness on each database. Returns a function that lists the files which hold some bytes."""
    url = shared_postgres().new_database() if request.param == "postgres" else None
    harness.options["database_url"] = url
    monkeypatch.setattr("broker.state.folder.secrets", random.Random(0))  # An id could hold three letters of the key.

    def find(text):
        found = live_contents(harness.home)
        if url:
            server = shared_postgres()
            server.execute("CHECKPOINT")
            query = "SELECT pg_relation_filepath(oid) FROM pg_class WHERE oid > 16383 AND relfilenode > 0"
            paths = [Path(server.folder, "data", path) for [path] in server.execute(query, url)]
            found |= {path: path.read_bytes() for path in paths if path.is_file()}
        return [path.name for path, data in found.items() if text.encode() in data]

    return find


async def hits(harness, word):
    return [session.id for session in (await harness.broker.queries.search(word, limit=9)).sessions]


async def test_it_goes_from_everywhere_and_the_session_goes_on(stored, harness, provider):
    chat, other = await harness.session(), await harness.session()
    await other.ask("nothing here")
    command = f"seq 9000; echo {KEY}; seq 9000"
    provider.script([Call("memory", action="add", text=f"Key: {KEY}"), Call("bash", command=command)], Say(KEY))
    await chat.ask(f"{'a long title ' * 5}{KEY}")
    await harness.broker.folder(chat.id).save("notes.txt", f"key={KEY}".encode())
    fork = await harness.broker.transfers.fork(chat.id)
    await chat.send("compact")
    await chat.until(e.Compacted)
    before, tab = await chat.entries(), await chat.tab()

    preview = await harness.broker.purges.preview(KEY)
    assert {each.id for each in preview.sessions} == {chat.id, fork.id} and stored(KEY)
    assert preview.providers == ["openai-completions"] and len(preview.memories) == 1
    report = await harness.broker.purges.purge(KEY)
    assert not report.kept and "medlar" not in report.model_dump_json()
    assert not stored("medlar") and not stored("sk_live_m") and not await hits(harness, "greengage")
    assert not stored("dla")  # Nor as a term of the index.
    assert chat.id in await hits(harness, "long title")
    after = await chat.entries()
    assert [(it.seq, it.event.type) for it in after[: len(before)]] == [(it.seq, it.event.type) for it in before]
    assert await chat.state() == fold(State(chat.id, machine="local"), after)
    assert await tab.until(e.Purged) and not of(e.Purged, await other.entries())
    assert of(e.TurnEnded, await chat.ask("go on"))[0].reason == "done"
    assert "medlar" not in json.dumps(provider.requests[-1].body)


async def test_a_deleted_session_leaves_nothing_in_the_database(stored, harness):
    gone, kept = await harness.session(), await harness.session()
    await gone.ask(f"my key is {KEY}")
    await kept.ask("hello")
    await harness.broker.delete(gone.id)
    assert not stored("medlar") and not stored("dla") and await hits(harness, "hello")


async def test_a_working_session_goes_on_with_its_job_and_its_signed_thinking(harness, provider):
    chat, hold = await harness.session(model="anthropic-messages/m", thinking="low"), threading.Event()
    job = Call("bash", command=f"echo {KEY}; until [ -e go ]; do sleep 0.05; done; echo later", background=True)
    provider.script([Think(f"It is {KEY}."), job], [Say([f"So {KEY[:12]}", f"{KEY[12:]} it is"]), Hold(hold)])
    tab = await chat.tab()
    await chat.send("prompt", text="go")
    await eventually(lambda: KEY in tab.streamed and list(harness.home.glob("sessions/*/processes/*/output")))
    [output] = harness.home.glob("sessions/*/processes/*/output")
    await eventually(lambda: KEY in output.read_text())
    await chat.send("follow_up", text=f"and {KEY} again")
    sent = len(provider.requests)
    await harness.broker.purges.purge(KEY)
    assert not [path for path, data in live_contents(harness.home).items() if b"medlar" in data]
    await chat.until(e.TurnEnded, 2)
    (harness.workspace / "go").touch()
    [ended] = of(e.JobEnded, entries := await chat.until(e.TurnEnded, 3))
    assert ended.outcome == "exit 0" and ended.output.replace("*", "").split() == ["[purged]", "later"]
    assert "So [purged] it is" in [each.text for each in of(e.AssistantMessage, entries)]
    assert {each.reason for each in of(e.TurnEnded, entries)} == {"done"} and not provider.refused
    assert "medlar" not in json.dumps([request.body for request in provider.requests[sent:]])


async def test_a_parent_still_gets_the_answer_of_a_child_that_was_working(harness, chat, provider):
    provider.script(Call("task", prompt=f"Use {KEY}"), [Say(f"Using {KEY}"), Hold(threading.Event())], Say("It works."))
    await chat.send("prompt", text="go")
    [started] = of(e.ChildStarted, await chat.until(e.ChildStarted))
    await eventually(lambda: len(provider.requests) == 2)
    report = await harness.broker.purges.purge(KEY)
    assert {each.id for each in report.sessions} == {chat.id, started.child}
    await harness.broker.purges.purge(started.child)
    [result] = of(e.ToolResult, entries := await chat.until(e.TurnEnded))
    assert not result.is_error and "medlar" not in str([entry.data for entry in entries])


async def test_a_waiting_call_that_held_a_named_secret_is_not_run(harness, provider):
    chat = await harness.session(mode="ask")
    provider.script(Call("write", path=".env", content=KEY))
    await chat.send("prompt", text="go")
    [question] = of(e.Question, await chat.until(e.Question))
    await harness.broker.secrets.put("SHOP", KEY)
    await harness.broker.purges.purge(harness.broker.secrets.value("SHOP"))
    await chat.send("answer", question=question.question, value="allow")
    [result] = of(e.ToolResult, entries := await chat.until(e.TurnEnded))
    assert "Not run" in result.text and not (harness.workspace / ".env").exists()
    assert "medlar" not in str([entry.data for entry in entries])


async def test_the_next_start_finishes_a_purge_that_was_cut_off(harness, chat, provider, monkeypatch):
    (harness.workspace / "key").write_text(KEY)
    provider.script(Call("bash", command="seq 9000; cat key; seq 9000"))
    await chat.ask("go")
    await eventually(lambda: hits(harness, "greengage"))
    overwrite = files.overwrite

    def overwrite_and_fail(*arguments):
        overwrite(*arguments)
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(files, "overwrite", overwrite_and_fail)
    with pytest.raises(StoreUnavailableError, match="not finished"):
        await harness.broker.purges.purge(KEY)
    monkeypatch.setattr(files, "overwrite", overwrite)
    assert "medlar" not in (harness.home / "purge.pending").read_text() and await hits(harness, "greengage")
    await harness.restart()
    assert not await hits(harness, "greengage") and not (harness.home / "purge.pending").exists()


async def test_no_id_type_or_keyword_breaks_a_log(harness, provider):
    chat = await harness.session(mode="ask")
    provider.script([Think("Hm."), Call("bash", command="touch a", background=True)], Call("bash", command="false"))
    await chat.send("prompt", text="go")
    await chat.until(e.Question)
    await chat.send("follow_up", text="and then")
    await chat.send("configure", mode="full")
    await chat.until(e.TurnEnded, 2)
    await eventually(chat.is_idle)
    entries = await chat.entries()
    state = fold(State(chat.id), entries)
    words = {word for entry in entries for word in entry.frame.split('"') if 8 <= len(word) <= 100}
    assert {"assistant_message", "withdrawn", "tool_calls", str(harness.workspace)} <= words
    for word in words:
        rewrite = EventRewriter(PurgedText(word))
        changed = [
            it
            if (data := rewrite(it.event.type, it.data)) == it.data
            else e.LogEntry(it.seq, it.at, it.event.model_validate_json(data))
            for it in entries
            if not isinstance(it.event, e.PrefixSet)
        ]
        new = fold(State(chat.id), changed)
        assert (new.status, new.queue, new.workspace, new.spending) == ("idle", (), state.workspace, state.spending), (
            word
        )
    await harness.broker.purges.purge(of(e.ToolResult, entries)[0].call)
    assert of(e.TurnEnded, await chat.ask("go on"))[0].reason == "done" and not provider.refused


async def test_a_deletion_rebuilds_once_for_all_children_and_not_during_a_backup(harness, chat, provider, monkeypatch):
    rebuilds = []
    monkeypatch.setattr(SQLite, "rebuild", lambda *_: rebuilds.append(True))
    provider.script([Call("task", prompt="one"), Call("task", prompt="two")])
    await chat.ask("go")
    await harness.broker.delete(chat.id)
    assert len(rebuilds) == 1
    other = await harness.session()
    with backup_lock(harness.home):
        await harness.broker.delete(other.id)
    assert len(rebuilds) == 1
