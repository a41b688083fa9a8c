"""Commits for a sandboxed session whose repository lies outside its workspace."""

import os
import tempfile
from pathlib import Path

import pytest

from broker.errors import ConflictError
from broker.sessions.git.actions import CommitRequest
from broker.workspaces.git.isolated import Checkout
from broker.workspaces.git.outside_commit import commit_outside, obstacle
from broker.workspaces.git.status import GitStatus
from tests.support.git import commit, git, plant_programs, repository
from tests.support.modes import bash, require_sandbox, use
from tools.common.git import GitError
from tools.sandbox import places
from tools.sandbox.layout import Layout
from web.changes import git_dialogs


@pytest.fixture
def top(monkeypatch):
    """A repository with the folder `app`. Not under /tmp, where a sandbox would not see it."""
    require_sandbox()
    monkeypatch.setattr(places, "SYSTEM_SECRETS", places.SYSTEM_SECRETS.replace("/var/tmp", ""))
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="moorage-test-") as folder:
        (top := Path(folder).resolve()).joinpath("app").mkdir()
        files = {".gitattributes": "*.txt text\n", "a": "a\n", "app/gone": "1\n", "app/left": "1\n"}
        yield repository(top, **files)


async def test_a_subfolder_is_committed_without_hooks_and_the_session_gains_no_right(harness, top, tmp_path):
    session = await harness.session(workspace=str(top / "app"), sandbox="offline")
    await use(session, bash(r"rm gone; printf 'x\r\n' > '*.txt'; touch run; chmod +x run; ln -s ../a link"))
    for name in ("a", "app/left"):
        (top / name).write_text("the person's\n")
    git(top, "add", "a")
    plant_programs(top, tmp_path / "mark")
    state, actions = await session.state(), harness.broker.git_actions
    assert "hooks don’t run" in await git_dialogs.render(harness.broker.git, state, "commit", None)

    await actions.commit(state, CommitRequest("Tidy"))
    assert not (tmp_path / "mark").exists()
    (top / ".git/config").write_text("")
    assert git(top, "status", "--porcelain") == "M  a\n M app/left"
    listed = git(top, "ls-tree", "--format=%(path) %(objectmode) %(objectsize)", "HEAD:app").split("\n")
    assert listed == ["*.txt 100644 2", "left 100644 2", "link 120000 4", "run 100755 0"]
    with pytest.raises(ConflictError, match="nothing to commit"):
        await actions.commit(state, CommitRequest("Tidy"))
    await use(session, bash("touch ../.git/written"))
    assert not (top / ".git/written").exists()

    (top / ".git/MERGE_HEAD").write_text(git(top, "rev-parse", "HEAD"))
    form = await git_dialogs.render(harness.broker.git, state, "commit", None)
    assert "because a merge is under way" in form and 'name="confirm"' not in form


async def test_a_repository_that_the_sandbox_hides_is_named_as_the_cause(harness, top, monkeypatch):
    monkeypatch.setattr(places, "SYSTEM_SECRETS", f"{places.SYSTEM_SECRETS} {top}/.git")
    state = await (await harness.session(workspace=str(top / "app"), sandbox="offline")).state()
    with pytest.raises(ConflictError, match="outside the workspace, where the sandbox hides it"):
        await harness.broker.git.status(state)


def test_nothing_is_committed_that_is_hidden_or_behind_a_link(tmp_path):
    top = repository(tmp_path / "project")
    (top / "app/hidden").mkdir(parents=True)
    (top / "app/hidden/key").write_text("key\n")
    os.symlink("hidden", top / "app/swapped")
    layout = Layout(top / "app", tmp_path / "temporary", is_writable=True)
    layout.hide([top / "app/hidden"])
    for path, error in {"hidden/key": GitError, "swapped/key": OSError}.items():
        with pytest.raises(error):
            commit_outside(Checkout.around(top), layout, GitStatus("main", None, {path: "untracked"}), [path], "Add")
    assert git(top, "rev-list", "--count", "HEAD") == "1"


def test_a_checkout_counts_only_if_its_repository_knows_of_it(tmp_path):
    top, library = repository(tmp_path / "project"), repository(tmp_path / "library")
    git(top, "worktree", "add", "-q", "../linked")
    git(top, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library))
    commit(top)
    assert [obstacle(Checkout.around(each)) for each in (top, tmp_path / "linked", top / "library")] == [None] * 3
    (stranger := tmp_path / "stranger").mkdir()
    (stranger / ".git").write_text(f"gitdir: {top}/.git\n")
    assert "its repository is kept apart" in obstacle(Checkout.around(stranger))
    (library / ".git/commondir").write_text(f"{top}/.git\n")
    assert "its repository is kept apart" in obstacle(Checkout.around(library))


def test_a_first_commit_at_the_top_of_a_checkout_leaves_it_clean(tmp_path):
    git(tmp_path, "init", "-q", "project")
    (top := tmp_path / "project").joinpath("a").write_text("a\n")
    layout = Layout(top, tmp_path / "temporary", is_writable=True)
    commit_outside(Checkout.around(top), layout, GitStatus("main", None, {"a": "untracked"}), ["a"], "Start")
    assert (git(top, "show", "HEAD:a"), git(top, "status", "--porcelain")) == ("a", "")
