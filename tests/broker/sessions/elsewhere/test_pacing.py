from datetime import UTC, datetime

from broker.protocol import events as e
from broker.sessions.elsewhere import pacing
from broker.state.session import State
from tests.support.waiting import eventually


def changed(ids, title=""):
    row = State("", workspace="/", created_at=datetime.now(UTC)).session
    return e.SessionsChanged(sessions=tuple(row.model_copy(update={"id": str(id), "title": title}) for id in ids))


async def test_a_tab_gets_few_rows_at_once_then_the_latest_of_the_rest_and_is_told_to_fetch_a_flood(monkeypatch):
    monkeypatch.setattr(pacing, "SECONDS", 0.01)
    monkeypatch.setattr(pacing, "REFETCH_SECONDS", 0.01)
    sent = []
    pacer = pacing.RowPacer("own", sent.append)

    def rows():
        return [(it.id, it.title) for item in sent if isinstance(item, e.SessionsChanged) for it in item.sessions]

    assert pacer.takes(changed(range(8), "old")) and pacer.takes(changed([6, "own"], "new"))
    assert not pacer.takes(e.SessionDeleted(id="7"))
    assert rows()[5:] == [("own", "new")]
    await eventually(lambda: rows()[6:] == [("5", "old"), ("6", "new")])

    sent.clear()
    for _ in range(50):
        pacer.takes(changed(range(100)))
    assert sent == [e.ListOutdated()]
    await eventually(lambda: sent == [e.ListOutdated()] * 2)
    pacer.close()
