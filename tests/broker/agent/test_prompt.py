import json
import platform
import subprocess
from datetime import datetime

from broker.agent import prompt
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.provider import Call


def test_it_names_the_workspace_the_platform_and_the_date(tmp_path):
    system = prompt.build(tmp_path, []).system
    assert all(part in system for part in (str(tmp_path), platform.system(), str(datetime.now().astimezone().year)))


async def test_it_names_the_branch_the_time_zone_and_whether_anyone_is_there(harness, chat, provider):
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first"
    subprocess.run(f"git init -qb topic && {commit}", shell=True, cwd=harness.workspace, check=True)
    await chat.ask("from a script", unattended=True)
    await chat.ask("from the page")
    alone, watched = (request.text for request in provider.requests)
    assert "Git branch: topic" in alone and f"(UTC{datetime.now().astimezone():%z})" in alone
    assert "Nobody is there" in alone and "Nobody is there" not in watched


async def test_the_first_request_is_small(chat, provider):
    await chat.ask("hello")
    assert len(json.dumps(provider.requests[0].body)) < 14_000


async def test_each_request_extends_the_last_and_changed_instructions_wait_for_the_next_turn(harness, chat, provider):
    provider.script(Call("write", path="AGENTS.md", content="Be kind."), Call("read", path="."))
    await chat.ask("one")
    await chat.ask("two")
    await harness.restart()
    await chat.ask("three")
    bodies = [request.body for request in provider.requests]
    assert ["Be kind." in body["messages"][0]["content"] for body in bodies] == [False] * 3 + [True] * 2
    for earlier, later in (bodies[0:2], bodies[1:3], bodies[3:5]):
        assert (
            earlier["tools"] == later["tools"] and earlier["messages"] == later["messages"][: len(earlier["messages"])]
        )
    assert len(of(e.PrefixSet, await chat.entries())) == 2
