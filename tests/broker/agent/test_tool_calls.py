import asyncio
import json
import time

import psutil
import pytest

from broker.agent.hooks import Hooks
from broker.errors import ConflictError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.provider import Call, Raw, Say
from tests.support.waiting import eventually
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits


def chat_chunk(delta, finish=None):
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def raw_call(name, arguments, finish="tool_calls", id="functions.bash:0"):
    call = {"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return Raw([chat_chunk({"tool_calls": [call]}), chat_chunk({}, finish)])


async def test_neighbouring_reads_run_side_by_side_and_the_others_in_order(harness, provider):
    steps, both = [], asyncio.Barrier(2)

    @tool(Traits("read"))
    async def look(context, name: str):
        steps.append(name)
        await both.wait()
        return Result(name)

    @tool(Traits("write"))
    async def change(context, name: str):
        steps.append(f"{name} begins")
        await asyncio.sleep(0.02)
        steps.append(f"{name} ends")
        return Result(name)

    harness.tools += [look, change]
    order = [("look", "a"), ("look", "b"), ("change", "c"), ("change", "d"), ("look", "e"), ("look", "f")]
    provider.script([Call(name, name=argument) for name, argument in order])
    await (await harness.session()).ask("go")
    assert steps[2:6] == ["c begins", "c ends", "d begins", "d ends"]
    assert (set(steps[:2]), set(steps[6:])) == ({"a", "b"}, {"e", "f"})
    assert [message["content"] for message in provider.requests[1].body["messages"][-6:]] == list("abcdef")


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        (raw_call("teleport", "{}"), "The tools are: bash"),
        (raw_call("no such/tool", "{}"), "There is no tool"),
        (raw_call("bash", ""), "command: Field required"),
        (raw_call("bash", '{"cmd": "touch ran"}'), "bash takes: command"),
        (raw_call("bash", '{"command": "touch ran'), "not a JSON object"),
        (raw_call("bash", '{"command": "touch ran", "timeout": ' + "[" * 64 + "]" * 64 + "}"), "limit is 64 levels"),
        (raw_call("bash", '{"command": "touch ran"}', finish="length"), "output limit"),
    ],
)
@pytest.mark.slow
async def test_a_call_that_cannot_run_gets_a_result_to_act_on(harness, chat, provider, reply, hint):
    provider.script(reply)
    turn = await chat.ask("go")
    [result] = of(e.ToolResult, turn)
    assert result.is_error and hint in result.text
    assert of(e.TurnEnded, turn)[0].reason == "done" and not of(e.ToolStarted, turn)
    assert not (harness.workspace / "ran").exists()


async def test_call_ids_are_unique_whatever_the_provider_sends(chat, provider):
    arguments = json.dumps({"path": "."})
    provider.script(*(raw_call("read", arguments, "stop", id) for id in ("same", "same", "x" * 65, "", None)))
    results = of(e.ToolResult, await chat.ask("go"))
    assert len({result.call for result in results if not result.is_error}) == 5


async def test_a_tool_that_breaks_fails_its_call_and_not_the_turn(harness, provider):
    @tool(Traits("read"))
    async def broken(context):
        raise KeyError("oops")

    harness.tools.append(broken)
    provider.script(Call("broken"))
    turn = await (await harness.session()).ask("go")
    assert "KeyError" in of(e.ToolResult, turn)[0].text and of(e.TurnEnded, turn)[0].reason == "done"


async def test_a_tool_can_run_steps_and_consult_the_model(harness, provider):
    @tool(Traits("write"))
    async def cell(context):
        refused = await context.step("write", {"path": "a"})
        await context.step("write", {"path": "a", "content": await context.consult("Be brief.", "A word?")})
        return Result(refused.text)

    harness.tools.append(cell)
    provider.side = lambda request: Say("word")
    provider.script(Call("cell"))
    [result] = of(e.ToolResult, await (await harness.session()).ask("go"))
    assert "content: Field required" in result.text and (harness.workspace / "a").read_text() == "word"


async def test_awkward_bytes_are_valid_text_in_the_log_and_the_request(chat, provider):
    provider.script([Say("lone \ud800 and \0"), Call("bash", command=r"printf 'a\xff\0b'; echo " + "\ud800")])
    turn = await chat.ask("mine \udc00\0")
    for text in [*(entry.frame for entry in turn), provider.requests[1].text]:
        assert "\\u0000" not in text and "\\ud8" not in text and text.encode()
    assert of(e.TurnEnded, turn)[0].reason == "done"


async def test_abort_ends_the_whole_tree_and_answers_every_call(harness, chat, provider):
    command = "echo so far; trap '' TERM; setsid sh -c 'echo $$ > pid; sleep 300' & wait"
    provider.script([Call("bash", command=command), Call("write", path="never", content="")])
    await chat.send("prompt", text="go")
    pid = harness.workspace / "pid"
    await eventually(lambda: pid.exists() and pid.read_text())
    began = time.monotonic()
    await chat.send("abort")
    turn = await chat.until(e.TurnEnded)
    assert time.monotonic() - began < 5 and not psutil.pid_exists(int(pid.read_text()))
    stopped, unstarted = of(e.ToolResult, turn)
    assert "so far" in stopped.text and "Not run" in unstarted.text and not (harness.workspace / "never").exists()
    assert of(e.TurnEnded, turn)[0].reason == "aborted"
    assert of(e.TurnEnded, await chat.ask("again"))[0].reason == "done"


async def test_a_question_waits_through_a_restart_and_the_first_answer_wins(harness, chat, provider):
    provider.script([Call("ask", question="Tea?", choices=["yes", "no"]), Call("ask", question="Name?")])
    await chat.send("prompt", text="go")
    tea, name = of(e.Question, await chat.until(e.Question, 2))
    await harness.restart()
    assert (await chat.state()).status == "waiting" and tea.choices == ("yes", "no")
    await chat.send("answer", question=tea.question, value="coffee, please")
    with pytest.raises(ConflictError):
        await chat.send("answer", question=tea.question, value="no")
    assert (await chat.state()).turn.questions == (name,)
    await chat.send("answer", question=name.question, value="Moorage")
    turn = await chat.until(e.TurnEnded)
    assert len(of(e.Question, turn)) == 2 and "coffee, please" in provider.requests[1].text


async def test_questions_keep_their_order_however_long_each_takes_to_check(chat, provider, monkeypatch):
    before_call = Hooks.before_call

    async def slower_for_the_first(self, id, tool, arguments):
        await asyncio.sleep(0.2 * (arguments["question"] == "Tea?"))
        return await before_call(self, id, tool, arguments)

    monkeypatch.setattr(Hooks, "before_call", slower_for_the_first)
    provider.script([Call("ask", question="Tea?"), Call("ask", question="Milk?")])
    await chat.send("prompt", text="go")
    assert [it.text for it in of(e.Question, await chat.until(e.Question, 2))] == ["Tea?", "Milk?"]


async def test_abort_closes_an_open_question(chat, provider):
    provider.script(Call("ask", question="Tea?"))
    await chat.send("prompt", text="go")
    [question] = of(e.Question, await chat.until(e.Question))
    await chat.send("abort")
    assert of(e.ToolResult, await chat.until(e.TurnEnded))[0].is_error
    with pytest.raises(ConflictError):
        await chat.send("answer", question=question.question, value="yes")
