"""What a tool can use during a call, as small interfaces.

A tool annotates its first parameter with the interface that it needs, or with a protocol that combines several. The
broker passes one object that implements them all, `broker.agent.call_context.CallContext`. The shell, file and skill
tools define further interfaces in their own packages.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from tools.base.result import Artifact, Result
from tools.common.masking import Masker

Access = Literal["read", "write"]


class Call(Protocol):
    """Which call is running."""

    call: str
    """The call's id, which stays the same when it is resumed after a restart."""
    session: str
    folder: Path
    """Where a tool may keep its own files for this session. It may not exist yet, and is deleted with the session."""

    def progress(self, text: str) -> None:
        """Shows new output in every tab. It is not stored."""


class Paths(Protocol):
    """The workspace, and the check that every path from the model must pass."""

    workspace: Path

    def check_path(self, path: str, access: Access) -> Path:
        """Returns the real location of a path, with links followed. Raises ToolError if it is off limits.

        This does blocking I/O. `tools.files.disk.on_path` runs it in a thread, and opens the file without following a
        link that has been put in since.
        """


class HostSecrets(Protocol):
    """The person's named secrets, as far as a tool may know them."""

    @property
    def masker(self) -> Masker: ...

    def for_address(self, name: str, address: str) -> str:
        """Returns a secret's value, to send to an address. Raises ToolError unless that is on one of its hosts."""

    def bound_to(self, address: str) -> list[str]:
        """Returns the names of the secrets that may be sent to an address."""


class Secrets(Protocol):
    """Lets a tool send a secret, or keep one out of a file or a picture. Results are masked anyway."""

    @property
    def secrets(self) -> HostSecrets: ...


class Preview(Paths, Secrets, Protocol):
    """What a tool can use to describe a call for its approval."""


class Artifacts(Protocol):
    """Files that are kept with the session, such as screenshots and downloads."""

    async def save_artifact(self, name: str, data: bytes, media_type: str) -> Artifact:
        """Saves a file under a unique name that ends in `name`."""

    def locate(self, artifact: Artifact) -> Path:
        """Returns the path at which the model can read an artifact."""


class Programs(Protocol):
    """How to start a program under the session's sandbox."""

    async def confine(self, command: Sequence[str], *, read_only: bool = False) -> list[str]:
        """Returns the command line that runs a program under the sandbox, in the workspace.

        Start it with `environment()`. Raises ToolError if the sandbox cannot run. `read_only` is for a program that
        is known only to read. It sees what `check_path` allows, and starts faster, since nothing has to be protected.
        """

    def environment(self) -> dict[str, str]:
        """Returns the variables for a program that the agent starts, without the server's secrets."""


class Person(Protocol):
    """The person who watches the session. Waiting for them survives a restart."""

    @property
    def interruptions(self) -> int:
        """How often the person has paused this session or taken over one of its screens. It only grows."""

    async def ask(self, text: str, choices: Sequence[str] = ()) -> str:
        """Asks a question and returns the answer."""

    async def ask_for_secret(self, name: str, reason: str) -> bool:
        """Asks the person to store a secret. Returns whether they did."""

    async def hand_over(self, screen: str, reason: str) -> bool:
        """Asks the person to take over a screen. Returns True once they hand it back, or False if they decline."""


class Steps(Call, Protocol):
    """Runs other actions as parts of this call."""

    async def step(self, tool: str, arguments: Mapping[str, Any]) -> Result:
        """Runs one action, under the same permission checks as a direct call."""


class ModelQuestions(Protocol):
    """The session's model, for work on the side."""

    async def consult(self, instructions: str, text: str) -> str:
        """Asks the model one question, with no tools and no history, and returns its answer."""
