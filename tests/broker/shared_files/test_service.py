import asyncio
import shutil

from broker.memory.files import MemoryFiles
from broker.protocol import commands as c
from broker.shared_files.folders import MAX_FILE_BYTES
from tests.support.folders import live_contents
from tests.support.waiting import eventually

LEAK = "greengage-4711-plum"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


async def settle(*harnesses):
    for each in harnesses * 3:
        await each.broker._services.shared_files.sync()


async def is_forgotten(store):
    return not await store.records("purge")


async def test_files_and_purges_reach_every_machine_and_nothing_is_lost(machines):
    desk, attic = machines.harness("desk"), machines.harness("attic")
    for each, note in ((desk, "- of the desk"), (attic, "- of the attic")):
        each.home.mkdir(exist_ok=True)
        for project in (None, "/srv/shop"):
            await MemoryFiles(each.home, str).save_edit(project, note, None)
        await each.start()
    await settle(desk, attic)
    for each, name in ((desk, "desk"), (attic, "attic")):
        memory = each.broker.memory
        assert await memory.read(None) == "- of the desk\n- of the attic\n"
        assert await memory.projects() == ["attic:/srv/shop", "desk:/srv/shop"]
        assert await memory.read("/srv/shop") == f"- of the {name}\n"

    # An editor's changes are noticed. What is linked or too large stays where it is.
    write(desk.home / "AGENTS.md", "one\ntwo\nthree\n")
    for name in ("agents/scout.md", "skills/tides/SKILL.md", "skills/old/SKILL.md", "skills/tides/run.sh"):
        write(desk.home / name, "first\n")
    (desk.home / "skills/tides/run.sh").chmod(0o755)
    (desk.home / "skills/tides/huge").write_bytes(bytes(MAX_FILE_BYTES + 1))
    (desk.home / "skills/tides/key").symlink_to(desk.home / "AGENTS.md")
    await eventually((attic.home / "skills/tides/run.sh").exists)
    await settle(desk, attic)
    assert sorted(it.name for it in (attic.home / "skills/tides").iterdir()) == ["SKILL.md", "run.sh"]
    assert (attic.home / "skills/tides/run.sh").stat().st_mode & 0o100

    notes = [f"- note {number}" for number in range(10)]
    sides = (desk.broker.memory, attic.broker.memory)
    await asyncio.gather(*(sides[number % 2].save_edit(None, note, "") for number, note in enumerate(notes)))
    await settle(desk, attic)
    assert await sides[0].read(None) == await sides[1].read(None)
    assert sorted((await sides[0].read(None)).splitlines()) == [*notes, "- of the attic", "- of the desk"]

    sessions = [await each.session() for each in (desk, attic, attic)]
    for session in sessions:
        await session.ask(f"the key is {LEAK}")
    report = await desk.broker.purges.preview(LEAK)
    assert ({it.id for it in report.sessions}, report.waiting_for) == ({it.id for it in sessions}, [])

    # Both sides change things while one is away.
    await attic.close()
    await MemoryFiles(attic.home, str).save_edit(None, f"- away with {LEAK}", "")
    write(attic.home / "AGENTS.md", "ONE\ntwo\nthree\n")
    write(desk.home / "AGENTS.md", "one\ntwo\nTHREE\n")
    write(attic.home / "agents/scout.md", "the attic's\n")
    write(desk.home / "agents/scout.md", "the desk's\n")
    shutil.rmtree(desk.home / "skills/old")
    await desk.broker.memory.save_edit(None, "", "- note 0")
    await desk.broker.cluster.refresh()
    await desk.broker.send(sessions[1].id, c.COMMAND.validate_python({"type": "prompt", "id": "1", "text": LEAK}))
    assert (await desk.broker.purges.purge(LEAK)).waiting_for == await desk.broker.purges.waiting_for() == ["attic"]
    await desk.broker.elsewhere.mover.move(sessions[2].id, None, str(desk.workspace))
    assert (await desk.broker.purges.preview(LEAK)).sessions == []
    await attic.start()
    await eventually(lambda: attic.store.knows_command(sessions[1].id, "1"))
    await settle(desk, attic)
    for each in (desk, attic):
        assert (each.home / "AGENTS.md").read_text() == "ONE\ntwo\nTHREE\n"
        assert (each.home / "agents/scout.md").read_text() == "the desk's\n"
        assert [it.read_text() for it in each.home.glob("conflicts/agents/scout.md.attic-*")] == ["the attic's\n"]
        assert not (each.home / "skills/old").exists()
        text = await each.broker.memory.read(None)
        assert "- away with" in text and "- note 0" not in text
        assert not [path for path, data in live_contents(each.home).items() if LEAK.encode() in data]
    report = await desk.broker.purges.preview(LEAK)
    assert (report.sessions, report.waiting_for, await desk.broker.purges.waiting_for()) == ([], [], [])
    assert len(await desk.broker.alerts.all()) == 1

    await (await attic.session()).ask(f"again {LEAK}")
    report = await desk.broker.purges.purge(LEAK)
    assert (len(report.sessions), report.waiting_for, await desk.broker.purges.waiting_for()) == (1, [], [])

    await eventually(lambda: is_forgotten(desk.store))

    # A folder that is moved away is filled again.
    shutil.rmtree(attic.home / "skills")
    await settle(attic, desk)
    assert (attic.home / "skills/tides/SKILL.md").exists() and (desk.home / "skills/tides/SKILL.md").exists()
