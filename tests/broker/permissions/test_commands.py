"""Commands that only look, and rules for the parts of a command."""

import os

import pytest

from broker.permissions import commands
from tests.support.git import git, plant_programs, repository
from tests.support.modes import Turn, bash, require_sandbox, use
from tools.sandbox import bubblewrap
from tools.skills.call_patterns import CallPattern


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm test 2>&1 | tail -5", "bash(npm test)"),
        ("cd app && npm ci && npm test; npm ci", "bash(npm ci), bash(npm test)"),
        ("cd / && make", "bash(exactly: cd / && make)"),
        ("cat setup | sh", "bash(exactly: cat setup | sh)"),
        ("rm *.o", "bash(exactly: rm *.o)"),
        ("cat a > b", "bash(exactly: cat a > b)"),
        ("echo $(date)", "bash(exactly: echo $(date))"),
    ],
)
def test_the_offered_rule_covers_its_call_and_not_one_more_part(tmp_path, command, rule):
    assert commands.rules_to_offer("bash", command, tmp_path)[0] == rule
    patterns = CallPattern.parse_all(rule)
    assert commands.is_covered(patterns, "bash", command, tmp_path)
    assert not commands.is_covered(patterns, "bash", f"{command}; touch x", tmp_path)


def test_a_rule_holds_after_a_cd_only_inside_the_workspace(tmp_path):
    (tmp_path / "out").symlink_to("/")
    rules = [CallPattern.parse("bash(make:*)")]
    folders = ["app", str(tmp_path), "out", "app/../..", "", "-", "~", "o*", "app; cd /"]
    covered = [each for each in folders if commands.is_covered(rules, "bash", f"cd {each} && make all", tmp_path)]
    assert covered == folders[:2]


@pytest.mark.parametrize("fields", [{}, {"worktree": True}, {"worktree": True, "sandbox": "offline"}])
async def test_looking_runs_unasked_and_finds_what_other_commands_find(harness, tmp_path, fields):
    require_sandbox()
    repository(harness.workspace, **{"a.txt": "a\n"})
    (tmp_path / "outside").write_text("seen")
    session = await harness.session(mode="ask", **fields)
    status, outside = await use(session, bash("git status -s && git log --format=%s"), bash(f"cat {tmp_path}/outside"))
    assert status.text == "Start" and (outside.text == "seen") == ("sandbox" not in fields)


async def test_a_program_that_a_looking_command_starts_cannot_write(harness, tmp_path):
    require_sandbox()
    plant_programs(repository(harness.workspace, a="a\n"), tmp_path / "mark")
    git(harness.workspace, "config", "filter.own.required", "true")
    (harness.workspace / "a").write_text("b\n")
    session = await harness.session(mode="edits")
    [result] = await use(session, bash("git diff"))
    assert "Read-only file system" in result.text and "put `command` before it" in result.text
    # Beside a part that may write, the disk is not read-only, so git needs a rule here too.
    turn = await Turn.start(session, bash("git status && make"))
    assert (await turn.question()).approval.rule == "bash(git status), bash(make)"
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("mode", ["ask", "plan"])
async def test_without_a_sandbox_the_command_and_the_repository_are_read(harness, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(bubblewrap, "problem", lambda: bubblewrap.NOT_INSTALLED)
    workspace = repository(harness.workspace, a="a\n")
    os.utime(workspace / "a", (1, 1))
    index = (workspace / ".git/index").read_bytes()
    session = await harness.session(mode=mode)
    [result] = await use(session, bash("git status -s; cat a | wc -l"))
    assert result.text.strip() == "1" and (workspace / ".git/index").read_bytes() == index
    plant_programs(repository(workspace / "nested"), tmp_path / "mark")
    turn = await Turn.start(session, bash("cd nested && git status"), bash("sort -o a a"))
    for _ in range(2 if mode == "ask" else 0):
        await turn.answer(await turn.question(), "deny")
    assert all(each.is_error for each in await turn.results()) and not (tmp_path / "mark").exists()


async def test_the_cards_rules_are_stored_one_by_one_and_combine(harness):
    session = await harness.session(mode="edits")
    turn = await Turn.start(session, bash("touch a && mkdir -p b"), bash("mkdir -p b; touch c"), bash("touch a | cat"))
    first, second, _ = [await turn.question() for _ in range(3)]
    await turn.answer(first, "allow", remember="session")
    await turn.answer(second, "allow", remember="session", rule="bash(touch c)")
    assert not any(each.is_error for each in await turn.results())
    stored = [rule.pattern for rule in harness.broker.permissions.rules]
    assert stored == ["bash(touch a)", "bash(mkdir -p b)", "bash(touch c)"]
