"""A session's desktop under the sandbox."""

from contextlib import suppress
from pathlib import Path

import pytest

from broker.protocol import events as e
from tests.support.desktop import ref_in
from tests.support.harness import of
from tests.support.provider import Call
from tests.support.waiting import eventually
from tools.desktop.service import DesktopOptions
from tools.sandbox import bubblewrap

pytestmark = pytest.mark.skipif(bool(bubblewrap.problem()), reason="There is no sandbox here.")


def processes_with(path):
    """The names of those that have it in their environment, as all of a desktop's have its bus."""
    names = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if bytes(path) in (process / "environ").read_bytes():
                names.add((process / "comm").read_text().strip())
    return names


@pytest.mark.parametrize("limit", [{"sandbox": "workspace"}, {"mode": "read_only"}])
async def test_a_confined_session_is_refused_the_real_desktop(harness, provider, monkeypatch, limit):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    harness.options["desktop"] = DesktopOptions(kind="real")
    chat = await harness.session()

    async def refusal():
        provider.script([Call("desktop", action="screenshot")], "Done.")
        (result,) = of(e.ToolResult, await chat.ask("Look"))
        assert result.is_error
        return result.text

    assert "DISPLAY is not set" in await refusal()
    await chat.send("configure", **limit)
    assert "outside the sandbox" in await refusal()


@pytest.mark.slow
async def test_a_sandbox_holds_its_programs_and_reaches_its_own_desktop_alone(harness, provider, tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    other, chat = await harness.session(), await harness.session()
    desktops = harness.broker.tool_services["desktop"]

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

        ref = ref_in(await run(chat, desktop("find", app="mousepad", role="menuitem", name="Quit")), "menuitem")
        await chat.send("configure", mode="ask")
        provider.script([desktop("click", ref=ref)], "Done.")
        await chat.send("prompt", text="Quit")
        asked = of(e.Question, await chat.until(e.Question))[-1]
        assert asked.approval.notes == (f'{ref} is menuitem "Quit"',) and not desktops.describe_refs(
            other.id, {"ref": ref}
        )
        await chat.send("answer", question=asked.question, value="deny")
        await chat.until(e.TurnEnded, after=await chat.latest(e.Question))
        await chat.send("configure", mode="full")

        own, foreign = [(await desktops.mounts(each.id)).paths for each in (chat, other)]
        seen = await run(chat, Call("bash", command=f"ls -d {' '.join(map(str, own + foreign))} 2>/dev/null || true"))
        assert set(seen.split()) == set(map(str, own))

        assert {"Xvfb", "dbus-daemon", "openbox", "mousepad"} < processes_with(own[1])
        await harness.broker.delete(chat.id)
        await eventually(lambda: not processes_with(own[1]))
        assert not any(map(Path.exists, own)) and all(map(Path.exists, foreign))
    finally:
        for each in (other, chat):
            await desktops.close_session(each.id)
