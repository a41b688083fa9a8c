"""The modes `ask` and `read_only`, and stored rules."""

import pytest

from broker.errors import ConflictError, RequestError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.modes import Turn, bash, require_sandbox, use
from tests.support.provider import Call


def write(path, content="x\n"):
    return Call("write", path=path, content=content)


def edit(path, old, new):
    return Call("edit", path=path, edits=[{"oldText": old, "newText": new}])


async def test_approvals_wait_through_a_restart_and_are_answered_in_any_order(harness, provider):
    session, long_line = await harness.session(mode="ask"), "y" * 3000 + " the end"
    turn = await Turn.start(
        session, bash("echo ran >> log # \u202e\xa0"), write("a.txt", long_line), Call("read", path=".")
    )
    command, diff = await turn.question(), await turn.question()
    assert command.text == "Run a command\necho ran >> log # ⟨U+202E⟩⟨U+00A0⟩"
    assert diff.text.startswith("Create a.txt\n") and f"\n+{long_line}\n" in diff.text
    await harness.restart()
    await turn.answer(diff, "deny", reason="Not that file")
    state = await session.state()
    assert state.status == "waiting" and state.turn.questions == (command,) and not list(harness.workspace.iterdir())
    await turn.answer(command, "allow")
    with pytest.raises(ConflictError):
        await turn.answer(command, "deny")
    ran, denied, listing = await turn.results()
    assert not ran.is_error and listing.text.split() == ["log"] and (harness.workspace / "log").read_text() == "ran\n"
    assert denied.is_error and denied.details == {"outcome": "denied"} and "Not that file" in provider.requests[-1].text


async def test_an_approval_holds_only_for_the_diff_that_was_shown(harness):
    session, file = await harness.session(mode="ask"), harness.workspace / "real.txt"
    file.write_text("one\n")
    (harness.workspace / "link").symlink_to(file)
    turn = await Turn.start(session, write("link", "two\n"), edit("link", "two", "three"), edit("link", "nowhere", ""))
    first = await turn.question()
    assert first.text.startswith("Replace real.txt\n") and first.text.endswith("-one\n+two\n")
    file.write_text("the person's work\n")
    await turn.answer(first, "allow")
    again = await turn.question()
    assert again.text.endswith("-the person's work\n+two\n") and file.read_text() == "the person's work\n"
    await turn.answer(again, "allow")
    following = await turn.question()
    assert following.text.endswith("-two\n+three\n")
    await turn.answer(following, "allow")
    assert [each.is_error for each in await turn.results()] == [False, False, True] and file.read_text() == "three\n"
    file.write_text("z" * 600_000)
    assert "over 500,000 characters" in (await use(session, write("link")))[0].text


async def test_a_rule_holds_in_its_session_or_workspace_until_it_is_revoked(harness):
    (harness.workspace / "other").mkdir()
    session, sibling = await harness.session(mode="ask"), await harness.session(mode="ask")
    elsewhere = await harness.session(mode="ask", workspace="other")
    turn = await Turn.start(session, bash("seq 1"), bash("seq 2"), bash("seq 3; touch x"), write("docs/a.md"))
    one, _two, chained, written = [await turn.question() for _ in range(4)]
    offered = [each.approval.rule for each in (one, chained, written)]
    assert offered == ["bash(seq 1)", "bash(seq 3), bash(touch x)", "write(docs/**)"]
    for value, rule in [("allow", "write"), ("allow", "bash(a | b)"), ("deny", "bash")]:
        with pytest.raises(RequestError):
            await turn.answer(one, value, remember="session", rule=rule)
    await turn.answer(one, "allow", remember="session", rule="Bash(seq:*)")
    assert (await session.state()).turn.questions == (chained, written)
    await turn.answer(written, "allow", remember="workspace")
    await turn.answer(chained, "deny")
    assert [each.is_error for each in await turn.results()] == [False, False, True, False]

    async def asks(session, call):
        turn = await Turn.start(session, call)
        await turn.answer(await turn.question(), "deny")
        return (await turn.results())[0].is_error

    await harness.restart()
    assert not any(each.is_error for each in await use(session, bash("seq 4")) + await use(sibling, write("docs/b")))
    (harness.workspace / "docs" / "out").symlink_to(harness.workspace / "other")
    assert await asks(sibling, bash("seq 5")) and await asks(sibling, write("docs/out/c"))
    assert await asks(elsewhere, write("docs/b"))
    await harness.broker.delete(session.id)
    [rule] = harness.broker.permissions.rules
    await harness.broker.permissions.revoke(rule.id)
    assert await asks(sibling, write("docs/d"))


@pytest.mark.parametrize(("mode", "runs"), [("full", True), ("read_only", False)])
async def test_a_new_mode_settles_what_is_waiting(harness, mode, runs):
    session = await harness.session(mode="ask")
    turn = await Turn.start(session, write("a"))
    await turn.question()
    await session.send("configure", mode=mode)
    [result] = await turn.results()
    assert (harness.workspace / "a").exists() == runs != result.is_error
    assert [each.value for each in of(e.Answered, await session.entries())] == ["withdrawn"]


async def test_a_stop_runs_nothing_that_was_waiting(harness):
    session = await harness.session(mode="ask")
    turn = await Turn.start(session, write("a"))
    question = await turn.question()
    await session.send("abort")
    assert (await turn.results())[0].is_error and not list(harness.workspace.iterdir())
    with pytest.raises(ConflictError):
        await turn.answer(question, "allow", remember="workspace")
    assert not harness.broker.permissions.rules


async def test_read_only_lets_bash_look_and_binds_the_agent_alone(harness):
    require_sandbox()
    (harness.workspace / "a").write_text("hello\n")
    session = await harness.session(mode="read_only")
    calls = Call("read", path="a"), bash("cat a; grep -c : /proc/net/dev; touch b")
    read, looked, *changes = await use(session, *calls, write("c"), Call("skill", action="delete", name="x"))
    assert "hello" in read.text and looked.text.startswith("hello\n1\n") and "Read-only file system" in looked.text
    assert all(each.text.startswith("Refused: this session is read-only") for each in changes)
    await session.send("shell", command="touch mine")
    await session.until(e.JobEnded)
    assert sorted(path.name for path in harness.workspace.iterdir()) == ["a", "mine"]


async def test_a_rule_that_does_not_cover_its_own_call_is_refused(harness):
    turn = await Turn.start(await harness.session(mode="ask"), bash("seq 1"))
    question = await turn.question()
    with pytest.raises(RequestError, match=r"does not cover this call. This one does: bash\(seq 1\)"):
        await turn.answer(question, "allow", remember="workspace", rule="bash(ls:*)")
    assert not harness.broker.permissions.rules


async def test_after_a_restart_a_cell_says_which_step_was_not_done(harness, provider):
    turn = await Turn.start(await harness.session(mode="ask"), Call("browser", action="exec", code="tabs()\npin()"))
    await turn.question()
    await harness.restart()
    [result] = await turn.results()
    assert result.is_error and result.details == {"outcome": "restart: not done from step 2 on"}
    assert "Not done:\\nUse browser: pin" in provider.requests[-1].text
