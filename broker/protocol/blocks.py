"""Defines the parts of a model's answer, which are the same for every provider."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from tools.common.text import JsonObject, Text

Stop = Literal["end", "tool_calls", "length", "refusal", "aborted", "interrupted", "error"]
ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
ThinkingChoice = Literal["auto", ThinkingLevel]


def level_of(choice: ThinkingChoice | None) -> ThinkingLevel | None:
    """Returns the level that a choice stands for. `auto` gives None, which leaves the level to the model."""
    return None if choice == "auto" else choice


class BaseBlock(BaseModel, frozen=True):
    echo: JsonObject | None = Field(
        default=None,
        exclude_if=lambda echo: echo is None,
        description="Opaque values, such as a signature, that go back to the model that sent them and to no other.",
    )


class TextBlock(BaseBlock, frozen=True):
    type: Literal["text"] = "text"
    text: Text


class ThinkingBlock(BaseBlock, frozen=True):
    type: Literal["thinking"] = "thinking"
    text: Text


class SentCall(BaseModel, frozen=True):
    name: Text
    arguments: JsonObject


class ToolCall(BaseBlock, frozen=True):
    type: Literal["tool_call"] = "tool_call"
    id: Text
    name: Text
    arguments: JsonObject
    malformed: Text | None = Field(
        default=None,
        exclude_if=lambda text: text is None,
        description="The arguments as sent, when they were not a JSON object.",
    )
    sent: SentCall | None = Field(
        default=None,
        exclude_if=lambda sent: sent is None,
        description="The call as the model sent it, when it came through `use_tool` or its arguments were converted.",
    )


Block = Annotated[TextBlock | ThinkingBlock | ToolCall, Field(discriminator="type")]


class Usage(BaseModel, frozen=True):
    """Token counts. `input` leaves out the tokens that were read from or written to a cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count - getattr(other, name) for name, count in self})


class ToolSchema(BaseModel, frozen=True):
    """A tool's name, description and parameters, as they are sent to the model."""

    name: Text
    description: Text
    parameters: JsonObject

    @property
    def size(self) -> int:
        """Returns its size in a request, in bytes."""
        return len(self.model_dump_json().encode())
