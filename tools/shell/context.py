"""What the shell tools use of their session."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tools.base.context import Call
from tools.shell.process import Process


@dataclass(frozen=True)
class JobInfo:
    """A background command. `outcome` is None while it runs."""

    id: str
    command: str
    outcome: str | None = None


class Processes(Call, Protocol):
    """The session's shell commands, which outlive the server."""

    @property
    def jobs(self) -> Sequence[JobInfo]:
        """The running jobs and the latest finished ones, oldest first."""

    @property
    def is_steered(self) -> bool:
        """Whether a message of the person's waits for this call to end."""

    async def read_offset(self, job: str) -> int:
        """Returns how far the model has read a job's output, counting only what is still in its context."""

    def process(self, id: str) -> Process:
        """Returns the process of a call or a job, whether or not it has started."""

    async def start_process(self, command: str, timeout: float | None, secrets: Sequence[str] = ()) -> Process:
        """Starts this call's shell command in the workspace, unless it was started before."""

    async def start_job(self, command: str, timeout: float | None, secrets: Sequence[str] = ()) -> JobInfo:
        """Starts a command in the background. The agent is told when it ends."""
