"""Reads and edits the memory of the person and of each project."""

from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.errors import RequestError
from broker.memory.files import MemoryFiles
from server.dependencies import MemoryDep
from tools.common.text import Text

router = APIRouter()


class Memory(BaseModel):
    project: str | None = Field(description="The project's folder; null for the person's memory.")
    path: str
    text: str
    problem: str | None = Field(default=None, description="Why the file cannot be read.")


class Memories(BaseModel):
    memories: list[Memory]


class MemoryEdit(BaseModel, extra="forbid"):
    project: Annotated[Text, Field(pattern="^([^/]+:)?/", max_length=4096)] | None = None
    text: Text
    base: Text | None = Field(default=None, description="The text that was edited. Changes made since are kept.")


async def describe(files: MemoryFiles, project: str | None) -> Memory:
    path = str(files.path(project))
    try:
        return Memory(project=project, path=path, text=await files.read(project))
    except RequestError as error:
        return Memory(project=project, path=path, text="", problem=error.message)


@router.get("/api/memory")
async def list_memories(files: MemoryDep) -> Memories:
    """Returns the person's memory, and that of each project which has one."""
    return Memories(memories=[await describe(files, project) for project in (None, *await files.projects())])


@router.put("/api/memory")
async def save_memory(files: MemoryDep, edit: MemoryEdit) -> Memory:
    machine, _, folder = (edit.project or "").partition("/")
    project = edit.project and files.keys.name(machine + str(PurePath("/", folder)))
    text = await files.save_edit(project, edit.text, edit.base)
    return Memory(project=project, path=str(files.path(project)), text=text)
