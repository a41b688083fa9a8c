"""The mode `plan`, and the checklist."""

from dataclasses import replace

import pytest

from broker.errors import ConflictError, RequestError
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.sessions.decisions import decide
from broker.state.session import EPOCH, State
from broker.state.session import Turn as TurnState
from tests.support.harness import Session, of
from tests.support.modes import Turn, bash, use
from tests.support.provider import Call


def plan(text="1. Paint the gate"):
    return Call("plan", text=text)


def todo(**statuses):
    return Call("todo", items=[{"text": text, "status": status} for text, status in statuses.items()])


def write(path):
    return Call("write", path=path, content="x")


async def review(session, value, call=None, **more):
    turn = await Turn.start(session, call or plan())
    await turn.answer(await turn.question(), value, **more)
    await turn.results()


async def test_nothing_changes_until_a_plan_is_approved_also_across_a_restart(harness, provider):
    session = await harness.session(mode="edits")
    await session.send("configure", mode="plan")
    turn = await Turn.start(session, write("early"), bash("touch shell"), plan(), write("late"))
    question = await turn.question()
    await harness.restart()
    with pytest.raises(RequestError, match="empty"):
        await turn.answer(question, "allow", text=" \r\n")
    assert not list(harness.workspace.iterdir())
    await turn.answer(question, "allow", text="1. Paint the gate\r\n", reason="Use green")
    with pytest.raises(ConflictError):
        await turn.answer(question, "deny")
    early, shell, approved, late = await turn.results()
    assert "Propose one" in early.text and shell.is_error and not (approved.is_error or late.is_error)
    assert [path.name for path in harness.workspace.iterdir()] == ["late"] and (await session.state()).mode == "edits"
    told = provider.requests[-1].text
    assert "They said: Use green" in told and "edited it" not in told


async def test_a_plan_goes_back_with_a_comment_an_edit_or_a_message(harness, provider):
    session = await harness.session(mode="plan")
    await review(session, "deny", reason="Too short", text="1. Sand the gate")
    assert "Too short" in provider.requests[-1].text and "1. Sand the gate" in provider.requests[-1].text
    turn = await Turn.start(session, plan("1. Burn the gate"), write("a"))
    await turn.question()
    await session.send("steer", text="No fire")
    _, refused = await turn.results()
    state = await session.state()
    assert refused.is_error and "No fire" in provider.requests[-1].text
    assert (state.mode, state.agenda.approved, state.agenda.draft.text) == ("plan", None, "1. Burn the gate")


@pytest.mark.parametrize(
    ("fields", "default", "mode"),
    [
        ({}, "edits", "edits"),
        ({}, "plan", "ask"),
        ({"mode_before_plan": "ask"}, "full", "ask"),
        ({"mode_before_plan": "full", "max_mode": "edits"}, "full", "edits"),
        ({"max_mode": "plan"}, "full", "plan"),
        ({"mode": "read_only"}, "full", "read_only"),
        ({"mode": "ask", "mode_before_plan": "full"}, "full", "ask"),
    ],
)
def test_an_approval_never_gives_more_than_the_session_had_or_may_have(fields, default, mode):
    turn = TurnState(EPOCH, questions=(e.Question(question="q", kind="plan", text="Go"),))
    state = replace(State("s", mode="plan", turn=turn), **fields)
    events = decide(state, c.AnswerCommand(id="c", type="answer", question="q", value="allow"), default_mode=default)
    assert [state.mode, *(each.mode for each in of(e.Configured, events))][-1] == mode
    assert ("change nothing" in of(e.PlanReviewed, events)[0].model_text) == (mode in ("plan", "read_only"))


async def test_the_edited_plan_and_the_checklist_outlast_summaries(harness, provider):
    session = await harness.session(mode="plan")
    await review(session, "allow", text="1. Oil the hinge")
    await use(session, todo(Sweep="completed", Varnish="in_progress"))
    for count in (1, 2):
        for _ in range(3):
            await session.ask("more words " * 500)
        await session.send("compact")
        await session.until(e.Compacted, count)
    await harness.restart()
    await session.ask("what is left?")
    told = provider.requests[-1].text
    assert "1. Oil the hinge" in told and "- [done] Sweep\\n- [active] Varnish" in told and "Paint the" not in told


def test_a_long_plan_is_shortened_before_the_checklist_is():
    todos = e.TodosSet(items=[{"text": "Varnish", "status": "pending"}])
    agenda = e.Agenda().after(todos).after(e.PlanReviewed(text="門" * 9000, is_approved=True))
    text = agenda.for_summary(3000)
    assert 2500 < len(text.encode()) < 3100 and text.endswith("[pending] Varnish")


async def test_a_rewind_and_a_fork_take_the_checklist_the_plan_and_the_mode_back(harness):
    session = await harness.session(mode="ask")
    await session.send("configure", mode="plan")
    await use(session, todo(Look="active"))
    before = await session.latest(e.TurnEnded)
    await review(session, "allow")
    planned_in = await session.latest(e.UserMessage)
    await use(session, todo(Look="done", Paint="active"))
    whole = (await session.state()).agenda

    async def facts(of_session):
        state = await of_session.state()
        return state.mode, state.mode_before_plan, state.session.progress, state.agenda.approved

    async def fork(seq):
        return Session(harness, (await harness.broker.transfers.fork(session.id, seq)).id)

    assert await facts(await fork(before)) == ("plan", "ask", "0 of 1", None)
    assert (await (await fork(await session.latest(e.TurnEnded))).state()).agenda == whole
    await session.rewind(await session.latest(e.UserMessage))
    assert await facts(session) == ("ask", "ask", "0 of 1", whole.approved)
    rewound = await session.rewind(planned_in)
    assert await facts(session) == ("plan", "ask", "0 of 1", None)
    await session.rewind(rewound)
    assert (await session.state()).agenda.approved == whole.approved
    await session.send("clear_todos")
    assert not (await session.state()).session.todos
