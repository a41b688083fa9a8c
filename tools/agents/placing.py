"""The `task` tool as a Moorage of several machines has it, with a choice of the machine and the folder."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from tools.agents import tool as plain
from tools.agents.tool import MAX_PROMPT_CHARACTERS, Assignment, Delegation
from tools.base.result import Result
from tools.base.tool import tool


@tool(replace(plain.task.traits_of({}), places_work=True))
async def task(
    context: Delegation,
    prompt: Annotated[str, Field(min_length=1, max_length=MAX_PROMPT_CHARACTERS)],
    description: str | None = None,
    agent: str | None = None,
    model: str | None = None,
    worktree: bool = False,
    background: bool = False,
    session: str | None = None,
    machine: Annotated[str, Field(max_length=200)] | None = None,
    workspace: Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")] | None = None,
) -> Result:
    assignment = Assignment(prompt, description, agent, model, worktree, background, session, machine, workspace)
    return await context.delegate(assignment)


task.function.__doc__ = plain.task.function.__doc__
