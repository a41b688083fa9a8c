"""Named secrets in whole sessions: who gets one, and where its value never shows."""

import base64
import io
import json
import os

import pytest

from broker.errors import ConflictError, RequestError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.modes import Turn, bash, require_sandbox, use
from tests.support.provider import Call, Say, Think
from tests.support.secrets import VALUE
from tests.support.terminals import files_with, terminal
from tests.support.waiting import eventually
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.errors import ToolError

LENGTH = 'echo "length ${#KEY}"'


@pytest.fixture
async def session(harness):
    session = await harness.session()
    await harness.broker.secrets.put("KEY", f" {VALUE}\n")
    return session


def assert_nowhere(harness, *seen):
    sent = json.dumps([request.body for request in harness.provider.requests])
    assert "greengage" not in sent + "".join(item.frame for item in seen)
    assert not files_with(harness.home, "greengage")


async def test_a_command_gets_what_it_names_once_that_is_allowed_for_the_project(harness, session, monkeypatch):
    monkeypatch.setenv("EXPORTED", VALUE)
    unnamed, missing = await use(session, bash('echo "${#KEY} ${#EXPORTED}"'), bash("true", secrets=["OTHER"]))
    assert unnamed.text == "0 0" and "stored: KEY" in missing.text and "KEY" in harness.provider.requests[0].text

    turn = await Turn.start(session, bash(LENGTH, secrets=["KEY"]))
    await turn.answer(await turn.question(), "deny")
    assert (await turn.results())[0].details == {"outcome": "denied"}

    await session.send("configure", mode="ask")
    turn = await Turn.start(session, bash(LENGTH, secrets=["KEY"]))
    question = await turn.question()
    assert question.text == f"Run a command with the secret KEY\n{LENGTH}"
    await harness.restart()
    await turn.answer(question, "allow")
    assert (await turn.results())[0].text == f"length {len(VALUE)}"

    turn = await Turn.start(session, bash("echo hello", secrets=["KEY"]))  # It does not count as only looking.
    await turn.answer(await turn.question(), "deny")
    await turn.results()

    other = await harness.session()
    await use(other, bash(LENGTH, secrets=["KEY"], background=True))
    assert of(e.JobEnded, await other.until(e.JobEnded))[0].output == f"length {len(VALUE)}\n"
    await eventually(other.is_idle)
    await harness.broker.secrets.revoke("KEY", (await other.state()).project_folder)
    turn = await Turn.start(await harness.session(), bash(LENGTH, secrets=["KEY"]))
    assert (await turn.question()).approval.secrets == ("KEY",)


async def test_output_is_masked_on_disk_and_live_even_while_no_server_runs(harness, session):
    await harness.broker.secrets.allow(["KEY"], (await session.state()).project_folder)
    command = """printf 'Ready? gr'; until [ -e go ]; do sleep 0.02; done
    printf ' %s' "${KEY:0:12}"; sleep 0.05; echo "${KEY:12}"; echo "$KEY" | base64; touch done; printf green"""
    tab, turn = await session.tab(), await Turn.start(session, bash(command, secrets=["KEY"]))
    await eventually(lambda: "".join(each.text for each in of(e.ToolOutput, tab.seen)) == "Ready? gr")
    await harness.stop()
    (harness.workspace / "go").touch()
    await eventually((harness.workspace / "done").exists)
    assert_nowhere(harness)
    await harness.start()
    assert (await turn.results())[0].text == "Ready? gr [secret:KEY]\n[secret:KEY:base64]Cg==\ngreen"


async def test_a_sandboxed_command_gets_its_secret_and_no_command_line_holds_it(harness, session):
    require_sandbox()
    await session.send("configure", sandbox="workspace")
    await harness.broker.secrets.allow(["KEY"], (await session.state()).project_folder)
    [result] = await use(session, bash(f"{LENGTH}; cat /proc/[0-9]*/cmdline", secrets=["KEY"]))
    assert result.text.startswith(f"length {len(VALUE)}") and "[secret:" not in result.text


async def test_a_value_is_masked_wherever_it_turns_up(harness, session, provider, tmp_path):
    (outside := tmp_path / "keys").write_text(f"KEY={VALUE}\n")
    tab = await session.tab()
    calls = [
        Call("read", path=str(outside)),
        bash(f"grep --color=always 4711 {outside} | cat; echo {VALUE}"),
        terminal("open", command=f"cat {outside}"),
    ]
    provider.script([Think(["I see ", VALUE[:5], VALUE[5:]]), *calls], Say([f"It is {VALUE[:9]}", VALUE[9:], " gre"]))
    entries = await session.ask(f"my key is {VALUE}")
    await harness.broker.update(session.id, title="x" * 185 + VALUE)
    read, refused, screen = of(e.ToolResult, entries)
    assert read.text == "KEY=[secret:KEY]\n" and "KEY=[secret:KEY]" in screen.text
    assert 'secrets=["KEY"]' in refused.text and of(e.TurnEnded, entries)[0].reason == "done"
    assert tab.streamed == "It is [secret:KEY] gre"
    assert_nowhere(harness, *tab.seen)


async def test_a_tools_progress_and_saved_text_are_masked(harness):
    @tool(Traits("read"))
    async def report(context) -> Result:
        """Reports."""
        for piece in ("Got ", VALUE[:10], VALUE[10:]):
            context.progress(piece)
        await context.save_artifact("whole.txt", VALUE.encode(), "text/plain")
        raise ToolError(f"{VALUE} was refused")

    harness.tools.append(report)
    session = await harness.session()
    await harness.broker.secrets.put("KEY", VALUE)
    tab = await session.tab()
    assert (await use(session, Call("report")))[0].text == "[secret:KEY] was refused"
    assert "".join(each.text for each in of(e.ToolOutput, tab.seen)) == "Got [secret:KEY]"
    assert_nowhere(harness, *tab.seen)


async def test_the_persons_own_command_runs_as_typed_and_is_logged_masked(harness, session, tmp_path):
    await session.send("shell", command=f"echo {VALUE} | tee {tmp_path}/keys")
    assert of(e.JobEnded, await session.until(e.JobEnded))[0].output == "[secret:KEY]\n"
    assert (tmp_path / "keys").read_text() == f"{VALUE}\n"
    assert_nowhere(harness)
    with pytest.raises(RequestError, match="placeholder"):
        await session.send("shell", command="echo [secret:KEY]")


async def test_a_secret_with_hosts_goes_to_no_command(harness, session):
    secrets = harness.broker.secrets
    await secrets.allow(["KEY"], (await session.state()).project_folder)
    await secrets.put("KEY", None, ["shop.test"])
    assert (await secrets.put("KEY", VALUE)).hosts == ("shop.test",)
    assert "no command gets KEY" in (await use(session, bash(LENGTH, secrets=["KEY"])))[0].text
    with pytest.raises(RequestError, match="has hosts"):
        await session.send("shell", command=f"echo {VALUE}")


async def test_the_agent_asks_for_a_secret_and_the_answer_never_enters_the_log(harness):
    session = await harness.session()
    turn = await Turn.start(session, Call("ask", question="For the shop", secret="KEY"), bash(LENGTH, secrets=["KEY"]))
    question = await turn.question()
    await harness.restart()
    with pytest.raises(RequestError):
        await turn.answer(question, VALUE)
    await harness.broker.secret_answers.give(session.id, question.question, VALUE, [])
    with pytest.raises(ConflictError):
        await harness.broker.secret_answers.give(session.id, question.question, "from a second tab", [])
    asked, ran = await turn.results()
    assert "has stored KEY" in asked.text and ran.text == f"length {len(VALUE)}"
    assert_nowhere(harness)


async def test_a_value_from_before_it_was_a_secret_is_neither_sent_nor_exported_nor_imported(harness, provider):
    async def export():
        return "".join([part async for part in harness.broker.queries.export(await session.state())])

    session = await harness.session()
    await use(session, bash(f"seq 20000; echo {VALUE}"))
    before = await export()
    await harness.broker.secrets.put("KEY", VALUE)
    provider.script(Say("Fine."))
    await session.ask("go on")
    assert "greengage" not in json.dumps(provider.requests[-1].body)
    lines = [json.loads(line) for line in (await export()).splitlines()]
    files = b"".join(base64.b64decode(line["data"]) for line in lines if line["type"] == "file")
    assert "greengage" not in str(lines) and files.endswith(b"20000\n[secret:KEY]\n")
    imported = await harness.broker.transfers.import_file(io.BytesIO(before.encode()))
    assert "greengage" not in str([entry.data for entry in await harness.store.entries(imported.session.id, limit=99)])


async def test_a_value_that_also_names_the_workspace_or_a_mode_breaks_no_session(harness):
    await harness.start()
    await harness.broker.secrets.put("A", "workspace")
    await harness.broker.secrets.put("B", "read_only")
    session = await harness.session(mode="read_only")
    assert not (await use(session, Call("read", path=".")))[0].is_error
    await harness.restart()
    state = await session.state()
    assert (state.workspace, state.mode) == (os.path.realpath(harness.workspace), "read_only")


async def test_what_cannot_be_a_secret_and_one_whose_key_is_lost(harness, session):
    for name, value, hosts in [
        ("1ST", VALUE, ()),
        ("LD_PRELOAD", VALUE, ()),
        ("NEW", "short", ()),
        ("NEW", None, ()),
        ("NEW", "a zero \0 inside", ()),
        ("DATABASE_URL", "DATABASE", ()),
        ("NEW", VALUE, ["*"]),
    ]:
        with pytest.raises(RequestError):
            await harness.broker.secrets.put(name, value, hosts)
    (harness.home / "secrets.key").unlink()
    await harness.restart()
    assert [(info.name, info.is_readable) for info in harness.broker.secrets.all()] == [("KEY", False)]
    assert "no secret KEY" in (await use(session, bash(LENGTH, secrets=["KEY"])))[0].text
    assert (await harness.broker.secrets.put("KEY", VALUE)).is_readable


async def test_updating_a_skill_keeps_the_value_in_its_text(harness, session):
    await use(session, Call("skill", action="create", name="ship", description="Ships.", body="Use X.", tools=["read"]))
    [file] = harness.home.glob("skills/ship/SKILL.md")
    file.write_text(file.read_text().replace("Use X.", f"Use {VALUE} once."))
    [result] = await use(session, Call("skill", action="update", name="ship", body="Use [secret:KEY] twice."))
    assert not result.is_error and f"Use {VALUE} twice." in file.read_text()
