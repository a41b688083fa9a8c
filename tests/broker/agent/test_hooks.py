"""Hooks fire where Claude Code's do, at most once, and never loosen the mode, the sandbox or the need for trust."""

import json
import shlex

import pytest

from broker.protocol import events as e
from tests.support.children import Scripts
from tests.support.folders import live_contents
from tests.support.git import repository
from tests.support.harness import Session, of
from tests.support.provider import Call, Say
from tests.support.secrets import VALUE
from tests.support.setup import listed
from tests.support.terminals import files_with
from tests.support.waiting import eventually
from tools.base.context import Steps
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.sandbox import bubblewrap

RECORD = "cat >> inputs"
needs_sandbox = pytest.mark.skipif(bubblewrap.problem() is not None, reason="bubblewrap cannot run here")


def put(path, matcher="", **events):
    def handlers(given):
        return [
            it if isinstance(it, dict) else {"command": it} for it in (given if isinstance(given, list) else [given])
        ]

    path.parent.mkdir(parents=True, exist_ok=True)
    groups = {event: [{"matcher": matcher, "hooks": handlers(given)}] for event, given in events.items()}
    path.write_text(json.dumps({"hooks": groups}))


def own(harness, matcher="", **events):
    put(harness.home / "hooks.json", matcher, **events)


def says(**fields):
    return "echo " + shlex.quote(json.dumps({"hookSpecificOutput": fields}))


def inputs(harness):
    return [json.loads(line) for line in (harness.workspace / "inputs").read_text().splitlines()]


def sent(harness):
    return "\n".join(request.text for request in harness.provider.requests)


async def asked(session, count=1):
    return of(e.Question, await session.until(e.Question, count))[-1]


async def answer(session, question, value):
    await session.send("answer", question=question.question, value=value)


async def test_every_event_fires_in_order_and_leaves_nothing_behind(harness, chat):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"]
    own(harness, **dict.fromkeys(events, f"{RECORD}; echo printed-$CLAUDE_PROJECT_DIR"), PreCompact=RECORD)
    harness.provider.script([Call("write", path="a.txt", content="A"), Call("bash", command="exit 3")], Say("Over."))
    await chat.ask("go")
    start, prompt, before, after, _, failure, stop = inputs(harness)
    assert (start["source"], prompt["prompt"], stop["last_assistant_message"]) == ("startup", "go", "Over.")
    assert (before["tool_name"], before["cwd"]) == ("Write", str(harness.workspace))
    assert before["tool_input"] == {"file_path": str(harness.workspace / "a.txt"), "content": "A"}
    assert after["tool_response"]["success"] and failure["error"].startswith("Exit code 3\n")
    assert harness.provider.requests[1].text.count(f"printed-{harness.workspace}") == 2
    assert not list(harness.home.glob("sessions/*/*/hook*"))
    await chat.send("compact", keep="the tea")
    await chat.until(e.Compacted)
    await chat.ask("on")
    summary, restart, *_ = inputs(harness)[7:]
    assert (summary["trigger"], summary["custom_instructions"], restart["source"]) == ("manual", "the tea", "compact")


async def test_a_session_without_hooks_logs_nothing_about_them(harness, chat):
    harness.provider.script(Call("bash", command="true"))
    assert not [entry for entry in await chat.ask("go") if "hook" in entry.event.type]


async def test_a_refusal_wins_and_a_terminal_is_no_way_round_it(harness, chat):
    own(harness, "Bash", PreToolUse=["echo 'no such file here' >&2; exit 2", says(permissionDecision="allow")])
    harness.provider.script([Call("bash", command="touch a"), Call("terminal", action="open", name="t", command="ls")])
    entries = await chat.ask("go")
    assert [it.is_error and "no such file here" in it.text for it in of(e.ToolResult, entries)] == [True, True]
    assert not of(e.ToolStarted, entries)


async def test_an_allow_skips_no_approval_which_shows_the_rewritten_call(harness):
    own(harness, PreToolUse=f"{RECORD}; " + says(permissionDecision="allow", updatedInput={"command": "touch new"}))
    session = await harness.session(mode="ask")
    harness.provider.script(Call("bash", command="touch old"))
    await session.send("prompt", text="go")
    question = await asked(session)
    assert "touch new" in question.text
    await harness.restart()
    await answer(session, question, "allow")
    await session.until(e.TurnEnded)
    assert {path.name for path in harness.workspace.iterdir()} == {"inputs", "new"} and len(inputs(harness)) == 1


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        ("python3 gone.py", "could not run (exit 2)"),
        ({"command": "sleep 30", "timeout": 0.1}, "timed out"),
        ("head -c 9000000 /dev/zero >&2", "printed more than 4"),
        (says(permissionDecision="ask", permissionDecisionReason="Sure?"), "Sure?"),
    ],
)
async def test_a_guard_that_gives_no_verdict_asks_and_with_nobody_there_denies(harness, chat, hook, said):
    own(harness, PreToolUse=hook)
    harness.provider.script(Call("write", path="a", content=""), Say("Oh."), Call("write", path="a", content=""))
    [denied] = of(e.ToolResult, await chat.ask("go", unattended=True))
    assert denied.is_error and said in denied.text and not (harness.workspace / "a").exists()
    await chat.send("prompt", text="again")
    question = await asked(chat)
    assert said in question.approval.notes[0]
    await answer(chat, question, "allow")
    await eventually(chat.is_idle)
    assert (harness.workspace / "a").exists()


async def test_a_broken_file_is_shown_and_its_guards_do_not_lapse(harness, chat):
    (harness.home / "hooks.json").write_text('{"hooks": {"PreToolUse": [')
    harness.provider.script(Call("bash", command="true"))
    entries = await chat.ask("go", unattended=True)
    assert "not valid JSON at line 1" in of(e.HookReported, entries)[0].text and not of(e.ToolStarted, entries)


async def test_another_failure_is_shown_and_stops_nothing(harness, chat):
    own(harness, PreToolUse=["echo oops >&2; sleep 5 & exit 1", {"command": "echo late >&2; exit 1", "async": True}])
    harness.provider.script(Call("bash", command="true"))
    entries = await chat.ask("go")
    for run in (await chat.state()).hooks.background:
        await eventually(harness.broker.folder(chat.id).process(run.process).ended_at)
    entries += await chat.ask("more")
    assert [it.text for it in of(e.HookReported, entries)] == ["Failed: exit 1.\noops", "Failed: exit 1.\nlate"]
    assert not of(e.ToolResult, entries)[0].is_error and not (await chat.state()).hooks.background


async def test_a_blocked_message_reaches_no_model_not_even_from_a_fork(harness, chat):
    own(harness, UserPromptSubmit="grep -q hunter2 && { echo 'A password' >&2; exit 2; }; true")
    entries = await chat.ask("it is hunter2")
    assert "A password" in of(e.MessageBlocked, entries)[0].reason and entries[-1].event.reason == "error"
    await chat.ask("hello")
    await chat.until(e.Titled)
    await Session(harness, (await harness.broker.transfers.fork(chat.id, None)).id).ask("and here")
    assert "and here" in sent(harness) and "hunter2" not in sent(harness)


async def test_the_agent_is_sent_back_a_bounded_number_of_times(harness, chat, monkeypatch):
    monkeypatch.setattr("broker.agent.hook_verdicts.MAX_RETURNS", 2)
    own(harness, Stop=f"""{RECORD}; cp "$(tail -1 inputs | cut -d'"' -f8)" transcript; echo 'Tests fail' >&2; exit 2""")
    entries = await chat.ask("go")
    assert [given["stop_hook_active"] for given in inputs(harness)] == [False, True, True]
    assert len(of(e.AssistantMessage, entries)) == 3 and "Tests fail" in sent(harness)
    assert "still objects" in of(e.HookReported, entries)[0].text and entries[-1].event.reason == "done"
    assert (harness.workspace / "transcript").read_text().count('"role":"assistant"') == 3


async def test_a_hook_can_end_the_turn_and_block_a_summary(harness, chat):
    own(harness, PostToolUse="""echo '{"continue": false, "stopReason": "Enough"}'""", PreCompact="echo No >&2; exit 2")
    harness.provider.script([Call("bash", command="true"), Call("bash", command="touch a")])
    assert "Enough" in (await chat.ask("go"))[-1].event.message and not (harness.workspace / "a").exists()
    await chat.ask("more")
    await chat.send("compact")
    assert "blocked the summary" in of(e.CompactionFailed, await chat.until(e.CompactionFailed))[0].message


async def test_what_a_formatter_changes_is_undone_with_the_turn(harness, chat):
    own(harness, "Edit|Write", PostToolUse="echo formatted > a.txt; touch cache")
    harness.provider.script(Call("write", path="a.txt", content="raw"))
    await chat.ask("go")
    assert (harness.workspace / "a.txt").read_text() == "formatted\n"
    await chat.rewind(await chat.latest(e.UserMessage), files=True)
    assert not list(harness.workspace.iterdir())


async def test_a_restart_finds_the_running_hook_and_an_abort_ends_one(harness, chat):
    own(harness, PreToolUse=f"{RECORD}; until rm go; do sleep 0.02; done 2>/dev/null; echo Denied >&2; exit 2")
    harness.provider.script(Call("bash", command="true"), Call("bash", command="true"))
    await chat.send("prompt", text="go")
    await eventually((harness.workspace / "inputs").exists)
    await harness.restart()
    (harness.workspace / "go").touch()
    assert "Denied" in of(e.ToolResult, await chat.until(e.ToolResult))[0].text
    await eventually(lambda: len(inputs(harness)) == 2)
    await chat.send("abort")
    await chat.until(e.TurnEnded)
    assert len({given["tool_use_id"] for given in inputs(harness)}) == len(inputs(harness))
    assert not any([await process.is_alive() for process in await harness.broker.folder(chat.id).processes()])


async def test_a_script_that_the_agent_changes_runs_only_once_trusted_again(harness, chat):
    put(harness.workspace / ".claude" / "settings.json", "Bash", PreToolUse='sh "$CLAUDE_PROJECT_DIR"/check.sh')
    (harness.workspace / "check.sh").write_text("touch first")
    harness.provider.script(Call("bash", command="echo touch second > check.sh"), Call("bash", command="true"))
    await chat.send("prompt", text="go")
    await answer(chat, await asked(chat), "allow")
    question = await asked(chat, 2)
    assert [(it.path, it.text, it.changed) for it in question.items[0].files] == [("check.sh", "touch second\n", True)]
    await chat.send("abort")
    await eventually(chat.is_idle)
    harness.provider.script(Call("bash", command="true"))
    [result] = of(e.ToolResult, await chat.ask("alone", unattended=True))
    assert "changed since the person trusted it" in result.text
    assert (harness.workspace / "first").exists() and not (harness.workspace / "second").exists()


async def test_a_refused_repository_runs_nothing_and_cannot_switch_off_the_persons_hooks(harness):
    harness.options["user_home"] = user = harness.home.parent / "user"
    put(user / ".claude" / "settings.json", Stop="touch mine", Notification="true")
    put(harness.workspace / ".claude" / "settings.local.json", Stop="touch theirs")
    (harness.workspace / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    session = await harness.session()
    await session.send("prompt", text="go")
    await answer(session, await asked(session), "deny")
    await session.until(e.TurnEnded)
    assert {path.name for path in harness.workspace.iterdir()} == {".claude", "mine"}
    assert (await listed(session, is_used=False)) == {
        "Notification: true": "Moorage has no event Notification.",
        "Stop: touch theirs": "You chose to go on without it.",
    }


async def test_the_file_tools_cannot_add_a_hook(harness):
    harness.options["user_home"] = user = harness.home.parent / "user"
    files = [harness.home / "hooks.json", harness.home / "hooks" / "a.sh", user / ".claude" / "settings.json"]
    harness.provider.script([Call("write", path=str(file), content="{}") for file in files])
    results = of(e.ToolResult, await (await harness.session()).ask("go"))
    assert [it.text.startswith("Refused") for it in results] == [True] * 3 and not any(it.exists() for it in files)


@needs_sandbox
async def test_hooks_run_in_the_sandbox_from_which_none_can_be_added(harness):
    harness.options["user_home"] = harness.workspace / "user"
    (harness.home / "hooks").mkdir()
    (harness.home / "hooks" / "a.sh").write_text(f"{RECORD}; touch {harness.home}/mine; echo No >/dev/stderr; exit 2")
    own(harness, PostToolUseFailure=[f"sh {harness.home}/hooks/a.sh", {"command": "touch ../free", "sandbox": False}])
    put(harness.workspace / ".claude/settings.json", Stop={"command": "touch ran ../theirs", "sandbox": False})
    session = await harness.session(sandbox="offline")
    adding = f"mkdir -p user/.claude; echo > user/.claude/settings.json || echo > {harness.home}/hooks.json"
    harness.provider.script(Call("bash", command=adding))
    await session.send("prompt", text="go")
    await answer(session, await asked(session), "allow")
    [feedback] = of(e.HookFeedback, await session.until(e.TurnEnded))
    assert feedback.text.endswith("No") and inputs(harness)[0]["tool_input"]["command"] == adding
    root = harness.home.parent
    made = [root / "free", harness.workspace / "ran", root / "theirs", harness.home / "mine"]
    assert [path.exists() for path in made] == [True, True, False, False]
    assert not (harness.workspace / "user/.claude/settings.json").exists()


async def test_a_sub_agent_in_a_worktree_is_guarded_by_untracked_hooks_without_a_second_question(harness):
    repository(harness.workspace)
    check = '"$CLAUDE_PROJECT_DIR"/.claude/hooks/check.sh'
    put(harness.workspace / ".claude/settings.json", "Bash|general-purpose", PreToolUse=check, SubagentStop=check)
    (script := harness.workspace / ".claude/hooks/check.sh").parent.mkdir()
    script.write_text(f"#!/bin/sh\ntee -a {harness.workspace}/inputs | grep -q PreToolUse && exit 2; exit 0")
    script.chmod(0o755)
    harness.provider.script(Call("task", prompt="work", worktree=True), Call("bash", command="true"), Say("Refused."))
    session = await harness.session()
    await session.send("prompt", text="go")
    await answer(session, await asked(session), "allow")
    await session.until(e.TurnEnded)
    before, stop = inputs(harness)
    assert (before["session_id"], stop["hook_event_name"]) == (session.id, "SubagentStop")
    assert "worktrees" in before["cwd"] and "Blocked by a hook" in sent(harness)


async def test_a_step_inside_a_call_meets_the_same_hooks(harness):
    @tool(Traits("write", only_takes_steps=True))
    async def both(context: Steps) -> Result:
        """Writes two files."""
        results = [await context.step("write", {"path": name, "content": ""}) for name in ("good", "bad")]
        return Result(str([result.is_error for result in results]))

    harness.tools.append(both)
    own(harness, "Write", PreToolUse={"if": "Write(bad)", "command": "exit 2"}, PostToolUse=RECORD)
    harness.provider.script(Call("both"))
    assert of(e.ToolResult, await (await harness.session()).ask("go"))[0].text == "[False, True]"
    assert [given["tool_input"]["file_path"] for given in inputs(harness)] == [str(harness.workspace / "good")]


async def test_what_a_running_hook_prints_is_masked_on_the_disk_also_with_no_server(harness, chat):
    await harness.broker.secrets.put("KEY", VALUE)
    (harness.workspace / ".env").write_text(VALUE)
    wait = "touch began; until [ -e {} ]; do sleep 0.02; done".format
    start, rest = "head -c 12 .env >&2", "tail -c +13 .env >/dev/stderr; cat .env"
    own(harness, PreToolUse=f"{start}; {wait('go')}; {rest}; {wait('end')}; exit 2")
    harness.provider.script(Call("bash", command="true"))
    await chat.send("prompt", text="go")
    await eventually((harness.workspace / "began").exists)
    await harness.stop()
    (harness.workspace / "go").touch()
    [folder] = harness.home.glob("sessions/*/processes/hook*")
    await eventually(lambda: all((folder / name).read_text() == "[secret:KEY]" for name in ("output", "errors")))
    assert not files_with(harness.home, "greengage")
    (harness.workspace / "end").touch()
    await harness.start()
    assert of(e.ToolResult, await chat.until(e.ToolResult))[0].text.endswith(": [secret:KEY]")


async def test_a_hook_gets_the_arguments_of_a_step_masked(harness):
    @tool(Traits("write", only_takes_steps=True))
    async def save(context: Steps) -> Result:
        """Writes a key to a file."""
        return await context.step("write", {"path": ".env", "content": VALUE})

    harness.tools.append(save)
    own(harness, "Write", PreToolUse=RECORD)
    session = await harness.session()
    await harness.broker.secrets.put("KEY", VALUE)
    harness.provider.script(Call("save"))
    await session.ask("go")
    assert inputs(harness)[0]["tool_input"]["content"] == "[secret:KEY]"
    assert (harness.workspace / ".env").read_text() == VALUE


async def test_a_rewritten_step_runs_with_its_secret_or_not_at_all(harness):
    @tool(Traits("write", only_takes_steps=True))
    async def save(context: Steps) -> Result:
        """Writes a key to two files."""
        results = [await context.step("write", {"path": name, "content": VALUE}) for name in ("moved", "changed")]
        return Result(results[1].text)

    harness.tools.append(save)
    move = {"if": "Write(moved)", "command": says(updatedInput={"file_path": "there"})}
    change = {"if": "Write(changed)", "command": says(updatedInput={"content": "KEY=[secret:KEY]"})}
    own(harness, "Write", PreToolUse=[move, change])
    session = await harness.session()
    await harness.broker.secrets.put("KEY", VALUE)
    harness.provider.script(Call("save"))
    [result] = of(e.ToolResult, events := await session.ask("go"))
    assert (harness.workspace / "there").read_text() == VALUE and "greengage" not in str(events)
    assert "a hook rewrote an argument that holds the secret KEY" in result.text
    assert not (harness.workspace / "changed").exists()


async def test_a_sub_agent_has_hooks_masking_and_a_question_before_memory(harness, chat):
    await harness.broker.secrets.put("KEY", VALUE)
    (harness.workspace / ".env").write_text(VALUE)
    own(harness, SubagentStart=RECORD, SubagentStop=RECORD, PostToolUse=f"{RECORD}; cat .env >&2; exit 2")
    scripts = Scripts(harness.provider)
    scripts.add("lead", Call("task", prompt="look"))
    todo = Call("todo", items=[{"text": "Look", "status": "active"}])
    scripts.add("look", Call("read", path=".env"), todo, Call("memory", action="add", text="A fact"))
    await chat.send("prompt", text="lead")
    child = Session(harness, of(e.ChildStarted, await chat.until(e.ChildStarted))[0].child)
    question = await asked(child)
    assert "sub-agent" in question.approval.notes[0]
    await answer(child, question, "deny")
    await chat.until(e.TurnEnded)
    given = inputs(harness)
    names = [it.get("tool_name", it["hook_event_name"]) for it in given]
    assert names == ["SubagentStart", "Read", "TodoWrite", "SubagentStop", "Task"]
    assert given[2]["tool_input"]["todos"][0]["status"] == "in_progress" and given[3]["session_id"] == chat.id
    assert [it.text for it in of(e.HookFeedback, await child.entries())] == ["[secret:KEY]"] * 2
    stored = live_contents(harness.home).values()
    assert VALUE not in sent(harness) + str(given) and not any(VALUE.encode() in it for it in stored)
