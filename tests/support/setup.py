"""Writes a set-up to disk, and reads back what a session made of it."""

from broker.protocol import events as e
from tests.support.harness import of


def put_all(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


async def listed(session, *, is_used):
    """The notes of the used or unused items, by their names."""
    items = (await session.harness.broker.setup.of(session.id)).items
    return {item.name: item.note for item in items if item.is_used == is_used}


async def ask_and_answer(session, text, value):
    """The question that a message leads to, and the entries of its whole turn."""
    after = (await session.state()).seq
    await session.send("prompt", text=text)
    [question] = of(e.Question, await session.until(e.Question, after=after))
    await session.send("answer", question=question.question, value=value)
    return question, await session.until(e.TurnEnded, after=after)
