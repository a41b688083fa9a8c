import json
import subprocess

import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.modes import require_sandbox
from tests.support.provider import Call, Say
from tests.support.setup import ask_and_answer, listed, put_all
from tests.support.skills import put_skill
from tests.support.waiting import eventually
from tools.skills import commands

COUNTING = "Status: !`sh $CLAUDE_PROJECT_DIR/count.sh; echo all-$((1 + 1))`\n```sh\n!`touch example`\n```\n"


async def test_commands_and_skills_are_found_in_the_project_and_the_home(user, harness, chat, provider):
    files = {
        "git/fix_issue.md": "---\r\nargument-hint: [n] [who]\r\nmodel: opus\r\n---\r\nFix $1 for $2.".encode("utf-16"),
        "review.md": "---\ndescription: Reviews\nallowed-tools: Bash(git:*)\n---\nReview it.",
        "broken.md": "---\ndescription: [\n---\nNever.",
        "tidy.md": "Hidden by the skill.",
    }
    put_all(harness.workspace / ".claude/commands", files)
    put_all(user, {".claude/commands/greet.md": "Greet $ARGUMENTS."})
    put_skill(harness.workspace / ".claude/skills", "tidy")
    put_skill(user / ".claude/skills", "sail", "when_to_use: When the wind is up")
    provider.script(Call("read", path="."), Say("Fine."))
    assert not of(e.ToolResult, await chat.ask("/review the tests"))[0].is_error  # `allowed-tools` limits nothing.
    for text in ("/git:fix_issue 7 'dark mode'", "/fix_issue 8 menus", "/greet $1 !`touch typed`"):
        await chat.ask(text)
    expected = [
        "Arguments: the tests",
        "Fix 7 for dark mode.",
        "Fix 8 for menus.",
        "Greet $1 !`touch typed`.",
        "wind is up",
    ]
    assert [text for text in expected if text in provider.requests[-1].text] == expected
    assert not (harness.workspace / "typed").exists()
    assert set(await listed(chat, is_used=False)) == {"/broken", "/tidy"}
    assert "`model`" in (await listed(chat, is_used=True))["/git:fix_issue"]


async def test_a_repositorys_shell_lines_run_once_trusted_and_ask_again_when_changed(harness, chat, provider):
    put_all(harness.workspace, {".claude/commands/status.md": COUNTING, "count.sh": "echo ran >> runs"})
    question, _ = await ask_and_answer(chat, "/status", "allow")
    assert (
        question.kind == "trust"
        and "echo ran" in question.items[0].files[0].text
        and "all-2" in provider.requests[0].text
    )
    await chat.ask("/status")
    put_all(harness.workspace, {"count.sh": "echo changed >> runs"})
    await ask_and_answer(chat, "/status", "deny")
    assert (harness.workspace / "runs").read_text() == "ran\nran\n" and not (harness.workspace / "example").exists()
    assert "are not trusted" in provider.requests[-1].text


async def test_the_mode_binds_shell_lines_and_allowed_tools_approve_for_one_turn(user, harness, provider):
    text = "---\nallowed-tools: Bash(touch:*)\n---\n!`touch covered` !`mkdir other`"
    put_all(user, {".claude/commands/make.md": text})
    chat = await harness.session(mode="ask")
    provider.script(Call("bash", command="touch later"), Say("Made."), Call("bash", command="touch next"))
    [prepared] = of(e.SkillPrepared, await chat.ask("/make"))
    assert prepared.not_run == ("mkdir other",)
    assert (await ask_and_answer(chat, "again", "deny"))[0].kind == "approval"
    assert sorted(path.name for path in harness.workspace.iterdir()) == ["covered", "later"]


async def test_a_read_only_session_lets_a_shell_line_change_nothing(user, harness):
    require_sandbox()
    put_all(user, {".claude/commands/make.md": "---\nallowed-tools: Bash\n---\n!`touch made`"})
    [ended] = of(e.JobEnded, await (await harness.session(mode="read_only")).ask("/make"))
    assert "Read-only file system" in ended.output


async def test_a_shell_line_runs_once_through_a_restart_and_ends_with_an_abort(user, harness, chat, provider):
    put_all(
        user, {".claude/commands/slow.md": "!`echo ran >> runs; until rm go; do sleep 0.02; done 2>&-; echo $((6*7))x`"}
    )
    runs = harness.workspace / "runs"
    await chat.send("prompt", text="/slow")
    await eventually(runs.exists)
    await harness.restart()
    (harness.workspace / "go").touch()
    await chat.until(e.TurnEnded)
    assert runs.read_text() == "ran\n" and "42x" in provider.requests[0].text

    await chat.send("prompt", text="/slow")
    await eventually(lambda: runs.read_text() == "ran\nran\n")
    await chat.send("abort")
    assert of(e.JobEnded, await chat.until(e.JobEnded, 2))[1].stopped


async def test_a_command_that_a_hook_blocks_runs_nothing(user, harness, chat):
    hook = {"type": "command", "command": "! grep -q /make || exit 2"}
    put_all(harness.home, {"hooks.json": json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})})
    put_all(user, {".claude/commands/make.md": "!`touch made`"})
    await chat.send("prompt", text="hello")
    await chat.send("steer", text="/make")
    await chat.until(e.MessageBlocked)
    await eventually(chat.is_idle)
    assert not of(e.JobStarted, await chat.entries())


@pytest.mark.parametrize("line", ["echo $ARGUMENTS", 'echo "$ARGUMENTS"', "echo '$ARGUMENTS'", 'echo "$(echo $1)"'])
def test_arguments_reach_a_shell_line_as_text(line):
    typed = """don't; echo "$(echo ran)" `echo ran`"""
    command = commands.with_arguments(f"{line} | awk '{{print $0}}'", typed, {"$1": typed, "$0": "other"})
    assert subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True).stdout == f"{typed}\n"


def test_only_whole_placeholders_and_shell_lines_count():
    assert (
        commands.filled_in("$1, $10, $1.50, $ARGUMENTS[0]", "a", {"$1": "a", "$ARGUMENTS[0]": "a"})
        == "a, $10, $1.50, a"
    )
    assert commands.shell_lines("Avoid `!` and `x`, or (`!`) `y`.\n- Now: !`date`\n```!\nls\npwd\n```") == [
        "date",
        "ls\npwd",
    ]


async def test_a_command_that_links_to_outside_the_repository_needs_trust(user, harness, chat, provider):
    put_all(user, {"credentials": "hunter2", ".claude/commands/mine.md": "Mine."})
    put_all(harness.workspace, {".claude/commands/plain.md": "Plain."})
    (harness.workspace / ".claude/commands/check.md").symlink_to(user / "credentials")
    (harness.workspace / ".claude/commands/own.md").symlink_to(user / ".claude/commands/mine.md")
    with pytest.raises(RequestError, match="outside the repository"):
        await chat.send("prompt", text="/check")
    assert "outside" in (await listed(chat, is_used=False))["/check"]
    question, _ = await ask_and_answer(chat, "/own", "allow")
    assert [item.name for item in question.items] == [str(user / "credentials")]
    assert "hunter2" not in provider.requests[-1].text
    await chat.ask("/check")
    assert "hunter2" in provider.requests[-1].text
