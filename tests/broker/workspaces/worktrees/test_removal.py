"""Deleting a session and cleaning up lose no work, and a worktree that was cleaned up comes back."""

import io
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from broker.store import backup
from broker.workspaces.worktrees import checkout, leftovers, record
from tests.support.git import commit, git, plant_programs
from tests.support.modes import Turn, bash, use


async def start(harness, **fields):
    session = await harness.session(worktree=True, **fields)
    state = await session.state()
    return session, Path(state.workspace), state.branch


def put(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def test_deleting_commits_what_it_can_and_keeps_what_cannot_be_had_again(harness, project, monkeypatch):
    monkeypatch.setattr(leftovers, "MAX_COMMITTED_BYTES", 100)
    session, folder, branch = await start(harness)
    git(folder, "update-index", "--assume-unchanged", "a.txt")
    shutil.rmtree(folder / "app")
    put(folder, app="a file now", large="x" * 101, **{"a.txt": "b", "new/é\n.txt": "new", "data/results.csv": "1"})
    put(folder, **{"node_modules/x/index.js": "", "data/env/pyvenv.cfg": "", "clone/notes": "mine"})
    put(folder, **{"data/env/lib/x.py": "", "data/env/mine.py": ""})
    (project / "data").symlink_to(folder / "data")
    git(folder / "clone", "init", "-q")
    (project / ".git/worktrees" / folder.name / "index.lock").touch()
    (folder / ".git").unlink()
    plant_programs(project, mark := harness.home / "ran")
    (project / ".git/info/attributes").unlink()

    await harness.broker.delete(session.id)
    assert not mark.exists() and not folder.exists() and len(git(project, "worktree", "list").splitlines()) == 1
    shown = [git(project, "show", f"{branch}:{name}") for name in ("a.txt", "app", "new/é\n.txt")]
    assert shown == ["b", "a file now", "new"]
    [listed] = await harness.broker.worktrees.describe()
    assert (listed.size, listed.unmerged) == (None, 1)
    assert listed.kept.names == ["large", "clone/", "data/results.csv", "data/env/mine.py"]
    await harness.broker.worktrees.delete_kept_files(listed.name)
    assert not list(harness.home.glob("worktrees/*")) and git(project, "branch", "--list", branch)


async def test_the_last_session_takes_the_folder_and_a_merged_branch_with_it(harness, project):
    session, folder, branch = await start(harness)
    commit(folder, new="x")
    git(project, "merge", "-q", branch)
    fork = await harness.broker.transfers.fork(session.id, 1)
    assert (fork.workspace, fork.project, fork.branch) == (str(folder), str(project), branch)
    await harness.broker.delete(session.id)
    assert folder.exists()
    await harness.broker.delete(fork.id)
    assert not list(harness.home.glob("worktrees/*")) and not git(project, "branch", "--list", branch)


async def test_a_rebase_in_progress_loses_neither_its_commits_nor_its_stash(harness, project):
    session, folder, branch = await start(harness)
    commit(folder, "Theirs", **{"a.txt": "theirs\n"})
    commit(project, **{"a.txt": "mine\n"})
    put(folder, **{"app/main.py": "stashed"})
    with pytest.raises(subprocess.CalledProcessError):
        git(folder, "rebase", "--autostash", "main")
    put(folder, **{"a.txt": "resolved"})
    await harness.broker.delete(session.id)
    names = (f"{branch}:a.txt", f"{branch}-rescued:a.txt", "stash@{0}:app/main.py", "main:a.txt")
    assert [git(project, "show", name) for name in names] == ["theirs", "resolved", "stashed", "mine"]


async def test_a_session_goes_on_where_it_was_after_a_clean_up(harness, project):
    session, folder, _ = await start(harness)
    await use(session, bash("git switch -qc topic; echo b > a.txt; mkdir data; echo 1 > data/x; echo KEY=2 > .env"))
    await harness.broker.worktrees.clean_up(folder.name)
    assert not folder.exists()
    git(project, "switch", "-q", "topic")
    with pytest.raises(RequestError, match="topic is checked out"):
        await session.send("prompt", text="go on")
    git(project, "switch", "-q", "main")
    put(folder, stray="written meanwhile ")
    [result] = await use(session, bash("cat stray a.txt data/x .env; git branch --show-current"))
    assert result.text.split() == ["written", "meanwhile", "b", "1", "KEY=2", "topic"]
    assert not list(harness.home.glob("worktrees/*.kept"))


async def test_changes_can_be_reviewed_and_undone_after_a_clean_up(harness, project):
    session, folder, _ = await start(harness)
    await use(session, bash("echo b > a.txt"))
    await harness.broker.worktrees.clean_up(folder.name)
    assert [change.path for change in (await harness.broker.changes.review(await session.state())).changes] == ["a.txt"]
    await harness.broker.worktrees.clean_up(folder.name)
    await session.rewind(await session.latest(e.UserMessage), files=True)
    assert (folder / "a.txt").read_text() == "a\n"


async def test_a_worktree_in_use_is_not_cleaned_up(harness, project):
    session, folder, _ = await start(harness, mode="ask")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=folder), pytest.raises(RequestError, match="cat is"):
        await harness.broker.worktrees.clean_up(folder.name)
    await (await Turn.start(session, bash("touch x"))).question()
    with pytest.raises(RequestError, match="at work"):
        await harness.broker.worktrees.clean_up(folder.name)
    with pytest.raises(RequestError, match="no such"):
        await harness.broker.worktrees.clean_up("..")


async def test_idle_worktrees_go_in_time_and_a_crash_in_a_deletion_is_mended(harness, project):
    (_, idle, _), (old, archived, _), (kept, pinned, _), (gone, orphan, branch) = [await start(harness) for _ in "1234"]
    await harness.broker.update(old.id, archived=True)
    await harness.broker.update(kept.id, pinned=True)
    put(orphan, new="precious")
    with mock.patch.object(checkout, "remove_all", side_effect=SystemError), pytest.raises(SystemError):
        await harness.broker.delete(gone.id)
    (orphan / "a.txt").unlink()  # The removal had begun.
    for hours, left in ((0, {idle, archived, pinned}), (2, {idle, pinned}), (73, {pinned})):
        await harness.broker.worktrees.sweep(datetime.now(UTC) + timedelta(hours=hours))
        assert set(filter(Path.is_dir, harness.home.glob("worktrees/*"))) == left
    assert git(project, "diff", "--name-status", "main", branch) == "A\tnew"


async def test_without_its_repository_the_whole_folder_is_kept(harness, project):
    session, folder, _ = await start(harness)
    shutil.rmtree(project / ".git")
    with pytest.raises(RequestError, match="no longer"):
        await harness.broker.worktrees.clean_up(folder.name)
    await harness.broker.delete(session.id)
    assert Path(f"{folder}.kept", folder.name, "a.txt").exists()


async def test_a_restore_leaves_worktrees_alone_and_copies_do_not_claim_them(harness, project, tmp_path):
    session, folder, branch = await start(harness)
    exported = "".join([line async for line in harness.broker.queries.export(await session.state())])
    imported = (await harness.broker.transfers.import_file(io.BytesIO(exported.encode()))).session
    assert (imported.workspace, imported.branch) == (str(project), None)
    await harness.stop()
    backup.back_up(harness.home, None, archive := tmp_path / "backup.tar.gz")
    put(folder, later="since the backup")
    for home in (harness.home, tmp_path / "copy"):
        backup.restore(home, archive)
    assert [path.suffix for path in tmp_path.glob("copy/worktrees/*")] == [".json"]
    assert record.read_all(tmp_path / "copy/worktrees") == []
    await harness.start()
    await harness.broker.delete(session.id)
    assert git(project, "show", f"{branch}:later") == "since the backup"


async def test_git_never_writes_through_a_link_that_a_session_left_in_the_repository(harness, project, tmp_path):
    session, folder, branch = await start(harness)
    (outside := tmp_path / "outside").touch()
    logs = project / ".git/logs/refs/heads"
    for name in (branch, "moorage/next"):
        (logs / name).unlink(missing_ok=True)
        (logs / name).symlink_to(outside)
    put(folder, new="work")
    await harness.broker.delete(session.id)
    assert not outside.read_text() and (folder / "new").exists()
    with pytest.raises(RequestError, match="is a link"):
        await start(harness, branch_hint="next")
    assert not outside.read_text()
