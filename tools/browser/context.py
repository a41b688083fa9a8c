"""What the `browser` tool uses of its session."""

from typing import Protocol

from tools.base.context import Artifacts, ModelQuestions, Paths, Person, Secrets, Steps


class BrowserCall(Steps, Paths, Artifacts, Person, ModelQuestions, Secrets, Protocol):
    """Gives a call its files, the person, the model for `extract`, and steps for `exec`."""
