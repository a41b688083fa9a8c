import asyncio
import os

import pytest

from broker.cluster import streams
from broker.cluster.streams import WINDOW_BYTES, StreamEndedError, Streams
from broker.errors import MachineAwayError, NotFoundError
from tests.support.waiting import eventually


async def test_a_stream_keeps_its_readers_pace_and_ends_at_a_gap_in_silence_and_with_nats(machines, monkeypatch):
    monkeypatch.setattr(streams, "TICK_SECONDS", 3600)
    desk, attic = [Streams(it.broker.cluster) for it in await machines.brokers("desk", "attic")]
    accepted = asyncio.Queue()

    async def hold(stream):
        accepted.put_nowait(stream)
        await asyncio.Future()

    async def pair():
        return await desk.open("attic", "hold"), await accepted.get()

    async def ends(*ends):
        for stream in ends:
            with pytest.raises(StreamEndedError):
                await asyncio.wait_for(stream.receive(), 30)

    attic.handle("hold", hold)
    await desk.start()
    await attic.start()
    with pytest.raises(NotFoundError):
        await desk.open("shed", "hold")
    with pytest.raises(MachineAwayError, match="too old"):
        await desk.open("attic", "something new")

    near, far = await pair()
    large = os.urandom(5 * WINDOW_BYTES)
    sending = asyncio.create_task(near.send(large))
    await eventually(lambda: sum(len(piece) for _, piece in far._pieces) == WINDOW_BYTES)
    await far.send(b"the other way is free")
    assert await near.receive() == b"the other way is free"
    assert not sending.done() and sum(len(piece) for _, piece in far._pieces) == WINDOW_BYTES
    assert await far.receive() == large
    await sending
    await near.send(b"")
    near.close()
    assert await far.receive() == b""
    await ends(far)

    near, far = await pair()
    await near.send(b"one")
    with monkeypatch.context() as losing:
        losing.setattr(near, "_post", lambda *_: None)
        await near.send(b"two")
    near.tick()
    near.tick()
    assert await far.receive() == b"one"
    await ends(far, near)

    near, far = await pair()
    for _ in range(streams.SILENT_TICKS + 1):
        near.tick()
    await ends(near, far)

    near, far = await pair()
    machines.nats.stop()
    await ends(near, far)
    assert not desk._streams and not attic._streams
    monkeypatch.setattr(streams, "STOP_SECONDS", 0)
    await desk.close()
    await attic.close()
