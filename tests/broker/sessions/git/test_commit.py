import asyncio
import os
import subprocess

import pytest

from broker.errors import ConflictError
from broker.protocol import events as e
from broker.sessions.git.actions import CommitRequest
from tests.support.git import commit, git
from tests.support.harness import of
from tests.support.modes import require_sandbox
from tests.support.provider import Call, Say


def hook(project, script):
    (file := project / ".git" / "hooks" / "pre-commit").write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


async def test_a_commit_takes_the_sessions_files_once_and_leaves_the_persons(harness, project, actions, queries):
    (project / "b").write_text("staged\n")
    git(project, "add", "b")
    (project / "mine").write_text("mine\n")
    session = await harness.session()
    harness.provider.script(Call("bash", command=r"rm a; touch -- '-x *' ':!b' $'new\nline' $'\xff'"), Say("Done."))
    await session.ask("Go")
    state = await session.state()
    clicks = await asyncio.gather(
        *(actions.commit(state, CommitRequest("#1 Tidy")) for _ in range(2)), return_exceptions=True
    )
    assert {getattr(each, "code", "done") for each in clicks} == {"done", "nothing_to_commit"}
    assert git(project, "status", "--porcelain") == "M  b\n?? mine"
    assert git(project, "log", "-1", "--format=%an: %s") == "Moorage: #1 Tidy"
    assert [each.subject for each in of(e.GitAction, await session.entries())] == ["#1 Tidy"]
    changes = (await harness.broker.changes.review(state)).changes
    marked = await queries.committed(state, await queries.status(state), changes)
    assert marked == {"a", "-x *", ":!b", "new\nline", os.fsdecode(b"\xff")}


async def test_a_first_commit_by_file_saves_an_identity_and_a_refused_one_stages_nothing(harness):
    git(harness.workspace, "init", "-qb", "trunk")
    for name in "ab":
        (harness.workspace / name).write_text("one\ntwo\n")
    state = await (await harness.session(mode="read_only")).state()
    preview, actions = await harness.broker.git.preview_commit(state), harness.broker.git_actions
    assert [(each.path, each.kind, each.added) for each in preview.files] == [("a", "added", 2), ("b", "added", 2)]
    assert (preview.status.branch, preview.status.head, preview.has_identity) == ("trunk", None, False)
    hook(harness.workspace, "echo Lint failed; exit 1")
    with pytest.raises(ConflictError, match="Lint failed"):
        await actions.commit(state, CommitRequest("Start", ["a"]))
    assert git(harness.workspace, "status", "--porcelain") == "?? a\n?? b"
    hook(harness.workspace, "")
    await actions.commit(state, CommitRequest("Start", ["a"], ("Owner", "owner@example.com")))
    assert git(harness.workspace, "log", "--format=%an", "--name-only").split() == ["Owner", "a"]


async def test_a_sandboxed_sessions_hook_runs_inside_and_its_commit_is_signed_outside(
    harness, project, actions, tmp_path, global_config
):
    require_sandbox()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    global_config.write_text(f"[commit]\ngpgsign\n[gpg]\nformat = ssh\n[user]\nsigningkey = {tmp_path}/key\n")
    hook(project, f"touch ran; touch {tmp_path}/escaped; true")
    (project / "new").write_text("new\n")
    await actions.commit(
        await (await harness.session(sandbox="offline")).state(), CommitRequest("Add\n\nWhy.", ["new"])
    )
    assert ((project / "ran").exists(), (tmp_path / "escaped").exists()) == (True, False)
    assert "SSH SIGNATURE" in git(project, "cat-file", "commit", "HEAD")
    assert git(project, "log", "--format=%B") == "Add\n\nWhy.\n\nStart"


async def test_a_resolved_merge_is_committed_whole(harness, project, actions):
    git(project, "switch", "-qc", "topic")
    commit(project, a="topic\n", b="topic\n")
    git(project, "switch", "-q", "main")
    commit(project, a="main\n")
    with pytest.raises(subprocess.CalledProcessError):
        git(project, "merge", "topic")
    state = await (await harness.session()).state()
    with pytest.raises(ConflictError, match="Resolve the conflicts in a "):
        await actions.commit(state, CommitRequest("Merge", ["a"]))
    (project / "a").write_text("both\n")
    git(project, "add", "a")
    await actions.commit(state, CommitRequest("Merge", ["a"]))
    assert len(git(project, "log", "-1", "--format=%P").split()) == 2
    assert not git(project, "status", "--porcelain")


async def test_a_suggested_message_is_metered_and_capped(harness, project, actions):
    session = await harness.session()
    (project / "a").write_text("quince\n")
    harness.provider.side = lambda request: Say("```\nAdd a quince\n```")
    assert await actions.suggest_message(await session.state(), ["a"]) == "Add a quince"
    assert "+quince" in harness.provider.side_requests[0].text
    assert [each.purpose for each in of(e.Consulted, await session.entries())] == ["commit"]
    await harness.broker.budget.change_caps(session=1e-6)
    assert await actions.suggest_message(await session.state(), ["a"]) is None
    assert len(harness.provider.side_requests) == 1
