"""Reports a session's git status, and commits, merges, pushes and opens pull requests."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from broker.protocol.events import GitAction
from broker.sessions.git.actions import CommitRequest
from broker.state.session import State
from broker.workspaces.git.status import Distance, FileState
from server.dependencies import GitActionsDep, GitDep, QueriesDep
from tools.common.text import Text, valid

MESSAGE_LENGTH = 20_000

Line = Annotated[Text, Field(min_length=1, max_length=250, pattern=r"^[^\r\n]*$")]
Paths = Annotated[list[Text] | None, Field(description="From the workspace. By default, the session's changes.")]
Address = Annotated[Text | None, Field(description="Refuses unless the push goes to this address.")]

router = APIRouter(prefix="/api/sessions/{id}/git")


class BranchDistance(BaseModel):
    name: str
    ahead: int
    behind: int


class RepositoryStatus(BaseModel):
    branch: str | None = Field(description="Null while the head is detached.")
    head: str | None = Field(description="Null until the first commit.")
    files: dict[str, FileState] = Field(description="What is uncommitted, by its path from the workspace.")
    base: BranchDistance | None
    upstream: BranchDistance | None


class GitIdentity(BaseModel, extra="forbid"):
    name: Line
    email: Line


class CommitFiles(BaseModel, extra="forbid"):
    paths: Paths = None


class NewCommit(CommitFiles):
    message: Text = Field(max_length=MESSAGE_LENGTH)
    identity: GitIdentity | None = Field(default=None, description="Is saved in the repository's settings.")

    def as_request(self) -> CommitRequest:
        identity = (self.identity.name, self.identity.email) if self.identity else None
        return CommitRequest(self.message, self.paths, identity)


class SuggestedMessage(BaseModel):
    message: str | None = Field(description="Null if the model cannot be asked, as at a spending cap.")


class NewMerge(BaseModel, extra="forbid"):
    into: Line | None = Field(default=None, description="By default, the branch that it came from.")
    commit: NewCommit | None = Field(default=None, description="Is made first, unless the merge could not follow.")
    leave_uncommitted: bool = False


class NewPush(BaseModel, extra="forbid"):
    address: Address = None


class NewPullRequest(NewPush):
    title: Line
    body: Text = Field(default="", max_length=MESSAGE_LENGTH)


async def _state(queries: QueriesDep, id: str) -> State:
    return await queries.state(id)


StateDep = Annotated[State, Depends(_state)]


@router.get("")
async def git_status(git: GitDep, state: StateDep) -> RepositoryStatus:
    status = await git.status(state)
    return RepositoryStatus(
        branch=status.branch and valid(status.branch),
        head=status.head,
        files={valid(path): kind for path, kind in status.files.items()},
        base=_described(status.base),
        upstream=_described(status.upstream),
    )


@router.post("/message")
async def suggest_commit_message(actions: GitActionsDep, state: StateDep, body: CommitFiles) -> SuggestedMessage:
    """Asks the session's model, at the session's cost."""
    return SuggestedMessage(message=await actions.suggest_message(state, body.paths))


@router.post("/commit")
async def commit(actions: GitActionsDep, state: StateDep, body: NewCommit) -> GitAction:
    return await actions.commit(state, body.as_request())


@router.post("/merge")
async def merge(actions: GitActionsDep, state: StateDep, body: NewMerge) -> GitAction:
    first = body.commit.as_request() if body.commit else None
    return await actions.merge(state, body.into, first=first, leave_uncommitted=body.leave_uncommitted)


@router.post("/push")
async def push(actions: GitActionsDep, state: StateDep, body: NewPush) -> GitAction:
    return await actions.push(state, body.address)


@router.post("/pull-request")
async def open_pull_request(actions: GitActionsDep, state: StateDep, body: NewPullRequest) -> GitAction:
    return await actions.open_pull_request(state, body.title, body.body, body.address)


def _described(distance: Distance | None) -> BranchDistance | None:
    return BranchDistance(name=distance.name, ahead=distance.ahead, behind=distance.behind) if distance else None
