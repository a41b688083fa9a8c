"""Uses a real server until its home holds every kind of stored event and record."""

import asyncio
import json
import threading
from datetime import UTC, datetime

from broker.protocol import events as e
from broker.state.reducer import fold
from broker.store import Store
from tests.release import kinds, setting_up
from tests.release.releases import MACHINE
from tests.release.setting_up import call
from tests.support import pi
from tests.support.git import repository
from tests.support.provider import Call, Fail, Hold, Say, Think
from tests.support.server import Session, data_of
from tests.support.waiting import wait
from tests.support.webhooks import deliver

RECIPE = "Boil the water.\n"


def play(app):
    """Returns each session by its part in the story."""
    setting_up.choose_settings(app)
    sessions = {"worked": _work(app), "steered": _steer(app), "troubled": _meet_trouble(app)}
    sessions["planned"] = _plan(app)
    sessions["hooked"] = _meet_hooks(app)
    sessions["forked"] = Session(app, call(app, "POST", f"{sessions['worked'].path}/fork", json={})["id"])
    file = bytes(pi.worked(app.workspace, provider="lab"))
    imported = call(app, "POST", "/api/sessions/import?skip_known=true", content=file)
    sessions["imported"] = Session(app, imported["id"])
    call(app, "PATCH", sessions["imported"].path, json={"archived": True})
    sessions["delivered"] = _deliver(app)
    sessions["committed"] = _commit(app)
    sessions["scheduled"] = _run_on_schedule(app)
    sessions["branched"] = _work_on_a_branch(app)
    sessions["moved"] = _arrive_from_another_machine(app)
    setting_up.connect_services(app, sessions["worked"])
    [child] = data_of("child_started", sessions["worked"].events())
    sessions |= {"child": Session(app, child["child"]), "waiting": _leave_waiting(app)}
    wait(lambda: "notification_delivery" in kinds.records_in(app.home))
    return sessions


def _run_on_schedule(app):
    schedule = call(app, "POST", "/api/schedules", json={"prompt": "Water the tea plants", "at": "+0s"})
    [run] = wait(lambda: [it for it in app.get(f"/api/schedules/{schedule['id']}/runs")["runs"] if it["result"]])
    call(app, "POST", "/api/schedules", json={"prompt": "Order tea", "at": "+0s", "command": "exit 3"})  # An alert.
    wait(lambda: all(it["last_outcome"] for it in app.get("/api/schedules")["schedules"]))
    # Paused, or it would be due whenever the home is opened.
    weekly = call(app, "POST", "/api/schedules", json={"prompt": "Descale", "cron": "0 9 * * 1", "timezone": "UTC"})
    call(app, "PATCH", f"/api/schedules/{weekly['id']}", json={"paused": True})
    return Session(app, run["session"])


def _commit(app):
    project = repository(app.root / "project")
    (project / "notes.txt").write_text("Buy tea.\n")
    session = app.session(workspace=str(project))
    call(app, "POST", f"{session.path}/git/commit", json={"message": "Add notes", "paths": ["notes.txt"]})
    app.provider.script(Say("You have committed the notes."))
    session.ask("What is new?")
    return session


def _work_on_a_branch(app):
    session = app.session(workspace=str(app.root / "project"), mode="full", worktree=True, branch_hint="Cups")
    app.provider.script(Call("write", path="cups.txt", content="Six cups.\n"), Say("Counted."))
    session.ask("Count the cups")
    session.until("titled")
    return session


def _arrive_from_another_machine(app):
    """A real move takes two machines, so only its event is stored, while the server is stopped."""

    async def store_the_move():
        store = await Store.open(app.home, None)
        try:
            state = (await store.load(session.id)).state
            moved = e.Moved(machine=MACHINE, workspace=state.workspace, old_machine="attic", old_workspace="/srv/tea")
            entries = [e.LogEntry(state.seq + 1, datetime.now(UTC).replace(microsecond=0), moved)]
            await store.append(fold(state, entries), entries)
        finally:
            await store.close()

    session = app.session(mode="full")
    session.ask("Where is the tea?")
    session.until("titled")
    app.stop()
    asyncio.run(store_the_move())
    app.start()
    session.ask("And here?")
    return session


def _work(app):
    """An attachment, a skill, an approval with a rule, changes that are taken back, and a summary."""
    (app.workspace / "tea.txt").write_text(RECIPE)
    session = app.session()
    picture = call(app, "POST", f"{session.path}/artifacts", params={"name": "cup.png"}, content=pi.png())
    app.provider.script(
        [Think("There is a skill for this."), Call("skill", action="load", name="tidy")],
        Call("bash", command="cp tea.txt coffee.txt"),
        Say("I copied the **recipe**."),
    )
    session.send("prompt", text="Copy the recipe for Zürich", attachments=[picture["name"]])
    [question] = data_of("question", session.until("question"))
    session.send("answer", question=question["question"], value="allow", remember="workspace")
    session.finished()
    session.until("titled")
    session.send("mark_seen")
    session.send("configure", mode="full")

    app.provider.script(Call("edit", path="tea.txt", edits=[{"oldText": "Boil", "newText": "Warm"}]), Say("Gentler."))
    session.send("revert", seq=_message(session.ask("/tidy tea.txt")), path="tea.txt")
    session.until("restored")
    app.provider.script(Call("write", path="milk.txt", content="Add milk.\n"), Say("Milk it is."))
    session.send("rewind", seq=_message(session.ask("Add milk")), files=True)
    session.until("restored", 2)

    app.provider.script(Call("memory", action="add", text="Takes tea without milk"), Say("Noted."))
    [remembered] = [frame for frame in session.ask("I take tea without milk") if frame["type"] == "memory_changed"]
    session.send("undo_memory", seq=remembered["seq"])
    call(app, "POST", "/api/purge", json={"text": "without milk"})

    for path, text in ((".claude/commands/stock.md", "We have: !`ls pantry`"), ("pantry/AGENTS.md", "Oldest first.")):
        (app.workspace / path).parent.mkdir(parents=True)
        (app.workspace / path).write_text(text)
    app.provider.script(Call("read", path="pantry"), Say("Nothing to drink."))
    session.send("prompt", text="/stock")
    *_, trust = data_of("question", session.until("question", 2))
    session.send("answer", question=trust["question"], value="allow")
    session.until("instructions_added")
    session.finished()
    app.provider.otherwise, usual = _taste, app.provider.otherwise
    app.provider.script(Call("task", prompt="Taste the tea", agent="explore", background=True))
    session.send("prompt", text="Have it tasted")
    session.until("child_reported")
    wait(lambda: app.get(session.path)["status"] == "idle")
    app.provider.otherwise = usual

    session.send("compact")
    session.until("compacted")
    call(app, "PATCH", session.path, json={"title": "Tea", "pinned": True})
    return session


def _taste(request):
    return Say("Mild." if "You are a sub-agent" in request.text else "Tasted.")


def _steer(app):
    """The queue, a pause, a restart in mid-answer, a takeover, an abort, a failure and jobs."""
    session, provider = app.session(mode="full"), app.provider
    session.send("compact")
    session.until("compaction_failed")

    provider.script([Say("Let me see."), Hold(threading.Event())], Call("browser", action="tabs"))
    tab = session.tab()
    session.send("prompt", text="Find the kettle")
    tab.until("delta")
    kept, dropped = (session.send("follow_up", text=text) for text in ("Then the cups", "Then the spoons"))
    session.send("hold_message", message=kept)
    session.send("edit_message", message=kept, text="Then the mugs")
    session.send("withdraw_message", message=dropped)
    session.send("pause")
    app.stop()
    app.start()
    session.until("recovered")
    session.send("take_over", screen="browser")
    session.send("resume")
    session.until("screen_awaited")
    session.send("abort")
    session.finished()
    session.send("hand_back", screen="browser")

    provider.script(Fail(400, "The kettle is on strike."))
    session.send("release_message")
    session.finished(2)
    provider.script(Call("bash", command="until [ -e done ]; do sleep 0.1; done; rm done; echo hot", background=True))
    session.send("retry")
    session.finished(3)
    (app.workspace / "done").touch()
    session.finished(4)
    session.send("shell", command="echo poured")
    session.until("job_ended", 2)
    return session


def _plan(app):
    """A plan that is edited and approved, and a checklist."""
    session = app.session(mode="plan")
    items = [{"text": "Boil water", "status": "done"}, {"text": "Pour it", "status": "active"}]
    app.provider.script(Call("plan", text="1. Boil water"), Call("todo", items=items), Say("It is boiling."))
    session.send("prompt", text="Plan the tea")
    [question] = data_of("question", session.until("question"))
    session.send("answer", question=question["question"], value="allow", text="1. Boil water\n2. Pour it")
    session.finished()
    return session


def _deliver(app):
    """A webhook's run."""
    webhook = call(app, "POST", "/api/webhooks", json={"prompt": "Read the order"})
    app.provider.script(Say("One tea."))
    session = Session(app, deliver(app.http, webhook, b'{"order": "tea"}').json()["session"])
    session.finished()
    return session


def _meet_trouble(app):
    """A learned limit, a call written as text, a refused picture, a fallback and a wait for a quota."""
    call(app, "PUT", "/api/providers/lab/models", json={"id": "spare", "input_price": 1, "output_price": 5})
    call(app, "PATCH", "/api/settings", json={"fallback_models": ["lab/spare"]})
    session, used_up = app.session(mode="full"), Fail(429, "The usage limit has been reached", {"retry-after": "1"})
    picture = call(app, "POST", f"{session.path}/artifacts", params={"name": "pot.png"}, content=pi.png())
    app.provider.script(
        Fail(400, "Unknown parameter: 'stream_options'."),
        Say('{"name": "read", "arguments": {"path": "tea.txt"}}'),
        Fail(400, "Could not process image"),
        used_up,
        used_up,
    )
    session.send("prompt", text="Whose pot is this?", attachments=[picture["name"]])
    session.finished()
    return session


def _meet_hooks(app):
    """A repository's hooks: left out with nobody there, then trusted. They fail, speak, and block a message."""
    settings = app.workspace / ".claude" / "settings.local.json"
    settings.parent.mkdir(exist_ok=True)
    commands = ["exit 1", "grep -q salt && { echo 'Not in tea' >&2; exit 2; }; echo 'The kettle is new.'"]
    settings.write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [{"command": it} for it in commands]}]}}))
    session = app.session(mode="full")
    session.send("prompt", text="Warm the pot", unattended=True)
    session.finished()
    session.send("prompt", text="Pour")
    [question] = data_of("question", session.until("question"))
    session.send("answer", question=question["question"], value="allow")
    session.finished(2)
    session.ask("Add salt")
    settings.unlink()
    return session


def _leave_waiting(app):
    """A turn for the next version to finish."""
    session = app.session(mode="full")
    app.provider.script(Call("ask", question="Green or black?", choices=["Green", "Black"]))
    session.send("prompt", text="Make tea")
    session.until("titled")
    wait(lambda: app.get(session.path)["status"] == "waiting")
    session.send("follow_up", text="And a biscuit")
    return session


def _message(events):
    return next(event["seq"] for event in events if event["type"] == "user_message")
