"""Tells what a session is given, and reads and saves the person's own instructions."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.sessions.setup import SessionSetup
from broker.setup.personal import OwnInstructions
from server.dependencies import InstructionsDep, SetupDep
from tools.common.text import Text

router = APIRouter(prefix="/api")


class NewInstructions(BaseModel, extra="forbid"):
    text: Annotated[Text, Field(max_length=200_000)] | None
    version: Text | None = Field(default=None, description="As it was read. Without it, any version is replaced.")


@router.get("/sessions/{id}/setup")
async def get_setup(setup: SetupDep, id: str) -> SessionSetup:
    """Lists the instructions, skills, commands, hooks and so on that were found, and why any is not used."""
    return await setup.of(id)


@router.get("/instructions")
async def get_instructions(instructions: InstructionsDep) -> OwnInstructions:
    return await instructions.get()


@router.put("/instructions")
async def save_instructions(instructions: InstructionsDep, new: NewInstructions) -> OwnInstructions:
    """Saves the instructions that every session gets, from its next turn on."""
    return await instructions.save(new.text or "", new.version)
