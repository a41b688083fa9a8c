"""Lists the available tools and the extensions that provide some of them, and restarts an extension."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.errors import NotFoundError
from server.dependencies import ToolsDep
from tools.base.traits import Traits
from tools.extensions.extension import Kind, SignInState, Status

router = APIRouter()


class ListedTool(BaseModel):
    name: str
    description: str
    parameters: dict[str, Any] = Field(description="A JSON Schema, as the model gets it.")
    access: Literal["read", "write", "mixed"] = Field(description="`mixed` if it depends on the arguments.")
    source: Literal["builtin"] | Kind
    extension: str | None


class ToolList(BaseModel):
    tools: list[ListedTool]


class ListedExtension(BaseModel):
    kind: Kind
    name: str = Field(description="The name of the file, or of the entry in mcp.json.")
    address: str = Field(description="The file, the program or the host.")
    status: Status
    error: str | None = Field(description="Why it failed or, if it is ready, why its latest call got no answer.")
    notes: list[str] = Field(description="What was left out, renamed or ignored.")
    tools: list[str]
    sign_in: SignInState | None = Field(description="Null unless it is an MCP server that uses OAuth.")


class ExtensionList(BaseModel):
    extensions: list[ListedExtension]
    problems: list[str] = Field(description="Errors in mcp.json, or in the folder, as a whole.")


@router.get("/api/tools")
async def list_tools(tools: ToolsDep) -> ToolList:
    """Lists the tools that a new turn would be offered, in that order."""
    await tools.refresh()
    owners = {tool.name: report for report in tools.reports() for tool in report.tools}
    return ToolList(
        tools=[
            ListedTool(
                name=name,
                description=tool.description,
                parameters=tool.parameters,
                access=tool.traits.access if isinstance(tool.traits, Traits) else "mixed",
                source=owners[name].kind if name in owners else "builtin",
                extension=owners[name].name if name in owners else None,
            )
            for name, tool in tools.items()
        ]
    )


@router.get("/api/extensions")
async def list_extensions(tools: ToolsDep) -> ExtensionList:
    """Lists the extensions that are on disk now, without waiting for one that is starting."""
    await tools.scan()
    listed = [
        ListedExtension(**vars(report) | {"tools": [tool.name for tool in report.tools]}) for report in tools.reports()
    ]
    return ExtensionList(extensions=listed, problems=tools.problems)


@router.post("/api/extensions/{kind}/{name:path}/reconnect", status_code=202)
async def reconnect_extension(tools: ToolsDep, kind: Kind, name: str) -> ExtensionList:
    """Restarts an extension. Calls in progress still get their answers from the old process or connection."""
    if not await tools.restart(kind, name):
        raise NotFoundError("There is no such extension.")
    return await list_extensions(tools)
