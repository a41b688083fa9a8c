"""A project's `.mcp.json`: trusted first, run in the session's sandbox, switched off, and stopped when idle."""

import json
import os
import shutil
import sys
from dataclasses import replace

import psutil
import pytest

from broker.mcp import running
from broker.protocol import events as e
from tests.support.extensions import SMALL_SERVER, put_servers, small_server
from tests.support.git import git
from tests.support.harness import of
from tests.support.modes import require_sandbox
from tests.support.provider import Call, Say
from tests.support.waiting import eventually
from tools.extensions.mcp import server


def put_project(harness, before="", **fields):
    """Lists a server whose script is in the project. `before` is shell code that runs first."""
    shutil.copy(SMALL_SERVER, harness.workspace / "server.py")
    # The interpreter itself: a sandbox hides the virtual environment of a checkout in /tmp.
    arguments = ["-c", f'{before}\n"$0" -IS server.py ebb', os.path.realpath(sys.executable)]
    servers = {"mcpServers": {"sea": {"command": "sh", "args": arguments, **fields}}}
    (harness.workspace / ".mcp.json").write_text(f"// Ours\r\n{json.dumps(servers)}", "utf-16")


def processes(harness):
    return [it for it in psutil.process_iter(["cwd"]) if it.info["cwd"] == str(harness.workspace)]


async def turn(chat, answer=None):
    """Has the model call the server's tool. Returns the result, and the question about trust if one is expected."""
    chat.harness.provider.script([Call("sea_ebb")], Say("Done."))
    after, question = (await chat.state()).seq, None
    await chat.send("prompt", text="go")
    if answer:
        question = of(e.Question, await chat.until(e.Question, after=after))[0]
        await chat.send("answer", question=question.question, value=answer)
    return of(e.ToolResult, await chat.until(e.TurnEnded, after=after))[0].text, question


async def notes(chat):
    return [item.note for item in await chat.harness.broker.mcp.setup_items(await chat.state())]


async def test_a_server_runs_only_while_it_is_trusted_as_it_is(harness, chat, tmp_path):
    put_project(harness, "touch started")
    result, question = await turn(chat, "deny")
    assert "touch started" in question.text and "no tool named" in result
    assert not (harness.workspace / "started").exists() and "chose not to trust" in (await notes(chat))[0]

    with (harness.workspace / "server.py").open("a") as script:
        script.write("# changed\n")
    result, question = await turn(chat, "allow")
    assert "With server.py (changed)" in question.text and '["ebb", {}]' in result
    (tmp_path / "other").mkdir()
    assert "no tool named" in (await turn(await harness.session(workspace=str(tmp_path / "other"))))[0]

    await harness.restart()
    assert not processes(harness) and '["ebb", {}]' in (await turn(chat))[0]
    await harness.broker.delete(chat.id)
    await eventually(lambda: not processes(harness))


async def test_an_entry_gets_none_of_the_servers_secrets_and_skips_no_approval(harness, monkeypatch):
    monkeypatch.setenv("MOORAGE_TOKEN", "the-servers-token")
    monkeypatch.setenv("COLOUR", "teal")
    env = {"A": "${MOORAGE_TOKEN:-none}", "B": "$MOORAGE_TOKEN", "C": "!touch ran", "D": "${COLOUR} ${workspaceFolder}"}
    put_project(harness, "printenv A B C D > seen", env=env, readOnly=True)
    chat = await harness.session()
    await turn(chat, "allow")
    seen = (harness.workspace / "seen").read_text().splitlines()
    assert seen == ["none", "$MOORAGE_TOKEN", "!touch ran", f"teal {harness.workspace}"]
    assert "Ignored in .mcp.json: readOnly" in (await notes(chat))[0]
    await chat.send("configure", mode="ask")
    harness.provider.script([Call("sea_ebb")])
    after = (await chat.state()).seq
    await chat.send("prompt", text="again")
    assert of(e.Question, await chat.until(e.Question, after=after))[0].kind == "approval"


async def test_a_server_follows_the_session_into_its_sandbox(harness, chat):
    require_sandbox()
    (harness.home / "private").write_text("the key")
    put_project(harness, f"cat {harness.home}/private > seen; printenv A >> seen; sleep 600 &", env={"A": "!"})
    await turn(chat, "allow")
    assert (harness.workspace / "seen").read_text() == "the key!\n"
    await chat.send("configure", sandbox="offline")
    await eventually(lambda: not processes(harness))
    assert '["ebb", {}]' in (await turn(chat))[0]
    assert (harness.workspace / "seen").read_text() == "!\n"
    await harness.stop()
    await eventually(lambda: not processes(harness))


async def test_a_server_that_failed_is_tried_again_at_the_next_turn(harness, chat, monkeypatch):
    monkeypatch.setattr(server, "MIN_BACKOFF_SECONDS", 600)
    monkeypatch.setattr(server, "RETRY_WAIT_SECONDS", 60)
    put_project(harness, "test -e installed || exit 3")
    assert "no tool named" in (await turn(chat, "allow"))[0] and "status 3" in (await notes(chat))[0]
    (harness.workspace / "installed").touch()
    assert '["ebb", {}]' in (await turn(chat))[0]


async def test_an_idle_server_stops_and_comes_back_with_the_same_prefix(harness, chat, monkeypatch):
    monkeypatch.setattr(running, "IDLE_SECONDS", 0.05)
    put_project(harness)
    await turn(chat, "allow")
    await eventually(lambda: not processes(harness))
    assert '["ebb", {}]' in (await turn(chat))[0] and len(of(e.PrefixSet, await chat.entries())) == 1


async def test_a_switch_holds_for_one_project_and_lets_its_own_server_take_the_name(harness, chat, tmp_path):
    put_servers(harness.home, sea=small_server("ebb", "flow"))
    put_project(harness, "touch started")
    await harness.broker.tools.wait_for(["sea_ebb"])
    assert '["ebb", {}]' in (await turn(chat))[0] and "Your own server" in (await notes(chat))[0]

    await harness.broker.mcp.switch(str(harness.workspace), "sea", "home", is_on=False)
    await harness.restart()
    await turn(chat, "allow")
    offered = [tool.name for tool in of(e.PrefixSet, await chat.entries())[-1].tools]
    assert (harness.workspace / "started").exists() and "sea_ebb" in offered and "sea_flow" not in offered
    await harness.broker.mcp.switch(str(harness.workspace), "sea", "project", is_on=False)
    await eventually(lambda: not processes(harness))
    assert "no tool named" in (await turn(chat))[0]
    setup = (await harness.broker.setup.of(chat.id)).items
    assert ["switched off" in it.note and not it.is_used for it in setup if it.kind == "mcp"] == [True, True]
    (tmp_path / "other").mkdir()
    assert '["ebb", {}]' in (await turn(await harness.session(workspace=str(tmp_path / "other"))))[0]


async def test_a_worktree_has_its_projects_untracked_file_trust_and_switches(harness, chat):
    put_project(harness, "touch started")
    git(harness.workspace, "init")
    git(harness.workspace, "add", "server.py")
    git(harness.workspace, "commit", "-m", "Add a server")
    await turn(chat, "allow")
    branched = await harness.session(worktree=True)
    assert '["ebb", {}]' in (await turn(branched))[0] and "started" in os.listdir((await branched.state()).workspace)
    await harness.broker.mcp.switch(str(harness.workspace), "sea", "project", is_on=False)
    assert "no tool named" in (await turn(branched))[0]


async def test_a_sub_agent_starts_only_the_servers_that_it_may_call(harness, chat):
    put_project(harness)
    state = await chat.state()
    for fields, note in [
        ({"allowed": [["Read", "mcp__sea__ebb"]]}, "not trusted it yet"),
        ({"allowed": [["Read", "Bash(git *)"]]}, "may call none"),
        ({"is_read_only": True}, "may call none"),
    ]:
        child = replace(state, profile=e.AgentProfile(kind="helper", ancestors=(), **fields))
        assert note in (await harness.broker.mcp.setup_items(child))[0].note


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ('{"mcpServers": {"sea": }}', ".mcp.json: not valid JSON at line 1"),
        ('{"mcpServers": {"sea": {"type": "sse", "url": "http://127.0.0.1/"}}}', "in .mcp.json has the old SSE"),
    ],
)
async def test_what_cannot_be_used_is_named_and_asks_nothing(harness, chat, text, note):
    (harness.workspace / ".mcp.json").write_text(text)
    assert not of(e.Question, await chat.ask("go")) and note in (await notes(chat))[0]
