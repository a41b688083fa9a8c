"""The interface of a live view: frames go out and input comes in. The browser and the desktop both implement it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, Field

from tools.common.text import Text

Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]
Length = Annotated[int, Field(ge=200, le=4000)]


@dataclass(frozen=True)
class ScreenFrame:
    """One picture of a screen. Input uses the coordinates of its `width` and `height`."""

    jpeg: bytes
    width: int
    height: int


@dataclass(frozen=True)
class Pane:
    """A tab or a window. Its title and address are untrusted."""

    id: str
    title: str
    address: str = ""
    group: str | None = None
    active: bool = False
    asleep: bool = False
    """Whether it has no picture until the person selects it or the agent needs it."""


@dataclass(frozen=True)
class SelectOption:
    index: int
    label: Text
    chosen: bool
    disabled: bool


@dataclass(frozen=True)
class Dialog:
    """A question that a page asks outside of its frames, such as `confirm()`. Its text is untrusted."""

    kind: str
    """`alert`, `confirm`, `prompt`, `beforeunload`, or `select` for the open list of a field."""
    message: str = ""
    default: str = ""
    options: tuple[SelectOption, ...] = ()


@dataclass(frozen=True)
class Scene:
    """The panes and the dialog of a screen. Without panes, nothing is open."""

    panes: tuple[Pane, ...] = ()
    running: bool = False
    """Whether there is something that `Screen.close` would end."""
    dialog: Dialog | None = None
    """While it is open, the active pane takes no input but a `DialogReply`, unless it is a `select` list."""


class Pointer(BaseModel, frozen=True, defer_build=True):
    type: Literal["pointer"] = "pointer"
    action: Literal["move", "down", "up"]
    x: Coordinate
    y: Coordinate
    button: Literal["left", "middle", "right"] = "left"
    clicks: int = Field(default=1, ge=1, le=3)


class Wheel(BaseModel, frozen=True, defer_build=True):
    type: Literal["wheel"] = "wheel"
    x: Coordinate
    y: Coordinate
    dx: Coordinate
    dy: Coordinate


class KeyPress(BaseModel, frozen=True, defer_build=True):
    """Presses and releases a key, named as in `KeyboardEvent.key`."""

    type: Literal["key"] = "key"
    key: Annotated[Text, Field(min_length=1, max_length=32, repr=False)]
    modifiers: frozenset[Literal["Alt", "Control", "Meta", "Shift"]] = frozenset()


class TextInput(BaseModel, frozen=True, defer_build=True):
    """Text that was pasted, composed or typed on a phone."""

    type: Literal["text"] = "text"
    text: Annotated[Text, Field(max_length=100_000, repr=False)]


class SelectPane(BaseModel, frozen=True, defer_build=True):
    """Brings a pane to the front."""

    type: Literal["choose"] = "choose"
    pane: Annotated[Text, Field(max_length=100)]


class Navigate(BaseModel, frozen=True, defer_build=True):
    """Loads an address, or goes `back`, `forward` or `reload`s. Only the browser takes it."""

    type: Literal["go"] = "go"
    to: Annotated[Text, Field(max_length=8000, repr=False)]
    size: tuple[Length, Length] | None = None
    """The width and height of a tab in which to load the address, which leaves the agent's tabs as they are."""


class DialogReply(BaseModel, frozen=True, defer_build=True):
    """Answers the scene's dialog."""

    type: Literal["reply"] = "reply"
    accept: bool
    text: Annotated[Text, Field(max_length=100_000)] | None = Field(default=None, repr=False)
    option: int | None = None
    """The index of the chosen option of a `select` list."""


ScreenInput = Annotated[
    Pointer | Wheel | KeyPress | TextInput | SelectPane | Navigate | DialogReply, Field(discriminator="type")
]


class Screen(Protocol):
    """One session's browser or desktop, whether or not it has been started."""

    def watch(self) -> AbstractAsyncContextManager[AsyncIterator[ScreenFrame | Scene]]:
        """Yields the current scene and frame, then each change. It starts no browser or desktop."""

    async def send(self, input: ScreenInput) -> None:
        """Passes on the person's input. Raises ToolError with a message for them."""

    async def close(self) -> None:
        """Closes all that the session has open on it."""
