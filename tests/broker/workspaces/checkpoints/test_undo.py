"""Checkpoints around real turns, and what follows a rewind."""

import threading

import pytest

from broker.agent import undo
from broker.errors import RequestError
from broker.protocol import events as e
from broker.workspaces.checkpoints import capture
from tests.support.harness import of
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Hold, Say
from tests.support.undo import bash, changed, prompt_in, reviewed, rewind, texts, turn, write
from tests.support.waiting import eventually
from tests.support.workspaces import contents, fill


@pytest.mark.parametrize(
    ("spoil", "note"),
    [
        (lambda patch, root: patch.setenv("HOME", str(root)), "home folder"),
        (lambda patch, root: patch.setattr(capture, "MAX_FILES", 1), "over 1 files"),
        (lambda patch, root: patch.setattr(capture, "MAX_NEW_BYTES", 1), "1 B to copy"),
        (lambda patch, root: patch.setattr(capture, "SCAN_SECONDS", 0), "took over"),
    ],
)
async def test_a_checkpoint_that_fails_leaves_a_note_and_the_next_turn_tries_again(
    harness, chat, monkeypatch, spoil, note
):
    root = harness.workspace
    fill(root, {"a": b"1", "b": b"2"})
    spoil(monkeypatch, root)
    unrecorded = await turn(chat, bash("touch c"))
    assert note in (await reviewed(chat)).note
    with pytest.raises(RequestError, match=f"{note}.*conversation alone"):
        await rewind(chat, unrecorded)
    monkeypatch.undo()
    await turn(chat, bash("touch d"), write("a"))
    assert await changed(chat) == {"a": "modified", "d": "added"}
    assert note in (await rewind(chat, unrecorded)).note
    assert texts(root) == {"a": "1", "b": "2", "c": ""}


async def test_what_write_replaces_is_held_where_the_folder_cannot_be(harness, chat, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.workspace))
    fill(harness.workspace, {".bashrc": b"mine"})
    await rewind(chat, await turn(chat, write(".bashrc")))
    assert texts(harness.workspace) == {".bashrc": "mine"}


async def test_without_git_a_file_that_was_never_read_is_not_replaced(harness, chat, provider, monkeypatch):
    monkeypatch.setenv("PATH", str(harness.home))
    fill(harness.workspace, {"a": b"mine"})
    provider.script(write("a"), Call("read", path="a"), write("a"))
    assert [result.is_error for result in of(e.ToolResult, await chat.ask("write"))] == [True, False, False]
    assert "git is not installed" in (await reviewed(chat)).note


async def test_changes_are_those_of_turns_and_a_revert_can_be_undone(harness, chat, provider):
    provider.script(write("a", "1"), Say("One."), write("a", "2"), write("b"), Say("Two."))
    first = prompt_in(await chat.ask("first"))
    fill(harness.workspace, {"mine": b"the person's"})
    second = prompt_in(await chat.ask("second"))
    assert await changed(chat, first) == {"a": "added"}
    assert await changed(chat, second) == {"a": "modified", "b": "added"}
    assert await changed(chat) == {"a": "added", "b": "added"}

    before = contents(harness.workspace)
    await chat.send("revert", seq=second, path="a")
    await chat.until(e.Restored)
    assert contents(harness.workspace) == before | {"a": (b"1", False)}
    for path in ("a", "../a", "nothing"):
        with pytest.raises(RequestError, match="already as it was"):
            await chat.send("revert", seq=second, path=path)
    await chat.ask("third")
    assert "put the file 'a' back" in provider.requests[-1].text
    await chat.send("revert", seq=await chat.latest(e.Reverted), path="a")
    await chat.until(e.Restored, 2)
    assert contents(harness.workspace) == before


async def test_a_steering_message_and_a_stopped_turn_have_their_checkpoints(harness, chat, provider):
    provider.script(write("a"), [Say("Wait"), Hold(release := threading.Event())], write("b"))
    provider.script([Say("More"), Hold(threading.Event())])
    await chat.send("prompt", text="start")
    await eventually(lambda: len(provider.requests) == 2)
    await chat.send("steer", text="also b")
    await chat.send("steer", text="and quickly")
    release.set()
    await eventually(lambda: len(provider.requests) == 4)
    last = prompt_in(await chat.entries())
    steer = last - 1  # The two came in together.
    with pytest.raises(RequestError, match="is working"):
        await chat.rewind(steer)

    beside = await harness.session()
    await chat.send("abort")
    await chat.until(e.TurnEnded)
    assert await changed(chat, last) == {"b": "added"}

    provider.script([Say("Busy"), Hold(threading.Event())])
    await beside.send("prompt", text="work here too")
    await eventually(lambda: len(provider.requests) == 5)
    preview = await undo.preview(harness.store, harness.checkpoints, await chat.state(), steer)
    assert [session.id for session in preview.neighbours] == [beside.id]
    await chat.rewind(steer, files=True)
    assert list(contents(harness.workspace)) == ["a"]
    await chat.ask("go on")
    assert "also b" not in provider.requests[-1].text


async def test_every_mode_has_its_way_back_and_a_sandboxed_agent_cannot_reach_it(harness, provider):
    root = harness.workspace
    harness.home = harness.home.rename(root / ".moorage")
    fill(root, {"a": b"0"})
    chat = await harness.session(mode="read_only", sandbox="offline")
    provider.script(write("a"), Call("bash", command="echo 1 > a"))
    looked = prompt_in(await chat.ask("look"))
    assert await changed(chat) == {}

    await chat.send("configure", mode="ask")
    provider.script(write("a", "2"), Call("bash", command="rm -rf .moorage/* a; echo 3 > b"))
    await chat.send("prompt", text="work")
    for count in (1, 2):
        question = of(e.Question, entries := await chat.until(e.Question, count))[-1]
        with pytest.raises(RequestError, match="is working"):
            await chat.rewind(looked)
        await chat.send("answer", question=question.question, value="allow")
    await chat.until(e.TurnEnded, 2)
    assert await changed(chat, prompt_in(entries)) == {"a": "deleted", "b": "added"}

    await chat.send("configure", mode="read_only")  # It binds the agent, not the person.
    await chat.rewind(looked, files=True)
    assert sorted(path.name for path in root.iterdir()) == [".moorage", "a"] and (root / "a").read_bytes() == b"0"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.slow
async def test_search_compaction_and_context_follow_the_branch_and_what_was_spent_stays(harness, provider, database):
    async def found(word):
        return bool((await harness.store.search(word, limit=5)).sessions)

    harness.options["database_url"] = shared_postgres().new_database() if database == "postgresql" else None
    chat = await harness.session()
    provider.side = lambda request: Say("The summary.")
    await chat.ask("aardvark " + "filler " * 3000)
    await chat.until(e.Titled)
    early = await chat.state()
    provider.script(write("made"))
    mistake = prompt_in(await chat.ask("narwhal"))
    await chat.send("compact")
    await chat.until(e.Compacted)
    late = await chat.state()

    rewound = await chat.rewind(mistake, files=True)
    assert not contents(harness.workspace)
    state = await chat.state()
    assert (state.context_from, state.context_tokens) == (0, early.context_tokens)
    assert state.spending == late.spending
    assert await found("aardvark") and not await found("narwhal")
    await chat.ask("okapi")
    assert [word in provider.requests[-1].text for word in ("filler", "narwhal", "The summary.")] == [
        True,
        False,
        False,
    ]
    with pytest.raises(RequestError, match="already gone back"):
        await chat.rewind(mistake)

    await harness.restart()
    await chat.rewind(rewound, files=True)
    assert list(contents(harness.workspace)) == ["made"]
    assert (await chat.state()).context_tokens == late.context_tokens
    assert await found("narwhal") and not await found("okapi")
    await chat.ask("next")
    assert "The summary." in provider.requests[-1].text and "okapi" not in provider.requests[-1].text


async def test_a_resend_waits_for_the_files_acts_once_and_keeps_its_attachments(harness, chat, provider):
    attached = await harness.broker.folder(chat.id).save("notes.txt", b"notes")
    provider.script(write("a"), Say("Done."), Call("read", path="a"))
    seq = prompt_in(await chat.ask("first", attachments=[attached.name]))
    for wrong, reason in [
        ({"model": "no/such"}, "no/such"),
        ({"seq": 1}, "user_message"),
    ]:
        with pytest.raises(RequestError, match=reason):
            await chat.send("rewind", **{"seq": seq, **wrong})
    for _ in range(2):
        await chat.send("rewind", id="once", seq=seq, files=True, text="second")
    await chat.until(e.TurnEnded, 2)
    entries = await chat.entries()
    assert [(it.text, it.attachments) for it in of(e.UserMessage, entries)] == [("second", (attached,))]
    assert [result.is_error for result in of(e.ToolResult, entries)] == [True]


async def test_a_title_goes_and_comes_back_with_the_first_message(chat, provider):
    provider.side = lambda request: [Say("Too late"), Hold(release)]
    release = threading.Event()
    seq = prompt_in(await chat.ask("first"))
    await eventually(lambda: provider.side_requests)
    rewound = await chat.rewind(seq, text="second")
    release.set()
    await chat.until(e.Consulted)
    await eventually(lambda: chat.id not in chat.harness.broker._sessions.runners)
    assert (await chat.state()).title == "second"
    await chat.rewind(rewound)
    assert (await chat.state()).title == "first"


async def test_without_checkpoints_turns_work_and_the_conversation_alone_goes_back(harness, provider):
    harness.options["checkpoints"] = False
    chat = await harness.session()
    assert "turned off" in (await reviewed(chat)).note
    provider.script(write("a"))
    seq = prompt_in(await chat.ask("write"))
    with pytest.raises(RequestError, match=r"turned off.*conversation alone"):
        await chat.rewind(seq, files=True)
    await chat.rewind(seq)
    assert not of(e.UserMessage, await chat.entries()) and list(contents(harness.workspace)) == ["a"]
