"""A session's desktop under the sandbox."""

from pathlib import Path

import pytest

from broker import events as e
from tests.support.harness import of
from tests.support.provider import Call
from tests.support.waiting import eventually
from tools.sandbox import bubblewrap


async def test_a_sandbox_holds_its_programs_and_reaches_its_own_desktop_alone(harness, provider, tmp_path, monkeypatch):
    if problem := bubblewrap.problem():
        pytest.skip(problem)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    other, chat = await harness.session(), await harness.session()
    desktops = harness.broker.equipment["desktop"]

    async def run(session, *calls):
        provider.script(list(calls), "Done.")
        results = of(e.ToolResult, await session.ask("Go"))
        assert not [result.text for result in results if result.is_error]
        return results[-1].text

    def desktop(action, **arguments):
        return Call("desktop", action=action, timeout=60, **arguments)

    try:
        await run(other, desktop("list_windows"))
        await chat.send("configure", sandbox="workspace")
        await run(
            chat,
            desktop("launch", command=["sh", "-c", f"touch {tmp_path}/outside; exec mousepad"]),
            desktop("type", app="mousepad", text="Held"),
            desktop("click", app="mousepad", role="menuitem", name="Save As"),
            desktop("wait", app="Save As", role="textbox", name="Name"),
            desktop("set_value", app="Save As", role="textbox", name="Name", text="held.txt"),
            desktop("wait", app="Save As", role="button", name="Save", state="enabled"),
            desktop("click", app="Save As", role="button", name="Save"),
        )
        saved = harness.workspace / "held.txt"
        await eventually(lambda: saved.exists() and saved.read_text() == "Held")
        assert not (tmp_path / "outside").exists()

        own, foreign = [(await desktops.outlet(each.id)).paths for each in (chat, other)]
        seen = await run(chat, Call("bash", command=f"ls -d {' '.join(map(str, own + foreign))} 2>/dev/null || true"))
        assert set(seen.split()) == set(map(str, own))

        await harness.broker.delete(chat.id)
        assert not own[-1].exists() and all(map(Path.exists, foreign))
    finally:
        for each in (other, chat):
            await desktops.forget(each.id)
