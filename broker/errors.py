"""The errors that the broker raises to its callers. Each message is one line, written for the person.

RequestError                 a request cannot be carried out; `code` says why, for programs
├── NotFoundError
├── ForbiddenError
├── TooLargeError
├── ConflictError            the session has moved on
│   ├── UnreadableLogError
│   ├── OtherMachineError    the session lives on another machine
│   └── NoCheckpointError    in workspaces/checkpoints
├── MachineAwayError         another machine cannot be reached; safe to try again
└── StoreUnavailableError    safe to try again
    ├── LogConflictError     in store: the log holds events that the writer has not seen
    ├── StillReadError       in store
    └── DatabaseInUseError   in store
TurnFailedError              a step of the agent gives up, which ends the turn
StartupError                 Moorage cannot start
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tools.errors import ToolError


class RequestError(Exception):
    """A request that cannot be carried out as it stands. `code` is for programs."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class NotFoundError(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__("not_found", message)


class ForbiddenError(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__("forbidden", message)


class TooLargeError(RequestError):
    def __init__(self, message: str) -> None:
        super().__init__("too_large", message)


class ConflictError(RequestError):
    """The request is well formed, but the session has moved on."""


class UnreadableLogError(ConflictError):
    """A session's log holds an event that this version cannot read. The log is left as it is."""

    def __init__(self, reason: str) -> None:
        super().__init__("unreadable_session", f"This session has been set aside. {reason}")


class OtherMachineError(ConflictError):
    """The session is on another machine, and only that one may load or write it."""

    def __init__(self, machine: str) -> None:
        super().__init__("other_machine", f"This session is on the machine {machine}, which cannot be reached.")
        self.machine = machine


class MachineAwayError(RequestError):
    """Another machine, or NATS, is out of reach. A request that was already sent may have been carried out."""

    def __init__(self, message: str) -> None:
        super().__init__("machine_away", message)


class StoreUnavailableError(RequestError):
    """The disk is full or the database is out of reach. Nothing was acknowledged; it is safe to try again."""

    def __init__(self, message: str) -> None:
        super().__init__("store_unavailable", message)


class TurnFailedError(Exception):
    """The agent cannot go on. The loop ends the turn with this message."""


class StartupError(Exception):
    """Moorage cannot start. The message names the setting or the file to fix."""


def require_fewer(code: str, count: int, limit: int, things: str, advice: str) -> None:
    """Raises ConflictError if there is no room for one more. Call it only to add, so that what is stored works."""
    if count >= limit:
        raise ConflictError(code, f"The limit of {limit:,} {things} is reached. {advice}")


@contextmanager
def as_tool_error(advice: str = "") -> Iterator[None]:
    """Turns a RequestError into a ToolError for the model. A failure of the store passes through."""
    try:
        yield
    except StoreUnavailableError:
        raise
    except RequestError as error:
        raise ToolError(f"{error.message} {advice}" if advice else error.message) from None
