"""The mode `edits`."""

import os

from broker.permissions.edits import is_plain_edit
from tests.support.git import git, repository
from tests.support.modes import Turn
from tests.support.provider import Call


def test_only_what_lies_in_the_workspace_and_makes_nothing_run_is_a_plain_edit(tmp_path, monkeypatch):
    workspace = repository(tmp_path / "work")
    git(workspace, "config", "core.hooksPath", "scripts/hooks")
    git(workspace, "config", "include.path", "../included.conf")
    git(workspace, "init", "-q", "--bare", "mirror")
    for link, target in {"out": tmp_path, "docs": ".git/hooks", ".claude": "agent", ".mcp.json": "tools.json"}.items():
        (workspace / link).symlink_to(target)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{workspace}/bin")
    plain = ["a.py", "new/folder/b", ".gitignore", "scripts/build", f"{workspace}/c", "../work/d", "my.claude"]
    others = """../a out/a .git/config sub/.GIT/config sub/.claude/settings.json .mcp.json sub/.envrc docs/pre-commit
        agent/settings.json tools.json scripts/hooks/pre-push included.conf mirror/config bin/git state/hooks.json"""
    assert [path for path in plain + others.split() if is_plain_edit(path, workspace, workspace / "state")] == plain
    monkeypatch.setenv("HOME", str(workspace))
    assert [path for path in (".config/new/a", "notes") if is_plain_edit(path, workspace, tmp_path)] == ["notes"]


async def test_edits_run_and_the_rest_asks(harness):
    calls = [Call("write", path=path, content="x") for path in ("a", ".claude/settings.json")]
    edit = Call("edit", path="a", edits=[{"oldText": "x", "newText": "y"}])
    turn = await Turn.start(await harness.session(mode="edits"), calls[0], edit, calls[1])
    question = await turn.question()
    assert question.approval.path == ".claude/settings.json" and (harness.workspace / "a").read_text() == "y"
    assert "can make a program run later" in question.approval.notes[0]
    await turn.answer(question, "deny")
    assert [each.is_error for each in await turn.results()] == [False, False, True]
