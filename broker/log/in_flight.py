"""Holds a session's progress that is not stored yet: the partial answer, commands' newest output, and any wait."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Literal

from broker.protocol import events as e
from broker.protocol.blocks import Block, Stop, TextBlock, ThinkingBlock

MERGE_SECONDS = 0.1
OUTPUT_TAIL = 8_000

Kind = Literal["text", "thinking"]


class InFlight:
    """Sends progress to clients, and replays it for a client that subscribes later.

    The first piece goes out at once; those that follow closely are merged, which saves the server and every tab
    most of their work.
    """

    def __init__(self, publish: Callable[[e.TransientEvent], None]) -> None:
        self._publish = publish
        self._model = ("", "")
        self._charge: Callable[[], e.Charge | None] = lambda: None
        self._sent: list[tuple[Kind, list[str]]] = []
        self._unsent: list[tuple[Kind, list[str]]] = []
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
        self._sent = [(each.type, [each.text]) for each in draft.blocks if isinstance(each, TextBlock | ThinkingBlock)]

    def write(self, kind: Kind, text: str) -> None:
        if text:
            _extend(self._unsent, kind, text)
            self._send_soon()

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
        blocks: list[Block] = [
            (TextBlock if kind == "text" else ThinkingBlock)(text="".join(pieces)) for kind, pieces in self._sent
        ]
        (model, name), charge = self._model, self._charge()
        if not (blocks or charge):
            return None
        return e.AssistantMessage(blocks=tuple(blocks), stop=stop, model_name=name, **dict(charge or {"model": model}))

    def replay(self) -> Iterator[e.TransientEvent]:
        """Yields all that clients have been sent and that no stored event has replaced yet."""
        yield from (e.Delta(kind=kind, text="".join(pieces)) for kind, pieces in self._sent)
        yield from (e.ToolOutput(call=call, text=text) for call, text in self._outputs.items())
        if self._activity:
            yield self._activity

    def texts(self) -> list[str]:
        """Returns the partial answer and the commands' output, each in one piece."""
        self.flush()
        return [*("".join(pieces) for _, pieces in self._sent), *self._outputs.values()]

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
        unsent, self._unsent = self._unsent, []
        for kind, pieces in unsent:
            text = "".join(pieces)
            if "\ud800" <= text[-1] <= "\udbff" and pieces is unsent[-1][1]:
                text, self._unsent = text[:-1], [(kind, [text[-1]])]  # The emoji's other half is on its way.
            if text:
                _extend(self._sent, kind, text)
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


def _extend(parts: list[tuple[Kind, list[str]]], kind: Kind, text: str) -> None:
    if parts and parts[-1][0] == kind:
        parts[-1][1].append(text)
    else:
        parts.append((kind, [text]))
