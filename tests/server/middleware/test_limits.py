import asyncio
from contextlib import ExitStack

import pytest

from server.middleware import limits


def test_guests_cannot_use_up_the_persons_sockets():
    sockets = limits.SocketLimit()
    with ExitStack() as guests:
        for number in range(limits.MAX_GUESTS):
            guests.enter_context(sockets.reserve(f"/shared/{number}/live"))
        with pytest.raises(limits.TooManySocketsError):
            guests.enter_context(sockets.reserve("/shared/screens/live"))
        guests.enter_context(sockets.reserve("/api/sessions/abc/ws"))
        guests.enter_context(sockets.reserve("/api/sessions/abc/screens/browser"))
    with sockets.reserve("/shared/later/live"):
        pass


async def test_guests_are_served_one_at_a_time_and_a_busy_link_shuts_out_no_other():
    work, served, release = limits.GuestWork(), [], asyncio.Event()

    async def visit(link):
        async with work.turn(link):
            served.append(link)
            await release.wait()

    visits = [asyncio.create_task(visit(link)) for link in [*["busy"] * limits.MAX_WAITING_PER_LINK, "other"]]
    await asyncio.sleep(0)
    with pytest.raises(limits.TooManyGuestsError):
        await visit("busy")
    assert served == ["busy"]
    release.set()
    await asyncio.gather(*visits)
    await visit("busy")
    assert served[-2:] == ["other", "busy"]
