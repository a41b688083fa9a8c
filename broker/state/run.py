"""Follows what a run has spent of its budget."""

from dataclasses import dataclass

from broker.protocol import events as e


@dataclass(frozen=True)
class RunState:
    """The work that a schedule's or a webhook's message began. It lasts until the next message or a retry."""

    message: str
    budget: e.RunBudget
    spent_before: e.Spending

    def overrun(self, spending: e.Spending) -> str | None:
        """Returns why the run may make no further request, given all that its session has spent."""
        spent = spending - self.spent_before
        if spent.cost >= self.budget.dollars:
            limit = f"${self.budget.dollars:g}"
        elif spent.requests >= self.budget.requests:
            limit = f"{self.budget.requests:,} request{'s' * (self.budget.requests > 1)}"
        else:
            return None
        return f"The run has used up its budget of {limit}, and was stopped. If you try again, it goes on without one."
