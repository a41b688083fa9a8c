"""Lists the kinds of agent, and changes the person's own."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from broker.setup.agent_files import AgentFile
from server.dependencies import AgentFilesDep
from tools.common.text import Text

Workspace = Annotated[Text, Query(max_length=4096)]

router = APIRouter(prefix="/api/agents")


class AgentList(BaseModel):
    agents: list[AgentFile]


class AgentEdit(BaseModel, extra="forbid"):
    content: Text
    base: Text | None = Field(default=None, description="The content that was edited; null for a new file.")


class DeletedAgent(BaseModel):
    content: str


@router.get("")
async def list_agents(files: AgentFilesDep, workspace: Workspace = "") -> AgentList:
    return AgentList(agents=await files.all(workspace))


@router.put("/{file:path}")
async def save_agent(files: AgentFilesDep, file: str, edit: AgentEdit) -> AgentFile:
    return await files.save(file, edit.content, edit.base)


@router.delete("/{file:path}")
async def delete_agent(files: AgentFilesDep, file: str) -> DeletedAgent:
    """Deletes one of the person's agents, and returns its content so that this can be undone."""
    return DeletedAgent(content=await files.delete(file))
