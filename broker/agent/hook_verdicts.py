"""Describes an occasion for hooks, and turns their outcomes into events, by the rules of its kind."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from broker.hooks.calls import HookedCall
from broker.hooks.definitions import Hook
from broker.hooks.outcomes import MAX_CHARACTERS, HookOutcome
from broker.protocol import events as e
from broker.state.session import State
from tools.common.text import one_line, shorten

MAX_RETURNS = 8
GAVE_UP = f"It has sent the agent back to work {MAX_RETURNS} times, so the turn ends although it still objects"

Labelled = Sequence[tuple[str, HookOutcome]]


@dataclass(frozen=True)
class Occasion:
    key: str
    """Tells it from the others since the model's last answer."""
    event: str
    fields: dict[str, Any] = field(default_factory=dict)
    subject: str = ""
    """What a matcher is compared with, unless it is about a call."""
    call: HookedCall | None = None
    message: int = 0
    """The seq of the message that it is about."""
    may_change_files: bool = True

    @property
    def names(self) -> Sequence[str]:
        return self.call.names if self.call else [self.subject]

    def fires(self, hook: Hook) -> bool:
        """Says whether a hook is for this occasion. It may look at the disk."""
        if hook.event != self.event or hook.first_match(self.names) is None:
            return False
        return not (hook.condition and self.call) or self.call.meets(hook.condition)


def agent_type(state: State) -> str:
    """Returns a sub-agent's kind. The general one goes by the name that Claude Code has for it."""
    kind = state.profile.kind if state.parent and state.profile else ""
    return "general-purpose" if kind == "general" else kind


def conclude(occasion: Occasion, outcomes: Labelled, state: State) -> tuple[e.HooksEnded, list[e.StoredEvent]]:
    """Returns the decision of an occasion's hooks, and the events for the model and the person that go with it."""
    others: list[e.StoredEvent] = [report for label, it in outcomes for report in reports(label, it)]
    told = [e.HookFeedback(label=label, text=it.context) for label, it in outcomes if it.context]
    objections = [e.HookFeedback(label=label, text=it.refusal) for label, it in outcomes if it.refusal]
    refusal = "\n".join(f"{it.label}: {it.text}" for it in objections) or None
    halt = next((f"The {label} stopped the turn: {it.halt}" for label, it in outcomes if it.halt), None)
    decision: dict[str, Any] = {"halt": halt}
    match occasion.event:
        case "PreToolUse":
            decision |= {"refusal": refusal} if refusal else _on_a_call(occasion, outcomes, told)
        case "UserPromptSubmit" if reason := refusal or halt:
            told = []
            others.append(e.MessageBlocked(sent_in=occasion.message, reason=reason))
            turn = state.running_turn
            if occasion.message == turn.begun_in and not turn.asked_in:  # The turn has nothing else to do.
                decision["halt"] = "A hook blocked the message."
        case "PreCompact":
            decision, told = {"refusal": refusal}, []
        case "Stop" | "SubagentStop":
            told, is_over = [*objections, *told], state.hooks.returns >= MAX_RETURNS
            decision = {"resumes": bool(told) and not (halt or is_over)}
            others += [e.HookReported(label=label, text=it.halt) for label, it in outcomes if it.halt]
            if not decision["resumes"]:
                gave_up = [e.HookReported(label=it.label, text=f"{GAVE_UP}: {it.text}", is_error=True) for it in told]
                others, told = [*others, *([] if halt else gave_up)], []
        case "PostToolUse" | "PostToolUseFailure":
            told = [*objections, *told]
        case _:  # A start cannot be refused.
            others += [e.HookReported(label=it.label, text=it.text, is_error=True) for it in objections]
    return e.HooksEnded(occasion=occasion.key, **decision), [*others, *told]


def reports(label: str, outcome: HookOutcome) -> Iterator[e.HookReported]:
    if outcome.failure:
        yield e.HookReported(label=label, text=f"Failed: {outcome.failure}", is_error=True)
    if outcome.message:
        yield e.HookReported(label=label, text=outcome.message)


def _on_a_call(occasion: Occasion, outcomes: Labelled, told: list[e.HookFeedback]) -> dict[str, Any]:
    """Decides on a call that no hook refused, and adds to `told` what was rewritten. An `allow` changes nothing."""
    assert occasion.call
    doubts = [f"The {label} asks you: {it.doubt}" for label, it in outcomes if it.doubt]
    doubts += [
        f"The {label} did not check this: {one_line(it.failure, 300)}" for label, it in outcomes if it.is_undecided
    ]
    own = dict(occasion.call.arguments)
    changes: dict[str, Any] = {}
    for label, outcome in outcomes:
        try:
            arguments = occasion.call.arguments_for(outcome.updated_input or {})
        except ValueError as error:
            doubts.append(f"The {label} failed: {error}.")
            continue
        if changed := {name: value for name, value in arguments.items() if value != own.get(name)}:
            changes |= changed
            text = f"It changed the arguments of {occasion.call.tool} to {json.dumps(changed, ensure_ascii=False)}"
            told.append(e.HookFeedback(label=label, text=shorten(text, MAX_CHARACTERS)))
    return {"doubt": "\n".join(doubts) or None, "arguments": own | changes if changes else None}
