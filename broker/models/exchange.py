"""Defines the requests to a model and its replies, in a form that is the same for every provider."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

from pydantic_core import to_json

from broker.models.model import Model
from broker.protocol.blocks import Block, Stop, TextBlock, ThinkingLevel, ToolCall, ToolSchema, Usage


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class UserInput:
    text: str
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class ModelOutput:
    """An earlier answer. Every request of a turn carries it again, so what follows from its blocks is cached."""

    blocks: Sequence[Block]

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(block.text for block in self.blocks if isinstance(block, TextBlock))

    @cached_property
    def calls(self) -> tuple[tuple[ToolCall, str], ...]:
        """Returns each call, with its arguments as JSON."""
        return tuple((it, to_json(it.arguments).decode()) for it in self.blocks if isinstance(it, ToolCall))

    @cached_property
    def size(self) -> int:
        """Returns the bytes of its text, its thinking and its calls' arguments."""
        texts = (
            json.dumps(it.arguments, ensure_ascii=False) if isinstance(it, ToolCall) else it.text for it in self.blocks
        )
        return sum(len(text.encode()) for text in texts)


@dataclass(frozen=True)
class ToolReturn:
    call: str
    name: str
    text: str
    is_error: bool = False
    images: Sequence[Image] = ()


Message = UserInput | ModelOutput | ToolReturn


@dataclass(frozen=True)
class ModelRequest:
    """A request to a model. `broker.agent.messages` builds it, so an adapter can rely on a valid history.

    It starts with a user's message and doesn't end with the model's. No text is blank. Each call has a unique id of
    nine letters and digits and a name that providers accept, and its result follows at once, in the calls' order.
    Thinking blocks and a block's `echo` are present only where the same model sent them after the same prefix.
    """

    model: Model
    system: str
    messages: Sequence[Message]
    max_tokens: int
    tools: Sequence[ToolSchema] = ()
    thinking: ThinkingLevel | None = None
    """None leaves it to the provider."""
    cache_key: str | None = None
    """Names the conversation that later requests will extend; None for a one-off request."""


class SignedInAccount(Protocol):
    """An account that the person has signed in to. Its tokens expire, so one is fetched for each request."""

    @property
    def email(self) -> str: ...

    async def access_token(self, rejected: str | None = None) -> "str | ModelError": ...


@dataclass(frozen=True)
class Credentials:
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    account: SignedInAccount | None = field(default=None, repr=False)
    """Supplies the key. See `with_access_token`."""


@dataclass(frozen=True)
class ModelReply:
    """A whole answer. Its calls still carry the provider's ids, which may be missing or repeated."""

    blocks: Sequence[Block]
    stop: Stop
    usage: Usage


ModelErrorKind = Literal[
    "rate_limit", "overloaded", "server", "connection", "stalled", "unusable",  # transient
    "overflow", "signature", "key", "quota", "model", "address", "request",
]  # fmt: skip
Obstacle = Literal["workspace_id", "free_plan", "moderation"]
"""A reason for a refusal that the person can do something about."""


@dataclass(frozen=True)
class ModelError:
    """Says why a request got no answer. The message is for the person, and holds no key."""

    kind: ModelErrorKind
    message: str
    retry_after: float | None = None
    detail: str = ""
    """The provider's own words, which the message includes."""
    obstacle: Obstacle | None = None
    status: int | None = field(default=None, compare=False)
    """The HTTP status, if the provider answered with an error."""
    is_final: bool = False
    """Whether asking again is of no use, although it would be for other errors of its kind."""

    @property
    def is_transient(self) -> bool:
        """Returns whether the same request may succeed if it is sent again."""
        kinds = ("rate_limit", "overloaded", "server", "connection", "stalled", "unusable")
        return self.kind in kinds and not self.is_final


OnDelta = Callable[[Literal["text", "thinking"], str], None]
