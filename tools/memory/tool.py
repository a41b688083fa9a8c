"""The `memory` tool."""

from typing import Annotated, Literal

from pydantic import Field

from tools.base.context import Paths
from tools.base.result import Result
from tools.base.tool import Arguments, tool
from tools.base.traits import Proposal, Traits
from tools.errors import ToolError
from tools.files.diff import describe_change
from tools.memory.context import MemoryContext
from tools.memory.notes import Scope

Note = Annotated[str, Field(max_length=10_000)]

TITLES = {"add": "Add to {}", "replace": "Change {}", "remove": "Remove the note that holds this from {}"}
PLACES = {"user": "your memory, which every session gets", "project": "this project's memory", None: "memory"}


def traits(arguments: Arguments) -> Traits:
    if arguments.get("action") == "search":
        return Traits("read", uses="memory")
    return Traits(
        "write",
        uses="memory",
        changes_files="none",
        instructs_others=True,
        instructs_only_its_project=_scope_of(arguments) == "project",
        instruction=f"{arguments.get('old', '')}\n{arguments.get('text', '')}",
    )


def propose(_: Paths, arguments: Arguments) -> Proposal:
    action, old, text = arguments["action"], arguments["old"].strip(), arguments["text"].strip()
    _require_arguments(action, text, old)
    before, after = "" if action == "add" else f"{old}\n", "" if action == "remove" else f"{text}\n"
    title, diff = (
        TITLES[action].format(PLACES[_scope_of(arguments)]),
        describe_change("memory", before, after, in_full=True),
    )
    return Proposal(title, "diff", diff["diff"], limit=action)


@tool(traits, propose=propose)
async def memory(
    context: MemoryContext,
    action: Literal["add", "replace", "remove", "search"],
    text: Note = "",
    old: Note = "",
    scope: Scope | None = None,
) -> Result:
    """Keep lasting facts for later sessions, or search past ones."""
    _require_arguments(action, text.strip(), old.strip())
    if action == "search":
        return await context.memory.search(text)
    if action == "add":
        return await context.memory.add(context.call, scope or "project", text)
    return await context.memory.replace(context.call, scope, old, text if action == "replace" else None)


def _scope_of(arguments: Arguments) -> Scope | None:
    """Returns the memory that a call changes, or None if it may be either."""
    return arguments.get("scope") or ("project" if arguments.get("action") == "add" else None)


def _require_arguments(action: str, text: str, old: str) -> None:
    if not text and action != "remove":
        raise ToolError(f"Give `text`: {'the words to look for' if action == 'search' else 'the new note'}.")
    if not old and action in ("replace", "remove"):
        raise ToolError("Give `old`: the words to replace, or a part of the note to remove.")
