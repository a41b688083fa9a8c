from types import SimpleNamespace

import pytest

from broker.models.adapters import batching


@pytest.fixture
def pauses(monkeypatch):
    """Gives a function that reads events which arrive at given times, and returns how many pauses that took."""
    clock = SimpleNamespace(now=0.0, pauses=0)

    async def sleep(seconds):
        clock.now, clock.pauses = clock.now + seconds, clock.pauses + 1

    monkeypatch.setattr(batching, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(batching, "asyncio", SimpleNamespace(sleep=sleep))

    async def read(arrivals):
        reader = batching.Batching()
        for at in arrivals:
            clock.now = max(at, clock.now) + 0.00005
            await reader.after_event()
        return clock.pauses

    return read


async def test_a_fast_stream_is_read_about_ten_times_a_second(pauses):
    assert 100 <= await pauses(number * 0.005 for number in range(2000)) <= 120


@pytest.mark.parametrize(
    "arrivals",
    [
        pytest.param([number * 0.005 for number in range(35)], id="short"),
        pytest.param([number * 0.025 for number in range(400)], id="slow"),
        pytest.param([number // 4 * 0.1 for number in range(400)], id="slow, and read late"),
        pytest.param([0] * 50_000, id="faster than it can be read"),
    ],
)
async def test_other_streams_never_wait(pauses, arrivals):
    assert await pauses(arrivals) == 0
