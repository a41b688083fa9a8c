"""Decides which events a command adds to the log, as a pure function of the session's state."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, assert_never

from broker.agent import plans
from broker.agent.approvals import withdrawn
from broker.agent.inbox import open_turn
from broker.agent.jobs import MAX_RUNNING_JOBS, TOO_MANY_JOBS
from broker.agent.screens import hand_back, take_over
from broker.agent.undo import require_idle
from broker.errors import ConflictError, ForbiddenError, NotFoundError, RequestError
from broker.permissions.modes import narrower, narrower_sandbox
from broker.permissions.spending import BACKSTOP_QUESTION
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.state.folder import job_id_for
from broker.state.session import QueuedMessage, State
from tools.base.result import Artifact
from tools.skills.active import ActiveSkill

MAX_WAITING_MESSAGES = 50

Right = TypeVar("Right", e.Mode, e.Sandbox)


def decide(
    state: State,
    command: c.Command,
    attachments: tuple[Artifact, ...] = (),
    skill: ActiveSkill | None = None,
    covered_questions: Sequence[str] = (),
    default_mode: e.Mode = "ask",
) -> Sequence[e.StoredEvent]:
    """Returns the command's events, or none if it would change nothing. Raises RequestError.

    `covered_questions` are the approvals that an answer's new rule makes needless.
    """
    turn = state.turn
    match command:
        case c.Send():
            return _send(state, command, attachments, skill)
        case c.EditMessage():
            _require_waiting(state, command.message)
            return [e.MessageEdited(message=command.message, text=command.text, skill=skill)]
        case c.HoldMessage():
            _require_waiting(state, command.message)
            return [e.MessageHeld(message=command.message)]
        case c.WithdrawMessage():
            _require_waiting(state, command.message)
            return [e.MessageWithdrawn(message=command.message)]
        case c.ReleaseMessage():
            is_held = any(each.released(command.message) != each for each in state.queue)
            return [e.MessageReleased(message=command.message)] if is_held else []
        case c.Abort():
            return [] if state.status == "idle" or (turn and turn.aborting) else [e.AbortRequested()]
        case c.Pause():
            return [e.Paused()] if (turn or state.running_children) and not state.is_paused else []
        case c.Resume():
            return [e.Resumed()] if state.is_paused else []
        case c.Retry():
            if state.last_end is None or state.last_end.reason == "done":
                raise ConflictError("nothing_to_retry", "Only a turn that failed or was stopped can be tried again.")
            return [e.TurnStarted(continues=True)]
        case c.GiveUp():
            return [e.QuotaWaitEnded(gave_up=True)] if turn and turn.attempts.quota_wait else []
        case c.AnswerCommand():
            return _answer(state, command, covered_questions, default_mode)
        case c.ClearTodos():
            return [e.TodosSet(items=())] if state.agenda.todos else []
        case c.Configure():
            return _configure(state, command)
        case c.Compact():
            return [] if state.compaction_requested else [e.CompactionRequested(keep=command.keep.strip())]
        case c.Rewind() | c.Revert():  # Their events take reading to work out, which agent/undo.py does.
            require_idle(state)
            return []
        case c.UndoMemory():  # It changes a file first, which memory/session.py does.
            return []
        case c.Shell():
            if len(state.running_jobs) >= MAX_RUNNING_JOBS:
                raise ConflictError("too_many_jobs", TOO_MANY_JOBS)
            return [e.JobStarted(job=job_id_for(command.id), command=command.command, by="person")]
        case c.StopJob():
            if not any(job.start.job == command.job for job in state.jobs):
                raise NotFoundError("There is no such job.")
            return []
        case c.TakeOver():
            return take_over(state, command.screen)
        case c.HandBack():
            return hand_back(state, command.screen)
        case c.MarkSeen():
            return [e.Seen()] if state.unread else []
    assert_never(command)


def _send(
    state: State, command: c.Send, attachments: tuple[Artifact, ...], skill: ActiveSkill | None
) -> Sequence[e.StoredEvent]:
    if not (command.text.strip() or attachments):
        raise RequestError("invalid", "The message is empty.")
    delivery: e.Delivery = "steer" if command.type == "steer" else "follow_up"
    return receive(state, QueuedMessage(command.id, command.text, delivery, attachments, skill, command.unattended))


def receive(state: State, message: QueuedMessage) -> Sequence[e.StoredEvent]:
    """Returns the events that start a turn with a message, or else queue it. Raises ConflictError."""
    if state.status == "idle":
        return open_turn(state, message)
    if len(state.queue) >= MAX_WAITING_MESSAGES:
        raise ConflictError("queue_full", f"{MAX_WAITING_MESSAGES} messages are waiting already. Withdraw one first.")
    # The backstop only waits for a word from the person. Left open, it would hold their message back.
    is_steering = (message.delivery, message.sender) == ("steer", "person")
    questions = state.turn.questions if state.turn and is_steering else ()
    outdated = [it.question for it in questions if it.kind == "spending" and it.question.startswith(BACKSTOP_QUESTION)]
    return [
        e.MessageQueued(
            message=message.id,
            text=message.text,
            delivery=message.delivery,
            attachments=message.attachments,
            skill=message.skill,
            unattended=message.unattended,
            sender=message.sender,
            budget=message.budget,
        ),
        *(e.Answered(question=id, value="withdrawn") for id in outdated),
        *(plans.withdrawn(state) if is_steering else ()),
    ]


def limit_rights(state: State, mode: e.Mode, sandbox: e.Sandbox) -> Sequence[e.StoredEvent]:
    """Returns the events that hold a session to new limits. One that had all that it could have still does."""
    if (mode, sandbox) == (state.max_mode, state.max_sandbox):
        return []
    limits = e.RightsLimited(
        mode=mode,
        sandbox=sandbox,
        chosen_mode=_chosen(state.mode, state.max_mode, state.chosen_mode, narrower),
        chosen_sandbox=_chosen(state.sandbox, state.max_sandbox, state.chosen_sandbox, narrower_sandbox),
    )
    change = c.Configure(
        id="limit",
        type="configure",
        mode=narrower(limits.chosen_mode or mode, mode),
        sandbox=narrower_sandbox(limits.chosen_sandbox or sandbox, sandbox),
    )
    return [limits, *_configure(replace(state, max_mode=mode, max_sandbox=sandbox), change)]


def _chosen(now: Right, limit: Right, earlier: Right | None, lower: Callable[[Right, Right], Right]) -> Right | None:
    """Returns what the person has lowered a mode or a sandbox to, even if the limit has since gone below that."""
    if earlier and lower(earlier, limit) == now:
        return earlier
    return None if now == limit else now


def _configure(state: State, command: c.Configure) -> Sequence[e.StoredEvent]:
    mode, sandbox = command.mode or state.mode, command.sandbox or state.sandbox
    if narrower(mode, state.max_mode) != mode or narrower_sandbox(sandbox, state.max_sandbox) != sandbox:
        if state.trigger:
            raise ForbiddenError(f"A run cannot have more rights than its {state.trigger.kind}. A fork of it can.")
        raise ForbiddenError("A sub-agent cannot have more rights than its parent and its kind allow.")
    wishes = {name: value for name, value in command if name in e.Configured.model_fields and value}
    changed = {name for name, value in e.Configured(**wishes).settings.items() if getattr(state, name) != value}
    outdated = withdrawn(state) if changed & {"mode", "sandbox"} else []
    if "model" in changed and state.turn:  # The question may have been about the other model's price.
        asked = [each.question for each in state.turn.questions if each.kind == "spending"]
        outdated += [e.Answered(question=id, value="withdrawn") for id in asked]
    return [e.Configured(**wishes), *outdated] if changed else []


def _require_waiting(state: State, message: str) -> None:
    if not any(each.id == message for each in state.queue):
        raise ConflictError("not_waiting", "That message is no longer waiting: it was sent or withdrawn.")


def _answer(
    state: State, command: c.AnswerCommand, covered_questions: Sequence[str], default_mode: e.Mode
) -> Sequence[e.StoredEvent]:
    questions = state.turn.questions if state.turn else ()
    question = next((each for each in questions if each.question == command.question), None)
    if question is None:
        raise ConflictError("not_open", "That question is not open: it has been answered, or its turn has ended.")
    if question.kind != "ask" and command.value not in ("allow", "deny"):
        raise RequestError("invalid", "The answer to this question is `allow` or `deny`.")
    answered = e.Answered(question=command.question, value=command.value, reason=(command.reason or "").strip() or None)
    if question.kind == "plan":
        return [answered, *plans.reviewed(state, question, command, default_mode), *withdrawn(state)]
    if (question.kind, command.value) == ("spending", "deny"):
        return [answered, e.AbortRequested()]
    others = [each.question for each in questions if each is not question and each.question in covered_questions]
    return [answered, *(e.Answered(question=id, value="withdrawn") for id in others)]
