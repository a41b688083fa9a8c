"""What arrives from other machines, and a browser's push subscription."""

import asyncio

from pydantic import ValidationError

from broker.cluster.envelopes import Envelopes
from broker.cluster.streams import PIECE_BYTES, Stream, StreamEndedError
from broker.errors import RequestError
from server.bridge import relay
from server.notifications.web_push import PushSubscription, WebPush
from tests.support.fuzz import damage, damage_bytes, damage_text, rounds, trying
from tests.support.push_service import Subscriber
from tools.common.text import valid


def test_an_envelope_opens_only_whole_and_only_once():
    sender, receiver, latest = Envelopes(b"k" * 32), Envelopes(b"k" * 32), {}
    for chance in rounds(100):
        good = sender.seal(b"subject", message := chance.randbytes(chance.randrange(40)))
        for bad in {damage_bytes(chance, good), good[: chance.randrange(len(good))]} - {good}:
            assert receiver.open(b"subject", bad, latest) is None
        assert [receiver.open(b"subject", good, latest) for _ in range(2)] == [message, None]


def test_any_message_crosses_the_bridge_unchanged():
    for chance in rounds(50):
        text, data = valid(damage_text(chance, 'a\n"b"')), damage_bytes(chance, b"a\nb")
        for message in (
            {"type": "http.response.start", "status": 200, "headers": [(data, data)]},
            {"type": "http.request", "body": data, "more_body": True},
            {"type": "websocket.send", "text": text},
            {"type": "websocket.send", "bytes": data},
            {"type": "websocket.close", "code": 1000, "reason": text},
        ):
            assert relay._decode(relay._encode(message)) == message


async def test_frames_that_are_lost_repeated_or_swapped_end_a_stream_and_never_change_a_message():
    for chance in rounds(30):
        frames, received = [], []
        sender = Stream("desk", lambda *frame, frames=frames: frames.append(frame), lambda: None)
        receiver = Stream("attic", lambda *frame: None, lambda: None)
        sent = [chance.randbytes(chance.choice((0, 1, PIECE_BYTES, PIECE_BYTES + 1))) for _ in range(5)]
        for message in sent:
            await sender.send(message)
        place = chance.randrange(len(frames))
        frames[place : place + chance.randrange(2)] = chance.sample(frames, chance.randrange(3))
        sender.close()
        for frame in frames:
            if not receiver._has_ended:  # `Streams` has forgotten it by then.
                receiver.take_frame(*frame)
        with trying(place, StreamEndedError):
            while True:
                received.append(await asyncio.wait_for(receiver.receive(), 60))
        assert received == sent[: len(received)]


async def test_a_damaged_push_subscription_is_taken_or_refused():
    good, push = Subscriber("https://push.example.test/a", "").json, WebPush(None, None, ["push.example.test"])
    await push.check(PushSubscription(**good))
    for chance in rounds(60):
        with trying(fields := damage(chance, good), ValidationError, RequestError):
            await push.check(PushSubscription.model_validate(fields))
