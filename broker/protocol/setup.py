"""Describes a session's set-up: what it is given from the person's and the project's files, and what is not used."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from tools.common.text import Text

SetupKind = Literal["instructions", "memory", "skill", "command", "agent", "hook", "mcp", "secret", "setting", "file"]


class SetupItem(BaseModel, frozen=True):
    """Something that was found for a session."""

    kind: SetupKind
    name: Text
    source: Text = Field(default="", description="The file or folder that it comes from.")
    is_used: bool = True
    note: Text = Field(default="", description="Why it is not used, or which part of it is not.")


@dataclass(frozen=True)
class PromptText:
    """A section of the system prompt. It is never cut, so whoever makes it keeps it short."""

    name: str
    """What the page calls it."""
    text: str
    """All that the model gets, with its own heading."""
    has_project_text: bool = False
