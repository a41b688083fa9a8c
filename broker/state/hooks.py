"""Tracks which hooks have run, so that none runs twice for one occasion."""

from dataclasses import dataclass, field, replace

from broker.protocol import events as e

SUMMARY = "summary"
"""The occasion before a summary."""


@dataclass(frozen=True)
class HookProgress:
    occasions: dict[str, e.HooksStarted | e.HooksEnded] = field(default_factory=dict)
    """Those since the model's last answer. No earlier one can come up again."""
    background: tuple[e.HookRun, ...] = ()
    """The runs that nothing waits for, until their outcome is logged under their process's id."""
    returns: int = 0
    """How often hooks have sent the agent back to work since the turn's last message."""
    halt: str | None = None

    def after(self, event: e.StoredEvent) -> "HookProgress":
        match event:
            case e.HooksStarted():
                background = (*self.background, *(run for run in event.runs if run.background))
                return replace(self, occasions={**self.occasions, event.occasion: event}, background=background)
            case e.HooksEnded():
                return HookProgress(
                    occasions={**self.occasions, event.occasion: event},
                    background=tuple(run for run in self.background if run.process != event.occasion),
                    returns=self.returns + event.resumes,
                    halt=self.halt or event.halt,
                )
            case e.UserMessage() if self.returns:
                return replace(self, returns=0)
            case e.AssistantMessage(whole=True) | e.Rewound() if self.occasions:
                return replace(self, occasions={})
            case e.CompactionRequested() | e.Compacted() if SUMMARY in self.occasions:
                return replace(self, occasions={key: it for key, it in self.occasions.items() if key != SUMMARY})
            case e.TurnEnded():  # A message whose check was cut short has to be checked before a later turn sends it.
                ended = {key: it for key, it in self.occasions.items() if isinstance(it, e.HooksEnded)}
                return HookProgress({key: it for key, it in ended.items() if key != SUMMARY}, self.background)
        return self
