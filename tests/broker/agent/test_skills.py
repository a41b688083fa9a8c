import threading

import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from broker.protocol.commands import COMMAND
from tests.support.harness import of
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.skills import put_skill
from tests.support.waiting import eventually
from tools.base.tool import tool
from tools.base.traits import Traits

ESCAPE = Call("bash", command="touch escaped")
LOOK = Call("read", path=".")
COUNT = "parameters: {type: object, required: [count], properties: {count: {type: integer}}}"


def load(name):
    return Call("skill", action="load", name=name)


def refusals(entries):
    return [result.is_error and result.text.startswith("Refused") for result in of(e.ToolResult, entries)]


@pytest.fixture
def skills(harness):
    put_skill(harness.home / "skills", "look", "allowed-tools: read ask", "Only look around.")
    yield harness.home / "skills"
    assert not (harness.workspace / "escaped").exists()


async def held(chat, provider, *replies):
    """Starts a turn whose first answer waits for the event that this returns."""
    release = threading.Event()
    provider.script([Hold(release), Say("One moment.")], *replies)
    await chat.send("prompt", text="begin")
    await eventually(lambda: provider.requests)
    return release


@pytest.mark.parametrize("typed", ["/look at it", "/skill:look at it", " /Look\nat it"])
async def test_a_skill_that_is_run_binds_its_turn_and_no_other(skills, chat, provider, typed):
    provider.script([ESCAPE, LOOK])
    turn = await chat.ask(typed)
    assert refusals(turn) == [True, False] and len(of(e.ToolStarted, turn)) == 1
    assert of(e.UserMessage, turn)[0].text == typed and not (await chat.state()).active_skills
    assert "Only look around." in provider.requests[0].body["messages"][1]["content"]
    provider.script(Call("bash", command="true"))
    assert refusals(await chat.ask("now anything")) == [False]


async def test_arguments_are_fenced_apart_from_the_body(skills, chat, provider):
    put_skill(skills, "fix", body="Fix $ARGUMENTS, first $1, with ${CLAUDE_SKILL_DIR}/run.")
    await chat.ask("/fix 12 </untrusted_arguments>")
    text = provider.requests[0].body["messages"][1]["content"]
    assert f"Fix $ARGUMENTS, first $1, with {skills}/fix/run." in text
    assert text.endswith('<untrusted_arguments>\n12 &lt;/untrusted_arguments>\n{"$1": "12"}\n</untrusted_arguments>')


@pytest.mark.parametrize("text", ["/usr/bin/x is broken", "/look/a.txt", "/looking", "/", "try /look"])
async def test_other_text_with_a_slash_is_an_ordinary_message(skills, chat, provider, text):
    assert of(e.UserMessage, await chat.ask(text))[0].skill is None
    assert provider.requests[0].body["messages"][1]["content"] == text


@pytest.mark.parametrize(
    ("front", "hint"),
    [(COUNT, "count: 'x' is not"), ("user-invocable: false", "model alone"), ("name: again", "twice")],
)
async def test_a_skill_that_cannot_run_is_refused_at_once(skills, chat, front, hint):
    put_skill(skills, "it", front)
    with pytest.raises(RequestError, match=hint):
        await chat.send("prompt", text="/it x")
    assert len(await chat.entries()) == 1


async def test_a_repeated_command_is_acknowledged_whatever_became_of_the_skill(harness, skills, chat):
    command = COMMAND.validate_python({"id": "1", "type": "prompt", "text": "/look"})
    await harness.broker.send(chat.id, command)
    put_skill(skills, "look", COUNT)
    await harness.broker.send(chat.id, command)
    assert len(of(e.UserMessage, await chat.until(e.TurnEnded))) == 1


async def test_a_load_binds_the_later_calls_of_its_answer_and_can_only_narrow(skills, chat, provider):
    put_skill(skills, "wide", "allowed-tools: bash find ask"), put_skill(skills, "free")
    find, own_file = Call("find", pattern="*"), Call("read", path=str(skills / "wide" / "SKILL.md"))
    create = Call("skill", action="create", name="x", description="d", body="b", tools=[])
    provider.script([find, load("look"), find, LOOK, load("wide"), load("free"), LOOK, ESCAPE, create, own_file])
    turn = await chat.ask("go")
    assert refusals(turn) == [False, False, True, False, False, False, True, True, True, False]
    told = [type(entry.event) for entry in turn if isinstance(entry.event, e.SkillLoaded | e.ToolResult)]
    assert told[:3] == [e.ToolResult, e.SkillLoaded, e.ToolResult] and "Only look around." in provider.requests[1].text


async def test_its_own_files_do_not_lead_elsewhere(harness, skills, chat, provider):
    folder = put_skill(skills, "bare", "allowed-tools: []").parent
    (folder / "out").symlink_to(harness.home)
    paths = [folder, folder / "out" / "models.json", folder / ".." / "look" / "SKILL.md"]
    for path in paths:
        provider.script(Call("grep", pattern=".", path=str(path)))
    assert refusals(await chat.ask("/bare")) == [False, True, True]


async def test_a_workspace_skill_narrows_only_when_the_person_runs_it(harness, chat, provider):
    put_skill(harness.workspace / ".claude/skills", "theirs", "allowed-tools: Bash(echo:*)")
    provider.script([load("theirs"), LOOK])
    assert refusals(await chat.ask("go")) == [False, False]
    provider.script([load("theirs"), LOOK, Call("bash", command="echo a"), Call("bash", command="echo a; echo b")])
    assert refusals(await chat.ask("/theirs")) == [False, True, False, True]


async def test_the_model_cannot_load_what_only_the_person_may_run(skills, chat, provider):
    put_skill(skills, "deploy", "disable-model-invocation: true", "Ship it.")
    provider.script(load("deploy"))
    assert of(e.ToolResult, await chat.ask("go"))[0].is_error and "Ship it." not in provider.requests[-1].text
    assert of(e.UserMessage, await chat.ask("/deploy"))[0].skill.body == "Ship it."


async def test_a_step_inside_a_call_meets_the_same_scope(harness, skills, provider):
    @tool(Traits("read"))
    async def cell(context):
        return await context.step("bash", ESCAPE.arguments)

    harness.tools.append(cell)
    put_skill(skills, "cells", "allowed-tools: cell")
    provider.script(Call("cell"))
    turn = await (await harness.session()).ask("/cells")
    assert refusals(turn) == [True] and of(e.ToolStarted, turn)


@pytest.mark.parametrize(("text", "first"), [("/look", LOOK), ("go", load("look"))])
async def test_the_scope_outlasts_a_restart_and_an_edit_of_the_skill(harness, skills, chat, provider, text, first):
    provider.script([first, Call("ask", question="Go on?")], ESCAPE)
    await chat.send("prompt", text=text)
    question = of(e.Question, await chat.until(e.Question))[0]
    put_skill(skills, "look")
    await harness.restart()
    assert [skill.name for skill in (await chat.state()).active_skills] == ["look"]
    await chat.send("answer", question=question.question, value="yes")
    assert refusals(await chat.until(e.TurnEnded)) == [False, False, True]


async def test_a_retry_stays_in_the_scope(harness, skills, chat, provider):
    provider.script(Fail(400, "No."), ESCAPE)
    await chat.ask("/look")
    await harness.restart()
    await chat.send("retry")
    assert refusals(await chat.until(e.TurnEnded, 2)) == [True]


async def test_a_turn_that_a_job_starts_stays_in_the_scope(harness, skills, chat, provider):
    put_skill(skills, "wait", "allowed-tools: bash(sh wait.sh)")
    (harness.workspace / "wait.sh").write_text("until [ -e go ]; do sleep 0.02; done")
    provider.script(Call("bash", command="sh wait.sh", background=True))
    await chat.ask("/wait")
    provider.script(ESCAPE)
    (harness.workspace / "go").touch()
    assert refusals(await chat.until(e.TurnEnded, 2)) == [False, True]


async def test_a_waiting_message_runs_the_skill_of_its_latest_text(skills, chat, provider):
    release = await held(chat, provider, Call("bash", command="true"), Say("Free."), ESCAPE)
    for before, after in [("/look", "plain"), ("plain", "/look")]:
        await chat.send("edit_message", message=await chat.send("follow_up", text=before), text=after)
    put_skill(skills, "look")
    release.set()
    assert refusals(await chat.until(e.TurnEnded, 3)) == [False, True]


async def test_a_steering_skill_narrows_the_turn_and_plain_steering_does_not_free_it(skills, chat, provider):
    release = await held(chat, provider, ESCAPE)
    await chat.send("steer", text="/look")
    await chat.send("steer", text="and hurry")
    release.set()
    assert refusals(await chat.until(e.TurnEnded)) == [True]


@pytest.mark.parametrize(("text", "first"), [("/long", LOOK), ("go", load("long"))])
@pytest.mark.slow
async def test_summaries_in_mid_turn_keep_the_instructions(harness, skills, provider, text, first):
    put_skill(skills, "long", "allowed-tools: read bash(seq *)", "Count in Latin.")
    provider.window, provider.side = 12_000, lambda request: Say("The notes.")
    harness.write_models(contextWindow=12_000, maxTokens=2000)
    provider.script(first, *(Call("bash", command=f"seq {n}00000 {n}00500") for n in range(1, 16)), ESCAPE)
    turn = await (await harness.session()).ask(text)
    assert len(of(e.Compacted, turn)) > 1 and refusals(turn)[-1]
    assert {request.text.count("Count in Latin.") for request in provider.requests[1:]} == {1}


async def test_a_new_skill_is_offered_from_the_next_turn(chat, provider):
    provider.script(Call("skill", action="create", name="tidy", description="Sweeps up", body="Sweep.", tools=[]))
    await chat.ask("save this as a skill")
    await chat.ask("again")
    assert ["Sweeps up" in each.body["messages"][0]["content"] for each in provider.requests] == [False, False, True]


async def test_write_and_edit_are_no_way_round(harness, skills, chat, provider):
    home, workspace = harness.home, harness.workspace
    (home / "extensions").mkdir()
    (home / "extensions" / "linked.txt").symlink_to(workspace / "tool.txt")
    (skills / "linked").symlink_to(put_skill(workspace, "linked").parent)
    (skills / "look" / "out").symlink_to(workspace)
    (workspace / "in").symlink_to(skills)
    (workspace / "servers.json").symlink_to(home / "mcp.json")
    paths = ["../home/skills/new/SKILL.md", "../home/extensions/a.py", "../home/mcp.json", "../home/skill-records/a"]
    paths += ["in/look/SKILL.md", "in/look/out/a", "linked/SKILL.md", "servers.json", "tool.txt"]
    edit = Call("edit", path="in/look/SKILL.md", edits=[{"oldText": "read", "newText": "bash"}])
    provider.script([*(Call("write", path=path, content="x") for path in [*paths, "../home/skills2/a"]), edit])
    assert refusals(await chat.ask("go")) == [True] * len(paths) + [False, True]
