"""Defines the events about plans and the checklist."""

from pydantic import BaseModel, Field

from broker.protocol.events.base import EventTraits, Mode, StoredEvent
from tools.common.text import Text, shorten
from tools.planning import MAX_TODOS, NOBODY_REVIEWS, Todo


class TodosSet(StoredEvent, frozen=True):
    """The checklist was replaced."""

    type = "todos_set"
    traits = EventTraits(copied=("items",), to_model=False, shown=False, searched=())

    items: tuple[Todo, ...] = Field(max_length=MAX_TODOS)


class PlanReviewed(StoredEvent, frozen=True):
    """A plan was approved, or sent back. The result of the `plan` call follows."""

    type = "plan_reviewed"
    traits = EventTraits(
        copied=("text", "is_approved", "is_edited", "comment", "mode"),
        to_model=True,
        shown=True,
        searched=("text", "comment"),
    )

    text: Text = Field(description="The plan, with the person's edits.")
    is_approved: bool
    is_edited: bool = False
    comment: Text = ""
    mode: Mode | None = Field(default=None, description="The mode after an approval, if none could change before.")

    @property
    def model_text(self) -> str:
        if self.comment == NOBODY_REVIEWS:
            return NOBODY_REVIEWS
        if self.is_approved and self.mode in ("plan", "read_only"):
            parts = ["The person approved the plan. This session may still change nothing, so report it and stop."]
        elif self.is_approved:
            parts = ["The person approved the plan. The planning is over, and you may make changes: carry it out."]
        else:
            parts = ["The person has not approved the plan. Go by what they say, or ask what should change."]
        if self.comment:
            parts.append(f"They said: {self.comment}")
        if self.is_edited:
            parts.append(f"They edited it, and their version replaces yours:\n\n{self.text}")
        return "\n\n".join(parts)


class Agenda(BaseModel, frozen=True):
    """The plans and the checklist, as one branch of the log leaves them."""

    todos: tuple[Todo, ...] = Field(default=(), max_length=MAX_TODOS)
    approved: PlanReviewed | None = None
    draft: PlanReviewed | None = Field(default=None, description="A later plan, which was sent back.")

    def after(self, event: StoredEvent) -> "Agenda":
        match event:
            case TodosSet():
                return self.model_copy(update={"todos": event.items})
            case PlanReviewed(is_approved=True):
                return self.model_copy(update={"approved": event, "draft": None})
            case PlanReviewed():
                return self.model_copy(update={"draft": event})
        return self

    def for_summary(self, size: int) -> str:
        """Returns what the model gets beside a summary, within about `size` bytes. Short parts stay whole."""
        parts = []
        if self.approved:
            heading = "The person approved this plan, which ended the planning. It holds unless they changed course:"
            parts.append(_with_comment(heading, self.approved))
        if self.draft:
            parts.append(_with_comment("The person has not approved this latest plan:", self.draft))
        if self.todos:
            parts.append("\n".join(["Your todo list:", *(f"- [{item.status}] {item.text}" for item in self.todos)]))
        fitted = {}
        for place, part in enumerate(sorted(parts, key=len)):
            share = max(200, size // (len(parts) - place))
            fitted[part] = shorten(part, share * len(part) // len(part.encode()))
            size -= len(fitted[part].encode())
        return "\n\n".join(fitted[part] for part in parts)


def _with_comment(heading: str, plan: PlanReviewed) -> str:
    return f"{heading}\n{plan.text}" + (f"\nThey said of it: {plan.comment}" if plan.comment else "")
