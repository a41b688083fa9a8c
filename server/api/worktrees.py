"""Lists and cleans up the worktrees that Moorage has made."""

from fastapi import APIRouter
from pydantic import BaseModel

from broker.workspaces.worktrees.overview import WorktreeInfo
from server.dependencies import WorktreesDep

router = APIRouter(prefix="/api/worktrees")


class WorktreeList(BaseModel):
    worktrees: list[WorktreeInfo]


@router.get("")
async def list_worktrees(worktrees: WorktreesDep) -> WorktreeList:
    return WorktreeList(worktrees=await worktrees.describe())


@router.delete("/{name}", status_code=204)
async def clean_up_worktree(worktrees: WorktreesDep, name: str) -> None:
    """Commits what is uncommitted, and removes the folder. It comes back when one of its sessions needs it."""
    await worktrees.clean_up(name)


@router.delete("/{name}/kept", status_code=204)
async def delete_kept_files(worktrees: WorktreesDep, name: str) -> None:
    """Deletes for good the files that a clean-up has kept."""
    await worktrees.delete_kept_files(name)
