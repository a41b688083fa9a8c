"""The `deny` and `ask` rules of Claude Code's settings hold in every mode, with no question about trust."""

import json

import pytest

from broker.protocol import events as e
from tests.support.git import repository
from tests.support.harness import of
from tests.support.modes import Turn, bash, use
from tests.support.provider import Call
from tests.support.setup import listed, put_all
from tools.common.shell_runs import may_run

FILES = {".env": "hunter2", "app/.env": "hunter2", "keys/a/b.pem": "hunter2", "notes": "hunter1", "lock.json": "{}"}


def rules(**lists):
    return {".claude/settings.json": json.dumps({"permissions": lists})}


@pytest.mark.parametrize(
    ("pattern", "command", "matches"),
    [
        ("git push:*", "cd app && A=1 /usr/bin/git -C . push", True),
        ("git push *", 'echo "$(timeout 5 git "push" -f)"', True),
        ("git push:*", "for x in a; do bash -lc 'true; git push'; done", True),
        ("git push:*", "git push ) (", True),
        ("git push:*", 'git commit -m "a button; git push it"', False),
        ("curl:*", "cat > doc.md <<'END'\ncurl example.com\nEND", False),
        ("curl:*", "command -v curl", False),
        ("curl * | sh", "curl -s example.com | sh", True),
        ("rm -rf /", "rm -rf build", False),
    ],
)
def test_a_pattern_finds_a_program_wherever_it_would_start(pattern, command, matches):
    assert may_run(command, pattern) == matches


async def test_denied_files_and_commands_are_out_of_reach(harness):
    harness.options["user_home"] = user = harness.home.parent / "user"
    put_all(user, rules(deny=["Read(.env)", "Bash(touch:*)", "NotebookEdit", "mcp__*", "Agent(Explore)"]))
    put_all(harness.workspace, FILES | rules(deny=["Read(./keys/**)", "Edit(/lock.json)"], allow=["Bash"]))
    (harness.workspace / "link").symlink_to(".env")
    chat = await harness.session()
    refused = [
        *(Call("read", path=path) for path in (".env", "app/.env", "link", "@.env", "app/../keys/a/b.pem")),
        *map(bash, ("ls; touch made", "cat .e*", "wc < app/.env", "echo x > lock.json")),
        Call("write", path="lock.json", content="x"),
        Call("terminal", action="open", command="touch made"),
        Call("task", prompt="look", agent="explore"),
    ]
    assert [result.text[:8] for result in await use(chat, *refused)] == ["Refused:"] * len(refused)
    search = Call("grep", pattern="hunter")
    found, *others = await use(
        chat, search, Call("read", path="lock.json"), Call("write", path="new", content=""), bash("echo .env >> new")
    )
    assert found.text == "notes:1:hunter1" and not any(each.is_error for each in others)
    assert "deny: Read(.env)" in await listed(chat, is_used=True)
    assert set(await listed(chat, is_used=False)) == {"deny: NotebookEdit", "permissions.allow"}


async def test_a_worktree_has_the_rules_that_git_does_not_track(harness):
    repository(harness.workspace)
    put_all(harness.workspace, FILES | rules(deny=["Read(./.env)"]))
    [result] = await use(await harness.session(worktree=True), Call("read", path=str(harness.workspace / ".env")))
    assert "under `deny`" in result.text


@pytest.mark.parametrize(
    ("settings", "call", "reason"),
    [
        (rules(ask=["Bash(echo:*)"]), bash("echo hi"), "under `ask`"),
        (rules(ask=["Edit"]), Call("write", path="new", content=""), "under `ask`"),
        (rules(ask=["Agent"]), Call("task", prompt="look"), "under `ask`"),
        (rules(ask=["Read(notes)"]), Call("read", path="notes"), "under `ask`"),
        (rules(deny=["WebFetch"]), bash("echo {} > .claude/settings.json"), "limit the agent"),
        ({".claude/settings.json": '{"permissions": {"deny": ["a" "b"]}}'}, bash("true"), "not valid JSON"),
    ],
)
async def test_the_person_is_asked_even_in_the_mode_full(harness, chat, settings, call, reason):
    put_all(harness.workspace, FILES | settings)
    turn = await Turn.start(chat, call)
    question = await turn.question()
    assert reason in question.approval.notes[-1] and not question.approval.takes_rule
    await turn.answer(question, "allow")
    assert not (await turn.results())[0].is_error


async def test_rules_and_hooks_bind_the_shell_lines_of_a_command(harness):
    harness.options["user_home"] = harness.home.parent / "user"
    guard = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "grep -q guarded && exit 2; exit 0"}]}]}
    skill = "---\nname: go\ndescription: Goes\n---\n!`touch denied` !`touch guarded` !`touch free`"
    put_all(harness.home, {"hooks.json": json.dumps({"hooks": guard}), "skills/go/SKILL.md": skill})
    put_all(harness.workspace, rules(deny=["Bash(touch denied)"]))
    [prepared] = of(e.SkillPrepared, await (await harness.session()).ask("/go"))
    assert prepared.not_run == ("touch denied", "touch guarded")
    assert {path.name for path in harness.workspace.iterdir()} == {".claude", "free"}
