"""An extension's state, as /settings, the API and a session's set-up show it."""

from dataclasses import dataclass

from tools.base.tool import Tool
from tools.extensions.extension import Extension, Kind, SignInState, Status
from tools.extensions.tool_names import NamedTools


@dataclass(frozen=True)
class ExtensionReport:
    kind: Kind
    name: str
    address: str
    status: Status
    error: str | None
    notes: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    sign_in: SignInState | None = None

    @classmethod
    def of(cls, it: Extension, named: NamedTools) -> "ExtensionReport":
        error, notes = it.error or it.call_error, (*it.notes, *named.notes)
        return cls(it.kind, it.name, it.address, it.status, error, notes, tuple(named.tools), it.sign_in)
