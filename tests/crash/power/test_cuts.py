"""Cuts the real server's power at chosen moments."""

import random

import pytest

from tests.crash.power.supply import PowerSupply
from tests.crash.power.syscalls import can_intercept
from tests.crash.undo import Reviser
from tests.support.git import git, repository
from tests.support.provider import Call, Provider, Say
from tests.support.server import Moorage, data_of
from tests.support.undo import texts
from tests.support.waiting import wait

WITHOUT_SYNC = """
import os, stat
from tools.common import durable
real = durable.sync
durable.sync = lambda descriptor: stat.{}(os.fstat(descriptor).st_mode) or real(descriptor)
"""


@pytest.fixture
def app(tmp_path):
    if not can_intercept():
        pytest.skip("This system has no seccomp notifications.")
    with Provider() as provider, Moorage(tmp_path, provider) as app:
        yield app


@pytest.mark.parametrize(("kind", "left"), [(None, "new"), ("S_ISREG", ""), ("S_ISDIR", "old")])
def test_the_audit_catches_a_removed_sync_of_files_or_of_folders(app, kind, left):
    (drafts := app.root / "drafts").mkdir()
    (drafts / "a.txt").write_text("old")
    app.prelude = WITHOUT_SYNC.format(kind) if kind else ""
    with PowerSupply(app, [app.home, drafts]) as supply:
        reviser = Reviser(app.start(), random.Random(1))
        app.provider.script(Call("write", path="a.txt", content="new"))
        reviser.session.ask("Write")
        reviser.files = reviser.read_files()
        assert reviser.files == {"a.txt": "new"}
        supply.cut()
    assert texts(drafts) == {"a.txt": left}
    assert bool(reviser.final_checks()) == bool(kind)


def test_a_worktree_its_saved_work_and_a_commands_output_outlive_cuts(app):
    repository(app.workspace, **{"tea.txt": "green", ".gitignore": ".env"})
    with PowerSupply(app, [app.home, app.workspace]) as supply:
        session = app.start().session(worktree=True)
        folder = app.home / "worktrees" / app.get(session.path)["workspace"].rpartition("/")[2]
        app.provider.script(Call("bash", command="echo printed"), Call("write", path="new.txt", content="black"))
        (call, _) = data_of("tool_result", session.ask("Work"))
        supply.cut()
        assert (app.home / "sessions" / session.id / "processes" / call["call"] / "output").read_text() == "printed\n"
        assert git(folder, "status", "--porcelain") == "?? new.txt"

        branch = git(folder, "branch", "--show-current")
        (folder / ".env").write_text("key")
        assert app.start().http.delete(f"/api/worktrees/{folder.name}").is_success
        supply.cut()
    assert git(app.workspace, "show", f"{branch}:new.txt") == "black"
    assert (folder.with_suffix(".kept") / ".env").read_text() == "key"
    git(app.workspace, "fsck", "--strict")


def test_looking_at_changes_leaves_no_empty_object_that_would_block_a_rewind(app):
    with PowerSupply(app, [app.home, app.workspace]) as supply:
        session = app.start().session()
        app.provider.script(Call("write", path="new.txt", content="black"))
        (prompt,) = (event["seq"] for event in session.ask("Work") if event["type"] == "user_message")
        app.get(f"{session.path}/rewind/{prompt}")
        supply.cut(keeps_names=lambda: True)
        app.start()
        session.send("rewind", seq=prompt, files=True)
        session.until("restored")
        supply.cut()
    assert texts(app.workspace) == {}


def test_a_schedules_command_is_not_run_again(app):
    marks = app.root / "marks"
    app.provider.otherwise = lambda _: Say("Done.")
    with PowerSupply(app, [app.home, app.workspace]) as supply:
        fields = {"prompt": "Tick", "at": "+0s", "command": f"echo ran >> {marks}; sleep 600"}
        schedule = app.start().http.post("/api/schedules", json=fields).json()
        wait(lambda: marks.exists() and marks.read_text())
        supply.cut()
        app.start()
        wait(lambda: not app.get(f"/api/schedules/{schedule['id']}")["is_running"])
        (run,) = app.get(f"/api/schedules/{schedule['id']}/runs")["runs"]
    assert "ended by a reboot" in run["result"]
    assert marks.read_text() == "ran\n"
