"""Tells the model of a session in a worktree what is different there."""

from broker.protocol.setup import PromptText
from broker.state.session import State
from broker.workspaces.worktrees.planning import PORTS_EACH
from broker.workspaces.worktrees.service import Worktrees


async def briefing(worktrees: Worktrees, state: State) -> list[PromptText]:
    worktree = await worktrees.at(state.workspace)
    if worktree is None:
        return []
    began = "It began with committed files only"
    if worktree.carried:
        began = "It has your parent's uncommitted changes: commit only files that you change. It lacks ignored files"
    text = (
        f"The workspace is a git worktree of {state.project_folder}, on the branch {worktree.branch}. Work only here, "
        "and stay on that branch: the person merges it. The stash is shared, so commit instead. "
        f"{began}, so install dependencies "
        "when you need them. Other copies may be running: give servers the ports "
        f"{worktree.port}-{worktree.port + PORTS_EACH - 1}."
    )
    return [PromptText("Worktree", text)]
