"""What a repository would run is shown first, decided once for its project, and asked about again when it changes."""

import asyncio

import pytest

from broker.errors import ConflictError, RequestError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.waiting import eventually


def wishes(paths):
    return [e.TrustItem.of("Wish", file.name, file.read_text()) for file in sorted(paths.workspace.glob("*.wish"))]


@pytest.fixture
async def session(harness):
    (harness.workspace / "a.wish").write_text("make tea")
    session = await harness.session()
    harness.broker.trust.sources.append(wishes)
    return session


async def question_of(session):
    after = (await session.state()).seq
    await session.send("prompt", text="go")
    return of(e.Question, await session.until(e.Question, after=after))[0]


async def answer(session, question, value):
    await session.send("answer", question=question.question, value=value)
    await eventually(session.is_idle)


async def verdicts(session):
    state, trust = await session.state(), session.harness.broker.trust
    return [trust.verdict(state, item) for item in wishes(session.harness)]


@pytest.mark.parametrize("value", ["allow", "deny"])
async def test_one_question_comes_before_the_first_request_and_its_answer_is_kept(harness, session, value):
    (harness.workspace / "b.wish").write_text("pour\u202e it")
    question = await question_of(session)
    assert question.kind == "trust" and "make tea" in question.text and "pour⟨U+202E⟩ it" in question.text
    assert not harness.provider.requests
    with pytest.raises(RequestError):
        await session.send("answer", question=question.question, value="perhaps")
    assert await verdicts(session) == [None, None]
    await answer(session, question, value)
    await harness.restart()
    harness.broker.trust.sources.append(wishes)
    assert await verdicts(session) == [value == "allow"] * 2
    assert not of(e.Question, await (await harness.session()).ask("again"))


async def test_a_change_asks_again_even_while_the_question_is_open(harness, session):
    question = await question_of(session)
    (harness.workspace / "a.wish").write_text("make trouble")
    await session.send("answer", question=question.question, value="allow")
    [_, second] = of(e.Question, await session.until(e.Question, count=2))
    assert [(item.text, item.changed) for item in second.items] == [("make trouble", True)]
    await answer(session, second, "deny")
    (harness.workspace / "a.wish").write_text("make tea")
    assert await verdicts(session) == [True]
    [project] = harness.broker.trust.projects
    await harness.broker.trust.revoke(project.id, second.items[0].digest)
    assert (await question_of(session)).question == question.question


async def test_one_answer_serves_two_sessions_and_a_second_answer_changes_nothing(harness, session):
    other = await harness.session()
    question, _ = await question_of(session), await question_of(other)
    outcomes = await asyncio.gather(
        session.send("answer", question=question.question, value="deny"),
        other.send("answer", question=question.question, value="allow"),
        return_exceptions=True,
    )
    assert sum(isinstance(each, ConflictError) for each in outcomes) == 1
    await asyncio.gather(eventually(session.is_idle), eventually(other.is_idle))
    assert await verdicts(session) == [isinstance(outcomes[0], ConflictError)]


async def test_with_nobody_there_the_turn_goes_on_without_and_nothing_is_decided(session):
    entries = await session.ask("go", unattended=True)
    assert [skipped.names for skipped in of(e.TrustSkipped, entries)] == [("Wish a.wish",)]
    assert not of(e.Question, entries) and await verdicts(session) == [None]


async def test_a_project_too_many_keeps_its_question_until_there_is_room(harness, session, monkeypatch):
    monkeypatch.setattr("broker.permissions.trust.MAX_PROJECTS", 1)
    trust = harness.broker.trust
    for trusted in (True, False):
        await trust.decide("/other", wishes(harness), trusted=trusted)
    question = await question_of(session)
    with pytest.raises(ConflictError, match="The limit of 1 projects"):
        await session.send("answer", question=question.question, value="allow")
    await trust.revoke(trust.projects[0].id)
    await answer(session, question, "allow")
    assert await verdicts(session) == [True]
