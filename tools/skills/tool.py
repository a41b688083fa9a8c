"""The `skill` tool."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field

from tools.base.result import RESULT_BYTES, Result
from tools.base.tool import Arguments, tool
from tools.base.traits import Traits
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.skills import active, listing
from tools.skills.active import ActiveSkill
from tools.skills.context import SkillContext
from tools.skills.document import Fields
from tools.skills.editing.agent_editor import AgentSkillEditor

TEXT_BYTES = RESULT_BYTES - 5000  # The rest is for what stands around it.
NO_TOOLS = (
    "With no tools, loading it turns every tool off until that turn ends: nothing can be edited or run. "
    "That suits only a task of pure writing. If this is a preference or a rule for other work, delete the skill "
    "and put the text into AGENTS.md, or tell the person to choose “Any tool” for it in /skills."
)

Schema = Annotated[dict[str, Any], Field(description="A JSON Schema")]


def traits(arguments: Arguments) -> Traits:
    if (action := arguments.get("action")) in ("list", "load"):
        return Traits("read", runs_alone=action == "load")
    return Traits("write", changes_files="none", leaves_sandbox=True)  # Sessions with no sandbox follow skills too.


@tool(traits)
async def skill(
    context: SkillContext,
    action: Literal["list", "load", "create", "update", "delete"],
    name: str = "",
    description: str | None = None,
    body: str | None = None,
    tools: list[str] | None = None,
    parameters: Schema | None = None,
) -> Result:
    """Load a skill's instructions, or save a procedure as a skill. Once loaded, only its tools work: [] is none."""
    if action == "list":
        return await asyncio.to_thread(_list, context, name)
    if not name:
        raise ToolError("Give the skill's name.")
    if action == "load":
        loaded = await asyncio.to_thread(_load, context, name)
        await context.activate(loaded)
        return Result(loaded.instructions, details={"skill": loaded.name, "source": loaded.source})
    given = {"description": description, "body": body, "allowed_tools": tools, "parameters": parameters}
    fields = Fields.model_validate({field: value for field, value in given.items() if value is not None})
    return await asyncio.to_thread(_change, context, action, name, fields)


def _list(context: SkillContext, word: str) -> Result:
    skills = listing.loadable(context.skills.index(context.workspace))
    found = [each for each in skills if word.lower() in f"{each.name} {each.document.purpose}".lower()]
    # With paths, so that a skill can be read for updating without coming under its scope.
    return Result(
        listing.describe(found, TEXT_BYTES, with_paths=True) or "No skill matches.", details={"skills": len(found)}
    )


def _load(context: SkillContext, name: str) -> ActiveSkill:
    found = context.skills.index(context.workspace).by_name.get(name.removeprefix("/"))
    if found is None:
        raise ToolError(f"There is no skill named {name[:80]!r}. The action list shows them.")
    return active.from_tool_call(context.skills, found, lambda path: context.check_path(str(path), "read")).cut_to(
        TEXT_BYTES
    )


def _change(context: SkillContext, action: str, name: str, fields: Fields) -> Result:
    editor = AgentSkillEditor(context.skills, context.workspace, context.tool_names)
    details = {"skill": name, "source": "user"}
    with path_errors("The skills folder"):
        if action == "delete":
            editor.delete(name)
            return Result(f"Deleted {name}. The person can bring it back in /skills.", details=details)
        saved = (
            editor.create(name, fields) if action == "create" else editor.update(name, fields, context.secrets.masker)
        )
    allowed = ", ".join(saved.document.allowed_tools or ())
    remarks = [*(problem.message for problem in saved.document.problems), *([] if allowed else [NO_TOOLS])]
    notes = "".join(f"\n{remark}" for remark in remarks)
    return Result(
        f"Saved {name}. Its tools: {allowed or 'none'}. The person runs it with /{name}.{notes}", details=details
    )
