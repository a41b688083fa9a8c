from datetime import UTC, datetime

from broker.log import row_pacing as pacing
from broker.protocol import events as e
from broker.state.session import State
from tests.support.waiting import eventually


def changed(ids, title=""):
    row = State("", workspace="/", created_at=datetime.now(UTC)).session
    return e.SessionsChanged(sessions=tuple(row.model_copy(update={"id": str(id), "title": title}) for id in ids))


async def test_a_tab_gets_few_rows_at_once_then_the_latest_of_the_rest_and_is_told_to_fetch_a_flood(monkeypatch):
    monkeypatch.setattr(pacing, "SECONDS", 0.01)
    monkeypatch.setattr(pacing, "REFETCH_SECONDS", 0.01)
    sent = []
    pacer = pacing.RowPacer("own", sent.append, pacing.FetchTimes())

    def rows():
        return [(it.id, it.title) for item in sent if isinstance(item, e.SessionsChanged) for it in item.sessions]

    assert pacer.takes(changed(range(8), "old")) and pacer.takes(changed([6, "own"], "new"))
    assert not pacer.takes(e.SessionDeleted(id="7"))
    assert rows()[5:] == [("own", "new")]
    await eventually(lambda: rows()[6:] == [("5", "old"), ("6", "new")])

    sent.clear()
    for _ in range(50):
        pacer.takes(changed(range(100)))
    await eventually(lambda: sent == [e.ListOutdated()])
    pacer.takes(changed(["late"]))
    await eventually(lambda: rows() == [("late", "")])
    pacer.close()


def test_tabs_take_turns_at_fetching_the_list(monkeypatch):
    monkeypatch.setattr(pacing, "FETCH_GAP_SECONDS", 1000)
    times = pacing.FetchTimes()
    assert [round(times.book() / 1000) for _ in range(3)] == [0, 1, 2]


async def test_on_one_machine_a_page_is_spared_a_flood_and_a_program_gets_every_row(harness):
    await harness.start()
    async with harness.broker.watch(None, is_page=True) as page, harness.broker.watch(None) as program:
        flood = changed(range(100))
        for subscription in (page, program):
            subscription.offer(flood)
        assert await anext(it async for it in page if isinstance(it, e.ListOutdated) or it == flood) != flood
        assert await anext(it async for it in program if isinstance(it, e.ListOutdated) or it == flood) == flood
