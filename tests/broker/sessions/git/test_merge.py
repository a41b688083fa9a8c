import asyncio
import subprocess
from pathlib import Path

import pytest

from broker.errors import ConflictError
from broker.protocol import events as e
from broker.sessions.git.actions import CommitRequest
from tests.support.git import commit, git, plant_programs
from tests.support.harness import of
from tests.support.provider import Call, Say
from tests.support.waiting import eventually


async def branched(harness, parent=None, **files):
    """The state of a session in a worktree, with one commit of these files."""
    state = await (await harness.session(worktree=True, parent=parent)).state()
    commit(Path(state.workspace), **files)
    return state


async def refusal(merging):
    with pytest.raises(ConflictError) as raised:
        await merging
    return raised.value.code


async def test_children_are_merged_past_the_persons_changes_and_a_running_command(harness, project, actions):
    parent = await harness.session()
    one, two = await branched(harness, parent.id, a="one\n"), await branched(harness, parent.id, c="two\n")
    (project / "b").write_text("staged\n")
    git(project, "add", "b")
    (project / "b").write_text("unstaged\n")
    harness.provider.script(Call("bash", command="touch began; until [ -e c ]; do sleep 0.05; done"), Say("Done."))
    await parent.send("prompt", text="Wait")
    await eventually((project / "began").exists)
    await asyncio.gather(actions.merge(one), actions.merge(one))
    await actions.merge(two)
    entries = await parent.until(e.TurnEnded)
    assert [(project / name).read_text() for name in "abc"] == ["one\n", "unstaged\n", "two\n"]
    assert git(project, "show", ":b") == "staged"
    assert git(project, "status", "--porcelain") == "MM b\n?? began"
    assert [each.branch for each in of(e.GitAction, await parent.entries())] == [one.branch, two.branch]
    await parent.rewind(next(each.seq for each in entries if isinstance(each.event, e.UserMessage)), files=True)
    assert git(project, "status", "--porcelain") == "MM b"


async def test_a_merge_runs_none_of_the_repositorys_programs(harness, project, actions, tmp_path):
    commit(project, a="1\n2\n3\n4\n5\n")
    state = await branched(harness, a="one\n2\n3\n4\n5\n")
    commit(project, a="1\n2\n3\n4\nfive\n")
    plant_programs(project, tmp_path / "mark")
    await actions.merge(state)
    assert (project / "a").read_text() == "one\n2\n3\n4\nfive\n"
    assert not (tmp_path / "mark").exists()


async def test_whatever_is_in_the_way_stops_a_merge_and_stays(harness, project, actions):
    state = await branched(harness, a="theirs\n", new="theirs\n")
    before = git(project, "rev-parse", "HEAD")
    (left := Path(state.workspace, "left")).touch()
    assert await refusal(actions.merge(state)) == "uncommitted"
    left.unlink()
    (project / "a").unlink()
    assert await refusal(actions.merge(state)) == "merge_blocked"
    git(project, "restore", "a")
    (project / "new").write_text("mine\n")
    assert await refusal(actions.merge(state)) == "merge_blocked"
    (project / ".git" / "info" / "exclude").write_text("new\n")
    assert await refusal(actions.merge(state)) == "merge_blocked"
    assert ((project / "new").read_text(), git(project, "rev-parse", "HEAD")) == ("mine\n", before)
    commit(project, a="mine\n")
    assert await refusal(actions.merge(state)) == "merge_conflict"
    assert not git(project, "status", "--porcelain")


async def test_a_merge_that_was_cut_off_among_the_files_can_be_repeated(harness, project, actions):
    state = await branched(harness, a="one\n", b="two\n", new="new\n")
    for name, text in {"a": "one\n", "new": "new\n"}.items():
        (project / name).write_text(text)
    await actions.merge(state)
    assert ((project / "b").read_text(), git(project, "status", "--porcelain")) == ("two\n", "")


async def test_a_base_that_is_gone_is_chosen_anew_and_need_not_be_checked_out(harness, project, actions):
    state = await branched(harness, a="one\n")
    git(project, "branch", "-m", "trunk")
    git(project, "switch", "-qc", "other")
    assert await refusal(actions.merge(state)) == "no_branch"
    await actions.merge(state, "trunk")
    assert (git(project, "show", "trunk:a"), (project / "a").read_text()) == ("one", "a\n")


async def test_a_reflog_that_is_a_link_is_not_written_through(harness, project, actions, tmp_path):
    state = await branched(harness, a="one\n")
    (log := project / ".git" / "logs" / "HEAD").unlink()
    log.symlink_to(tmp_path / "other")
    assert await refusal(actions.merge(state)) == "git_failed"
    assert not (tmp_path / "other").exists()


async def test_the_parents_model_is_told_of_a_merge_once_with_its_next_request(harness, project, actions):
    parent = await harness.session()
    child = await branched(harness, parent.id, a="one\n")
    await actions.merge(child)
    assert await parent.is_idle()
    await parent.ask("And now?")
    await parent.ask("And then?")
    assert harness.provider.requests[-1].text.count(f"The person merged {child.branch} into main.") == 1


async def test_a_child_gets_its_parents_uncommitted_changes_and_hands_back_only_its_own(harness, project, actions):
    commit(project, gone="old\n")
    (project / "gone").unlink()
    for name, text in {"a": "draft\n", "new": "one\n", "private": "notes\n"}.items():
        (project / name).write_text(text)
    parent = await harness.session()
    child = await (await harness.session(parent=parent.id, worktree=True)).state()
    folder, worktrees = Path(child.workspace), harness.broker.worktrees
    (folder / "new").write_text("one more\n")
    assert list((await harness.broker.git.status(child)).files) == ["new"]

    await worktrees.clean_up(folder.name)
    assert git(project, "diff", "--name-only", "main", child.branch) == "new"
    await worktrees.ensure(child.workspace)
    files = {path.name: path.read_text() for path in folder.glob("[!.]*")}
    assert files == {"a": "draft\n", "b": "b\n", "new": "one more\n", "private": "notes\n"}

    assert await refusal(actions.merge(child)) == "merge_blocked"
    git(project, "add", "new")
    git(project, "commit", "-qm", "The parent's")
    await actions.merge(child)
    assert (project / "new").read_text() == "one more\n"
    assert git(project, "status", "--porcelain").split() == ["M", "a", "D", "gone", "??", "private"]


async def test_a_childs_work_is_not_committed_unless_the_merge_can_follow(harness, project, actions):
    def everything():
        return {path: path.read_bytes() for path in project.rglob("*") if path.suffix != ".lock" and path.is_file()}

    parent = await harness.session()
    child = await harness.session(parent=parent.id, worktree=True)
    state, work = await child.state(), CommitRequest("Work", identity=("Owner", "owner@example.com"))
    folder = Path(state.workspace)
    (folder / "a").write_text("child\n")
    (folder / "b").unlink()
    (project / "a").write_text("parent\n")
    before = everything()
    assert await refusal(actions.merge(state, first=work)) == "merge_blocked"
    assert everything() == before
    commit(project)
    before = everything()
    assert await refusal(actions.merge(state, first=work)) == "merge_conflict"
    assert everything() == before and not of(e.GitAction, await child.entries())

    await actions.merge(state, first=CommitRequest("Drop b", ["b"]), leave_uncommitted=True)
    assert (git(project, "ls-files"), git(folder, "status", "--porcelain")) == ("a", "M a")
    assert [each.action for each in of(e.GitAction, await child.entries())] == ["commit", "merge"]


async def test_a_resolved_conflict_is_committed_and_merged_at_once(harness, project, actions):
    state = await branched(harness, a="theirs\n")
    commit(project, a="mine\n", b="mine\n")
    with pytest.raises(subprocess.CalledProcessError):
        git(state.workspace, "merge", "main")
    assert await refusal(actions.merge(state, first=CommitRequest("Merge"))) == "unresolved"
    Path(state.workspace, "a").write_text("both\n")
    git(state.workspace, "add", "a")
    await actions.merge(state, first=CommitRequest("Merge"))
    assert [(project / name).read_text() for name in "ab"] == ["both\n", "mine\n"]


async def test_large_files_are_tried_by_the_merge_and_not_by_its_form(harness, project, actions, monkeypatch):
    monkeypatch.setattr("broker.sessions.git.queries.PREVIEWED_BYTES", 10)
    state = await (await harness.session(worktree=True)).state()
    Path(state.workspace, "a").write_text("more than ten bytes\n")
    Path(state.workspace, "b").unlink()
    commit(project, a="mine\n", b="mine\n")
    queries = harness.broker.git
    assert (await queries.preview_merge(state, await queries.status(state), None)).conflicts == ["b"]
    large = CommitRequest("Work", ["a"])
    assert await refusal(actions.merge(state, first=large, leave_uncommitted=True)) == "merge_conflict"
