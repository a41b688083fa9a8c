"""Works out what one request costs, also when its answer is stopped, cut off or comes without a count."""

from typing import Protocol

from broker.models.exchange import ModelError, ModelOutput, ModelReply, ModelRequest
from broker.protocol.blocks import Usage
from broker.protocol.events import Charge

BYTES_PER_TOKEN = 3  # Prose has about four; code, numbers and CJK have fewer. Too high an estimate is the safe error.
PICTURE_TOKENS = 1600


class Progress(Protocol):
    """The parts of a streaming answer that the meter reads."""

    usage: Usage

    @property
    def has_begun(self) -> bool: ...

    @property
    def written_bytes(self) -> int: ...


class Meter:
    def __init__(self, request: ModelRequest) -> None:
        self.request = request
        self.answer: Progress | None = None
        """Set when the request goes out."""
        self.outcome: ModelReply | ModelError | None = None
        self._input_estimate: int | None = None

    def charge(self) -> Charge | None:
        """Returns the cost so far, as the provider reported it or else estimated. None if nothing is billed."""
        answer, outcome, model = self.answer, self.outcome, self.request.model
        if answer is None or not model.metered:
            return None
        if isinstance(outcome, ModelError) and outcome.kind != "stalled" and not answer.has_begun:
            return None
        usage = reported = outcome.usage if isinstance(outcome, ModelReply) else answer.usage
        if not (isinstance(outcome, ModelReply) and reported.total):
            usage = usage.model_copy(update={"output": max(reported.output, answer.written_bytes // BYTES_PER_TOKEN)})
            if reported.total == reported.output:
                usage += Usage(input=self._estimate_input())
        cost = model.price.of(usage) if model.price else 0.0 if model.on_plan else None
        return Charge(model=model.ref, usage=usage, cost=cost, estimated=usage != reported, on_plan=model.on_plan)

    def _estimate_input(self) -> int:
        if self._input_estimate is None:
            self._input_estimate = estimate_input(self.request)
        return self._input_estimate


def estimate_input(request: ModelRequest) -> int:
    """Estimates how many tokens a request's prompt has."""
    pictures = sum(len(each.images) for each in request.messages if not isinstance(each, ModelOutput))
    texts = sum(it.size if isinstance(it, ModelOutput) else len(it.text.encode()) for it in request.messages)
    size = len(request.system.encode()) + sum(tool.size for tool in request.tools) + texts
    return size // BYTES_PER_TOKEN + pictures * PICTURE_TOKENS
