"""What an MCP server's entry may draw on besides its file. The broker implements these."""

from dataclasses import dataclass
from typing import Protocol

TOO_NARROW = "insufficient_scope"
"""The error in a challenge that asks for more than the sign-in has."""


@dataclass(frozen=True)
class ServerId:
    name: str
    project: str | None = None
    """The project whose `.mcp.json` lists it, or None for the home's `mcp.json`."""


class ServerLogin(Protocol):
    """The OAuth sign-in of one server at one address, which the person may not have made yet."""

    challenge: str
    """The `WWW-Authenticate` header of the server's latest refusal, which says how to sign in."""

    @property
    def is_signed_in(self) -> bool: ...

    @property
    def problem(self) -> str:
        """Says why the server may have refused a request, and what to do."""

    @property
    def latest_token(self) -> str | None: ...

    async def access_token(self, rejected: str | None = None) -> str | None:
        """Returns a token to send, if there is one. `rejected` is one that the server has just refused."""


class McpCredentials(Protocol):
    def login(self, server: ServerId, url: str) -> ServerLogin: ...

    async def unseal(self, sealed: str, purpose: str) -> str | None:
        """Decrypts a value that was typed into the page. Returns None if it cannot."""
