"""Sessions that start in a worktree."""

import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from broker.errors import RequestError
from broker.sessions.creation import SessionRequest
from broker.workspaces.worktrees import branches, included
from tests.support.git import commit, git, plant_programs, repository
from tests.support.modes import Turn, bash, require_sandbox, use
from tests.support.provider import Call


async def test_a_worktree_has_its_own_branch_and_ports_but_belongs_to_the_project(harness, project):
    (project / "a.txt").write_text("not committed\n")
    plant_programs(project, mark := harness.home / "ran")
    one, two = [await harness.session(worktree=True, branch_hint="Fix the café's door!") for _ in range(2)]
    first, second = await one.state(), await two.state()
    assert (first.project, first.branch, first.base) == (str(project), "moorage/fix-the-cafes-door", "main")
    assert second.branch == "moorage/fix-the-cafes-door-2" and not mark.exists()
    assert [Path(first.workspace, name).read_text() for name in ("a.txt", ".env")] == ["a\n", "KEY=1\n"]

    for session, ports in ((one, "21000-21009"), (two, "21010-21019")):
        await use(session, Call("write", path="new.txt", content="x"))
        assert ports in str(harness.provider.requests[-1])
    assert not (project / "new.txt").exists() and len(list(harness.home.glob("checkpoints/*"))) == 1
    assert await harness.broker.queries.workspaces(9) == [str(project)]
    assert len((await harness.broker.queries.recent(limit=9, workspace=str(project))).sessions) == 2


async def test_only_a_lock_from_before_the_boot_is_taken_off_the_branch(harness, project):
    (lock := project / ".git/refs/heads/moorage/tea.lock").parent.mkdir()
    lock.touch()
    with pytest.raises(RequestError, match=r"tea\.lock"):
        await harness.session(worktree=True, branch_hint="tea")
    os.utime(lock, (0, 0))
    assert (await (await harness.session(worktree=True, branch_hint="tea")).state()).branch == "moorage/tea"


async def test_a_rule_for_a_path_holds_in_every_worktree_of_the_project(harness, project):
    turn = await Turn.start(await harness.session(worktree=True, mode="ask"), Call("write", path="app/a", content="x"))
    await turn.answer(await turn.question(), "allow", remember="workspace", rule="write(app/**)")
    await turn.results()
    [result] = await use(await harness.session(worktree=True, mode="ask"), Call("write", path="app/b", content="x"))
    assert not result.is_error and [rule.workspace for rule in harness.broker.permissions.rules] == [str(project)]


async def test_a_child_starts_from_its_parents_branch_or_shares_its_folder(harness, project):
    parent = await harness.broker.create(SessionRequest(workspace="app", worktree=True))
    commit(Path(parent.workspace), **{"by-parent": "x"})
    own = await (await harness.session(parent=parent.id, worktree=True)).state()
    assert (own.project, own.base) == (str(project / "app"), parent.branch) and own.workspace != parent.workspace
    assert Path(own.workspace, "by-parent").exists() and Path(own.workspace, "../.env").exists()
    shared = await harness.broker.create(SessionRequest(parent=parent.id))
    assert (shared.workspace, shared.project, shared.branch) == (parent.workspace, parent.project, parent.branch)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_only_ignored_files_that_are_named_are_copied(harness, project, encoding):
    (project / included.FILE).write_text("node_modules\r\nnotes.txt\r\n", encoding=encoding)
    (project / "node_modules/tool").mkdir(parents=True)
    (project / "node_modules/tool/run").touch(0o755)
    (project / "node_modules/link").symlink_to("tool/run")
    (project / "notes.txt").touch()
    folder = Path((await harness.broker.create(SessionRequest(worktree=True))).workspace)
    assert (folder / "node_modules/link").resolve() == folder / "node_modules/tool/run"
    assert (folder / "node_modules/link").stat().st_mode & 0o100
    assert not (folder / "notes.txt").exists() and not (folder / ".env").exists()


async def test_creation_that_died_half_way_is_repeated(harness, project):
    with mock.patch.object(included, "copy", side_effect=SystemError), pytest.raises(SystemError):
        await harness.broker.create(SessionRequest(id="child", worktree=True, branch_hint="job"))
    await harness.restart()
    session = await harness.broker.create(SessionRequest(id="child", worktree=True, branch_hint="job"))
    assert session == await harness.broker.create(SessionRequest(id="child", worktree=True))
    assert git(project, "branch", "--format=%(refname:short)").split() == ["main", "moorage/job"]
    assert Path(session.workspace, ".env").exists() and not git(session.workspace, "status", "--porcelain")


async def test_an_existing_branch_may_be_local_remote_or_another_sessions(harness, project):
    git(project, "remote", "add", "origin", "https://example.com/app.git")
    git(project, "update-ref", "refs/remotes/origin/theirs", "HEAD~")
    first, second = [await harness.broker.create(SessionRequest(worktree="theirs")) for _ in range(2)]
    assert first.workspace == second.workspace and not Path(first.workspace, "app").exists()
    assert git(first.workspace, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/theirs"
    for session in (first, second):
        await harness.broker.delete(session.id)
    assert git(project, "branch", "--list", "theirs")


async def test_what_git_cannot_do_is_refused_and_leaves_nothing(harness, project, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    (tmp_path / "plain").mkdir()
    (project / "data").mkdir()
    for workspace, worktree, reason in [
        ("../plain", True, "needs a git repository"),
        ("../empty", True, "has none yet"),
        ("data", True, "is committed"),
        (".", "main", f"checked out in {project}"),
        (".", "--force", "no branch named"),
    ]:
        with pytest.raises(RequestError, match=reason):
            await harness.broker.create(SessionRequest(workspace=workspace, worktree=worktree))
    assert not list(harness.home.glob("worktrees/*"))
    git(project, "checkout", "-q", "--detach")
    git(project, "branch", "moorage")
    state = await (await harness.session(worktree=True, branch_hint="x")).state()
    assert (state.branch, state.base) == ("moorage-x", None)


async def test_the_sandbox_commits_and_rebases_but_changes_no_other_checkout(harness, project):
    require_sandbox()
    other = await harness.broker.create(SessionRequest(worktree=True))
    session = await harness.session(worktree=True, sandbox="workspace")
    commit(project, later="x")
    who = "git -c user.name=A -c user.email=a@example.com"
    work = f"echo b > a.txt && {who} commit -qam mine && {who} rebase -q main && git worktree prune"
    names = ["config", "hooks/pre-commit", "HEAD", "index", f"worktrees/{Path(other.workspace).name}/HEAD"]
    places = [*(project / ".git" / name for name in names), project / "a.txt", ".git", f"{other.workspace}/a.txt"]
    writes = f'for file in {" ".join(map(str, places))}; do (: >> "$file") 2>/dev/null && echo "$file"; done; echo end'
    done, written, refused = await use(
        session, bash(work), bash(writes), Call("write", path=f"{project}/.git/commondir", content="x")
    )
    assert not done.is_error and "error" not in done.text and written.text.strip() == "end" and refused.is_error
    assert git(project, "log", "--format=%s", f"main..{(await session.state()).branch}") == "mine"
    assert not git(other.workspace, "status", "--porcelain")


async def test_a_child_may_write_to_the_repository_only_if_its_sandboxed_parent_may(harness, project):
    require_sandbox()
    parent = await harness.broker.create(SessionRequest(workspace="app", sandbox="workspace"))
    child = await harness.session(parent=parent.id, worktree=True, sandbox="workspace")
    read, write = await use(child, bash("git status -s && touch new"), bash("git branch extra"))
    assert not read.is_error and "Read-only" in write.text


async def test_submodules_come_from_the_project_and_go_unless_they_hold_work(harness, project, tmp_path):
    library = repository(tmp_path / "library", **{"lib.txt": "1\n"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    commit(project)
    idle, busy = [await harness.broker.create(SessionRequest(worktree=True)) for _ in range(2)]
    assert git(f"{idle.workspace}/lib", "remote", "get-url", "origin") == str(library)
    assert not git(idle.workspace, "status", "--porcelain")
    commit(Path(busy.workspace, "lib"), "In the library", **{"lib.txt": "2\n"})
    for session in (idle, busy):
        await harness.broker.delete(session.id)
    [kept] = harness.home.glob("worktrees/*.kept")
    assert git(kept / "lib", "log", "-1", "--format=%H") == git(project, "rev-parse", f"{busy.branch}:lib")


def test_a_name_is_cut_at_a_word():
    assert branches.slug("Rewrite the parser of configuration files for speed") == "rewrite-the-parser-of-configuration"
    assert (branches.slug("x" * 99), branches.slug("../日本語.lock")) == ("x" * 40, "lock")


async def test_a_child_gets_odd_uncommitted_changes_but_no_nested_repository(harness, project):
    (project / "folder").mkdir()
    commit(project, file="1", **{"folder/x": "2"})
    changes = "rm -r file folder; mkdir file; echo 3 > 'file/[a] *'; echo 4 > folder; chmod +x folder; "
    changes += "ln -s folder link"
    subprocess.run(["sh", "-c", f"{changes}; touch staged; git add staged; rm staged"], cwd=project, check=True)
    repository(project / "nested")
    child = await (await harness.session(parent=(await harness.session()).id, worktree=True)).state()
    folder = Path(child.workspace)
    assert [(folder / name).read_text() for name in ("file/[a] *", "link")] == ["3\n", "4\n"]
    assert os.access(folder / "folder", os.X_OK) and not (folder / "nested").exists()
    await harness.broker.worktrees.clean_up(folder.name)


async def test_only_worktrees_on_the_disk_count_and_an_old_one_always_comes_back(harness, project, monkeypatch):
    monkeypatch.setattr("broker.workspaces.worktrees.planning.MAX_WORKTREES", 1)
    first, worktrees = await (await harness.session(worktree=True)).state(), harness.broker.worktrees
    with pytest.raises(RequestError, match="The limit of 1 worktrees"):
        await harness.session(worktree=True)
    await worktrees.clean_up(Path(first.workspace).name)
    await harness.session(worktree=True)
    await worktrees.ensure(first.workspace)
    assert len(await worktrees.describe()) == 2
