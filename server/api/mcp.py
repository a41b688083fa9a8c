"""Adds, changes and removes MCP servers, signs out of them, and switches them for a project."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.mcp.forms import NewServer, ServerChange
from broker.mcp.service import ProjectView, ServerView
from server.dependencies import McpDep
from tools.common.text import Text
from tools.extensions.mcp.credentials import ServerId

router = APIRouter(prefix="/api/mcp")


class SignOut(BaseModel, extra="forbid"):
    server: Text
    project: Text | None = Field(default=None, description="The project whose .mcp.json lists the server, if any.")


class SignedOut(BaseModel):
    revoked: bool = Field(description="False if the service did not confirm it. The tokens are forgotten either way.")


class Switch(BaseModel, extra="forbid"):
    project: Text
    server: Text
    source: Literal["home", "project"] = "home"
    enabled: bool


@router.post("/servers", status_code=201)
async def add_mcp_server(mcp: McpDep, form: NewServer) -> ServerView:
    """Adds an entry to mcp.json, with its keys encrypted."""
    await mcp.editor.add(form)
    return await mcp.describe(form.name)


@router.patch("/servers/{name:path}")
async def change_mcp_server(mcp: McpDep, name: Text, form: ServerChange) -> ServerView:
    await mcp.editor.change(name, form)
    return await mcp.describe(name)


@router.delete("/servers/{name:path}", status_code=204)
async def remove_mcp_server(mcp: McpDep, name: Text) -> None:
    """Removes an entry from mcp.json, and signs out of its server."""
    await mcp.remove(name)


@router.post("/signout")
async def sign_out_of_mcp_server(mcp: McpDep, form: SignOut) -> SignedOut:
    return SignedOut(revoked=await mcp.sign_out(ServerId(form.server, form.project)))


@router.get("/project")
async def list_project_mcp_servers(mcp: McpDep, project: Text) -> ProjectView:
    """Lists the home's servers and those of a project's .mcp.json, as that project has them."""
    return await mcp.project(project)


@router.patch("/project")
async def switch_mcp_server(mcp: McpDep, form: Switch) -> ProjectView:
    """Switches a server on or off for all sessions of a project."""
    await mcp.switch(form.project, form.server, form.source, is_on=form.enabled)
    return await mcp.project(form.project)
