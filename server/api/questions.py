"""Lists the questions that wait for the person."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.protocol import events as e
from server.dependencies import InboxDep

router = APIRouter()


class OpenQuestion(e.Question, frozen=True):
    session: str = Field(description="The session to send the `answer` to.")


class QuestionList(BaseModel):
    questions: list[OpenQuestion]


@router.get("/api/questions")
async def list_questions(inbox: InboxDep) -> QuestionList:
    """Lists the open questions, approvals and plans of all sessions and sub-agents, the longest waiting first."""
    states = [waiting.state for waiting in await inbox.waiting()]
    return QuestionList(
        questions=[OpenQuestion(session=it.id, **dict(asked)) for it in states for asked in it.running_turn.questions]
    )
