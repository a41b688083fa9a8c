"""Holds a session's progress that is not stored yet: the partial answer, commands' newest output, and any wait."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal

from broker.protocol import events as e
from broker.protocol.blocks import Block, Stop, TextBlock, ThinkingBlock

MERGE_SECONDS = 0.1
LATE_BATCH_SECONDS = 0.14
OUTPUT_TAIL = 8_000

Kind = Literal["text", "thinking"]
Piece = tuple[Kind, str]


class InFlight:
    """Sends progress to clients, and replays it for a client that subscribes later.

    The first piece goes out at once; those that follow closely are merged, which saves the server and every tab
    most of their work.
    """

    def __init__(self, publish: Callable[[e.TransientEvent], None]) -> None:
        self._publish = publish
        self._model = ("", "")
        self._charge: Callable[[], e.Charge | None] = lambda: None
        self._sent: list[Piece] = []
        self._unsent: list[Piece] = []
        self._outputs: dict[str, str] = {}
        self._unsent_outputs: dict[str, str] = {}
        self._activity: e.Activity | None = None
        self._timer: asyncio.TimerHandle | None = None

    def begin_request(self, model: str, model_name: str, charge: Callable[[], e.Charge | None]) -> None:
        """Starts the draft of a new answer. `charge` returns what the request has cost so far."""
        self._model, self._charge = (model, model_name), charge

    def restore(self, draft: e.AssistantMessage) -> None:
        """Takes over the draft that an earlier server left."""
        charge = e.Charge(**{name: getattr(draft, name) for name in e.Charge.model_fields})
        self.begin_request(draft.model, draft.model_name, lambda: charge)
        self._sent = [(each.type, each.text) for each in draft.blocks if isinstance(each, TextBlock | ThinkingBlock)]

    def write(self, kind: Kind, text: str) -> None:
        if text:
            self._unsent.append((kind, text))
            self._send_soon()

    def end_batch(self) -> None:
        """Sends what has been written. What follows waits for the end of its own batch, unless that is late."""
        self.flush()
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(LATE_BATCH_SECONDS, self._tick)

    def output(self, call: str, text: str) -> None:
        self._unsent_outputs[call] = (self._unsent_outputs.get(call, "") + text)[-OUTPUT_TAIL:]
        self._send_soon()

    def show(self, activity: e.Activity | None) -> None:
        if activity != self._activity:
            self._activity = activity
            self._publish(activity or e.Activity(kind=None))

    def draft(self, stop: Stop) -> e.AssistantMessage | None:
        """Returns the answer as far as it has come, which may be only its cost. None if there is nothing to keep."""
        self.flush()
        return self.sent_since(0, stop)

    @property
    def pieces_sent(self) -> int:
        return len(self._sent)

    def sent_since(self, start: int, stop: Stop) -> e.AssistantMessage | None:
        """Returns the draft without its first `start` pieces, and without those that no client has yet."""
        blocks: list[Block] = [
            (TextBlock if kind == "text" else ThinkingBlock)(text=text) for kind, text in _joined(self._sent[start:])
        ]
        (model, name), charge = self._model, self._charge()
        if not (blocks or charge):
            return None
        return e.AssistantMessage(blocks=tuple(blocks), stop=stop, model_name=name, **dict(charge or {"model": model}))

    def replay(self) -> Iterator[e.TransientEvent]:
        """Yields all that clients have been sent and that no stored event has replaced yet."""
        yield from (e.Delta(kind=kind, text=text) for kind, text in _joined(self._sent))
        yield from (e.ToolOutput(call=call, text=text) for call, text in self._outputs.items())
        if self._activity:
            yield self._activity

    def texts(self) -> list[str]:
        """Returns the partial answer and the commands' output, each in one piece."""
        self.flush()
        return [*(text for _, text in _joined(self._sent)), *self._outputs.values()]

    def forget_output(self) -> None:
        """Forgets the commands' output. It is read again from their files when they are next followed."""
        self._outputs.clear()
        self._unsent_outputs.clear()

    def drop_replaced(self, event: e.StoredEvent) -> None:
        """Drops the progress that a stored event replaces. Call it just before the event is published."""
        self.flush()
        match event:
            case _ if e.ends_the_draft(event):
                self._sent, self._unsent, self._charge = [], [], lambda: None
            case e.ToolResult() if event.details.get("job") == event.call:
                pass  # The job that it started has the call's id, and goes on.
            case e.ToolResult(call=finished) | e.JobEnded(job=finished):
                self._outputs.pop(finished, None)

    def flush(self) -> None:
        unsent, self._unsent = _joined(self._unsent), []
        for number, (kind, text) in enumerate(unsent, 1):
            if "\ud800" <= text[-1] <= "\udbff" and number == len(unsent):
                text, self._unsent = text[:-1], [(kind, text[-1])]  # The emoji's other half is on its way.
            if text:
                self._sent.append((kind, text))
                self._publish(e.Delta(kind=kind, text=text))
        for call, text in self._unsent_outputs.items():
            self._outputs[call] = (self._outputs.get(call, "") + text)[-OUTPUT_TAIL:]
            self._publish(e.ToolOutput(call=call, text=text))
        self._unsent_outputs.clear()

    def _send_soon(self) -> None:
        if self._timer is None:
            self.flush()
            self._timer = asyncio.get_running_loop().call_later(MERGE_SECONDS, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if self._unsent or self._unsent_outputs:
            self._send_soon()


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Joins the neighbours that are of one kind."""
    return [(kind, "".join([text for _, text in run])) for kind, run in groupby(pieces, itemgetter(0))]
