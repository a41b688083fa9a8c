"""What the page and the API send to add or change an MCP server."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from tools.common.secret_values import MAX_LENGTH

MAX_PAIRS = 50

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60, pattern=r"^[\w][\w .-]*$")]
Value = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LENGTH, pattern=r"^[^\x00\r\n]*$")
]
HeaderName = Annotated[str, StringConstraints(max_length=200, pattern=r"^[A-Za-z0-9_.-]+$")]
VariableName = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\s=\x00]+$")]


class ServerFields(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True):
    target: Value | None = Field(default=None, repr=False, description="Its http(s) address, or its command line.")
    headers: dict[HeaderName, Value | None] = Field(
        default={}, max_length=MAX_PAIRS, repr=False, description="Null removes one. Those that are left out stay."
    )
    env: dict[VariableName, Value | None] = Field(
        default={}, max_length=MAX_PAIRS, repr=False, description="A command's variables, in the same way."
    )
    client_id: Value | None = Field(default=None, description="For a sign-in service that registers no apps by itself.")
    client_secret: Value | None = Field(default=None, repr=False)


class NewServer(ServerFields, frozen=True):
    name: Name
    target: Value = Field(repr=False, description="Its http(s) address, or its command line.")


class ServerChange(ServerFields, frozen=True):
    """A change to a server. The fields that are left out stay as they are."""

    enabled: bool | None = None
