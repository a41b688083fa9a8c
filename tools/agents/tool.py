"""The `task` tool."""

from dataclasses import dataclass
from typing import Annotated, Protocol

from pydantic import Field

from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits

MAX_PROMPT_CHARACTERS = 100_000


@dataclass(frozen=True)
class Assignment:
    """The work that a call gives to a sub-agent."""

    prompt: str
    description: str | None = None
    agent: str | None = None
    model: str | None = None
    worktree: bool = False
    background: bool = False
    session: str | None = None
    machine: str | None = None
    workspace: str | None = None


class Delegation(Protocol):
    async def delegate(self, assignment: Assignment) -> Result:
        """Gives work to a child, once for this call. Returns its report, or that it works in the background."""


# The child's own calls are checked, under a mode that allows no more than its parent's.
@tool(Traits("read", reattaches=True))
async def task(
    context: Delegation,
    prompt: Annotated[str, Field(min_length=1, max_length=MAX_PROMPT_CHARACTERS)],
    description: str | None = None,
    agent: str | None = None,
    model: str | None = None,
    worktree: bool = False,
    background: bool = False,
    session: str | None = None,
) -> Result:
    """Have a sub-agent do a job, knowing only your prompt. Calls in one answer run in parallel. session gives an
    earlier one more work. A worktree has only what is committed."""
    return await context.delegate(Assignment(prompt, description, agent, model, worktree, background, session))
