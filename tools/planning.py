"""The `plan` and `todo` tools."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.common.text import Text
from tools.errors import ToolError

MAX_PLAN_CHARACTERS = 50_000
MAX_TODOS = 50
MAX_TODO_CHARACTERS = 600
OTHER_SPELLINGS = {"in_progress": "active", "completed": "done"}
"""What models have learned from other agents' tools."""


def _respelled(status: Any) -> Any:
    return OTHER_SPELLINGS.get(status, status) if isinstance(status, str) else status


NOBODY_REVIEWS = "Nobody is there to approve a plan. Give the plan as your final answer."


class Todo(BaseModel, frozen=True, defer_build=True):
    text: Annotated[Text, Field(validation_alias=AliasChoices("text", "content"))]
    status: Annotated[Literal["pending", "active", "done"], BeforeValidator(_respelled)]


class Planning(Protocol):
    """The session's plan and checklist, which outlast summaries and restarts."""

    async def propose_plan(self, text: str) -> bool:
        """Shows a plan and waits for the person. Returns whether they approved it."""

    async def set_todos(self, items: Sequence[Todo]) -> None:
        """Replaces the checklist."""


@tool(Traits("read", runs_alone=True, reattaches=True, ignores_scope=True))
async def plan(context: Planning, text: Annotated[str, Field(min_length=1, max_length=MAX_PLAN_CHARACTERS)]) -> Result:
    """Ask the person to approve a plan, in Markdown."""
    outcome = "approved" if await context.propose_plan(text) else "not approved"
    return Result(f"The plan was {outcome}.", details={"outcome": outcome})


@tool(Traits("read", runs_alone=True, ignores_scope=True))
async def todo(context: Planning, items: Annotated[list[Todo], Field(max_length=MAX_TODOS)]) -> Result:
    """Set the whole checklist of a long task. Keep it current."""
    # Not a limit of `Todo`, which must still load when masking a secret has made its text longer.
    if any(len(item.text) > MAX_TODO_CHARACTERS for item in items):
        raise ToolError(f"An item takes at most {MAX_TODO_CHARACTERS} characters. The checklist is as it was.")
    await context.set_todos(items)
    return Result(f"{progress(items)} done." if items else "The checklist is empty.")


def progress(items: Sequence[Todo]) -> str:
    """Returns how many items are done, as in "3 of 7"."""
    return f"{sum(item.status == 'done' for item in items)} of {len(items)}"
