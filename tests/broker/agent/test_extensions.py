import threading

from broker.protocol import events as e
from tests.support.extensions import MATHS, put_file
from tests.support.harness import of
from tests.support.provider import Call, Hold, Say
from tools.extensions import registry


def offered(entries):
    return [[tool.name for tool in prefix.tools if tool.name == "triple"] for prefix in of(e.PrefixSet, entries)]


async def test_a_turn_waits_for_a_new_extension_and_keeps_its_tools_to_its_end(harness, chat, provider, monkeypatch):
    monkeypatch.setattr(registry, "TURN_WAIT_SECONDS", 60)
    put_file(harness.home, "maths.py", MATHS)
    go = threading.Event()
    provider.script([Say("First"), Hold(go), Call("triple", number=1)], Say("Done."))
    await chat.send("prompt", text="go")
    await chat.until(e.PrefixSet)
    (harness.home / "extensions" / "maths.py").unlink()
    await harness.broker.tools.scan()
    go.set()
    entries = await chat.until(e.TurnEnded)
    assert offered(entries) == [["triple"]] and "no tool named 'triple'" in of(e.ToolResult, entries)[0].text
    assert offered(await chat.ask("again")) == [[]]


async def test_an_extension_that_hangs_does_not_hold_up_a_turn(harness, chat, monkeypatch):
    monkeypatch.setattr(registry, "TURN_WAIT_SECONDS", 0.2)
    put_file(harness.home, "asleep.py", "import time; time.sleep(600)")
    assert of(e.TurnEnded, await chat.ask("hello"))[0].reason == "done"
    assert [each.status for each in harness.broker.tools.reports()] == ["starting"]


async def test_a_call_whose_extension_is_gone_after_a_restart_has_an_unknown_outcome(harness, chat, provider):
    put_file(harness.home, "maths.py", MATHS.replace("return", "__import__('time').sleep(600); return"))
    await harness.broker.tools.wait_for(["triple"])
    provider.script(Call("triple", number=1))
    await chat.send("prompt", text="go")
    await chat.until(e.ToolStarted)
    (harness.home / "extensions" / "maths.py").unlink()
    await harness.restart()
    assert "outcome unknown" in of(e.ToolResult, await chat.until(e.TurnEnded))[0].text
