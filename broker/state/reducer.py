"""Applies events to a session's state. It is pure, so a restart arrives at the state that the last server had."""

import json
from collections.abc import Iterable
from dataclasses import replace

from broker.protocol import events as e
from broker.state import outside_text
from broker.state.children import fold_children
from broker.state.repetition import Repetition
from broker.state.run import RunState
from broker.state.session import TITLE_LENGTH, JobState, QueuedMessage, State, Turn
from tools.common.text import one_line
from tools.skills.active import ActiveSkill

FINISHED_JOBS_KEPT = 20
GIT_ACTIONS_TOLD = 20


def fold(state: State, entries: Iterable[e.LogEntry]) -> State:
    for entry in entries:
        event = entry.event
        run = _fold_run(state, event)
        state = _fold_session(state, entry)
        state = replace(
            state,
            seq=entry.seq,
            is_watched=not event.unattended if isinstance(event, e.UserMessage) else state.is_watched,
            has_read_outside_text=outside_text.fold(state, event),
            has_read_workspace_text=outside_text.fold_workspace_text(state, event),
            own_words=outside_text.fold_own_words(state, event),
            turn=_fold_turn(state.turn, entry),
            queue=_fold_queue(state.queue, event),
            jobs=_fold_jobs(state, entry),
            children=fold_children(state.children, entry, is_stopped=state.is_stopped),
            last_sender=_fold_sender(state.last_sender, event),
            run=run,
            skills=_fold_skills(state.skills, event),
            spending=state.spending.plus(event) if isinstance(event, e.Charge) else state.spending,
            unattended=_fold_unattended(state.unattended, event),
            repetition=_fold_repetition(state, event),
            hooks=state.hooks.after(event),
        )
    return state


def _fold_session(state: State, entry: e.LogEntry) -> State:
    match event := entry.event:
        case e.SessionCreated():
            return replace(state, created_at=entry.at, active_at=entry.at, **dict(event))
        case e.Configured(mode="plan") if state.mode != "plan":
            return replace(state, mode_before_plan=state.mode, **event.settings)
        case e.TodosSet() | e.PlanReviewed():
            return replace(state, agenda=state.agenda.after(event))
        case e.Configured():
            return replace(state, **event.settings)
        case e.Filed():
            return replace(state, **event.model_dump(exclude_none=True))
        case e.Titled() if event.by == "person" or state.titled_by != "person":
            return replace(state, title=event.title, titled_by=event.by)
        case e.Forked() | e.Imported():  # The copied requests were paid for elsewhere.
            active_at = entry.at if isinstance(event, e.Forked) else state.active_at
            return replace(state, active_at=active_at, unread=False, spending=e.Spending())
        case e.Moved():
            placed = replace(state, workspace=event.workspace, project=None, branch=None, base=None)
            return replace(placed, active_at=entry.at, taken_screens=())
        case e.Seen():
            return replace(state, unread=False)
        case e.Purged():
            return replace(state, purged_at=entry.seq)
        case e.PrefixSet():
            return replace(state, prefix_at=entry.seq)
        case e.TurnStarted():
            return replace(state, active_at=entry.at, last_end=None, unread=False, archived=False)
        case e.UserMessage() if state.titled_by is None and event.text.strip():
            return replace(state, title=one_line(event.text, TITLE_LENGTH), titled_by="prompt")
        case e.AssistantMessage() if event.whole:
            return replace(state, answers=state.answers + 1, context_tokens=event.usage.total or state.context_tokens)
        case e.Answered(value="allow") if state.turn and any(
            asked.question == event.question and asked.kind == "spending" for asked in state.turn.questions
        ):
            return replace(state, unread=False, overspending_allowed=state.overspending_allowed | {event.question})
        case e.Question():
            return replace(state, unread=True, archived=False)
        case e.ScreenAwaited():
            return replace(state, archived=False)
        case e.Answered():
            return replace(state, unread=False)
        case e.TurnEnded():
            unread = event.reason != "aborted"
            return replace(state, active_at=entry.at, last_end=event, ended_in=entry.seq, unread=unread)
        case e.GitAction():
            return replace(state, untold_git=(*state.untold_git, event)[-GIT_ACTIONS_TOLD:])
        case e.GitReported():
            return replace(state, untold_git=())
        case e.ProfileSet():
            return replace(state, profile=event.profile)
        case e.Isolated():
            return replace(state, isolation=event)
        case e.Triggered():
            return replace(state, trigger=event.trigger)
        case e.RightsLimited():
            limited = replace(state, max_mode=event.mode, max_sandbox=event.sandbox)
            return replace(limited, chosen_mode=event.chosen_mode, chosen_sandbox=event.chosen_sandbox)
        case e.ChildUpdated():
            return _after_child_update(state, event)
        case e.Paused() | e.Resumed():  # A call that is under way goes on into a pause.
            return replace(state, interruptions=state.interruptions + 1)
        case e.ScreenTaken():
            taken = (*state.taken_screens, event.screen)
            return replace(state, taken_screens=taken, interruptions=state.interruptions + 1)
        case e.ScreenReturned():
            return replace(state, taken_screens=tuple(it for it in state.taken_screens if it != event.screen))
        case e.CompactionRequested():
            return replace(state, compaction_requested=True, compaction_keep=event.keep)
        case e.CompactionFailed() | e.AbortRequested():
            return replace(state, compaction_requested=False)
        case e.Compacted():
            return replace(
                state, compaction_requested=False, context_from=event.kept_from, context_tokens=event.tokens_after
            )
        case e.Rewound():
            return _rewind(replace(state, active_at=entry.at, restoring=entry.seq if event.restores else None), event)
        case e.Reverted():
            return replace(state, restoring=entry.seq)
        case e.Restored():
            return replace(state, restoring=None)
    return state


def _after_child_update(state: State, event: e.ChildUpdated) -> State:
    """Counts a child's new spending as the parent's own, and marks the parent while the child asks."""
    before = state.child(event.child)
    assert before
    spent = event.spending - before.spending
    allowed = state.overspending_allowed | set(event.overspending_allowed)
    was_answered = before.status == "asking" != event.status or allowed != state.overspending_allowed
    state = replace(
        state,
        spending=state.spending + spent,
        unattended=e.Spending() if was_answered else state.unattended + spent,
        overspending_allowed=allowed,
        turn=state.turn and replace(state.turn, children_spending=state.turn.children_spending + spent),
    )
    if event.status == "asking" and (before.status, before.step) != ("asking", event.step):
        return replace(state, unread=True, archived=False)
    return replace(state, unread=False) if was_answered and state.turn else state


def _fold_sender(sender: e.Sender | None, event: e.StoredEvent) -> e.Sender | None:
    return event.sender if isinstance(event, e.UserMessage) else None if isinstance(event, e.TurnStarted) else sender


def _fold_run(state: State, event: e.StoredEvent) -> RunState | None:
    if isinstance(event, e.UserMessage):
        return RunState(event.message or "", event.budget, state.spending) if event.budget else None
    return None if isinstance(event, e.TurnStarted) and state.is_stopped else state.run


def _rewind(state: State, event: e.Rewound) -> State:
    if event.title is not None and state.titled_by != "person":
        state = replace(state, title=event.title, titled_by="model" if event.title else None, answers=0)
    return replace(
        state,
        abandoned=event.abandoned,
        prefix_at=event.prefix_at,
        context_from=event.context_from,
        context_tokens=event.context_tokens,
        last_end=None,
        unread=False,
        skills=(),
        agenda=event.agenda,
    )


def _fold_turn(turn: Turn | None, entry: e.LogEntry) -> Turn | None:
    event = entry.event
    if isinstance(event, e.TurnStarted):
        return Turn(started_at=entry.at, begun_in=entry.seq, needs_reply=not event.only_compacts)
    if turn is None or isinstance(event, e.TurnEnded):
        return None
    turn = replace(turn, attempts=turn.attempts.after(entry))
    if isinstance(event, e.Charge):
        turn = replace(turn, spending=turn.spending.plus(event))
    match event:
        case e.UserMessage(skill=ActiveSkill() as skill) if skill.shell_lines or skill.approves:
            unprepared = (*turn.unprepared, (entry.seq, skill))
            return replace(turn, begun_in=entry.seq, needs_reply=True, unprepared=unprepared)
        case e.MessageBlocked():
            return replace(turn, unprepared=tuple(each for each in turn.unprepared if each[0] != event.sent_in))
        case e.SkillPrepared():
            done = next((each for each in turn.unprepared if each[1].name == event.name), None)
            unprepared = tuple(each for each in turn.unprepared if each is not done)
            return replace(turn, unprepared=unprepared, approved=(*turn.approved, *event.approved))
        case e.UserMessage():
            return replace(turn, begun_in=entry.seq, needs_reply=True)
        case e.Notice(job=str()) | e.ChildReported() | e.Corrected() | e.HooksEnded(resumes=True):
            return replace(turn, needs_reply=True)
        case e.AssistantMessage() if event.whole:
            return replace(
                turn,
                needs_reply=bool(event.calls),
                asked_in=entry.seq,
                calls=event.calls,
                calls_cut_off=event.stop == "length",
                crashes=0,
            )
        case e.ToolStarted():
            return replace(turn, started=turn.started | {event.call})
        case e.ToolResult():
            return _close_call(turn, event)
        case e.Question():
            answers = {asked: value for asked, value in turn.answers.items() if asked != event.question}
            return replace(turn, questions=(*turn.questions, event), answers=answers)
        case e.Answered():
            still_open = tuple(asked for asked in turn.questions if asked.question != event.question)
            answers = {**turn.answers, event.question: event.value}
            reasons = {**turn.reasons, event.question: event.reason} if event.reason else turn.reasons
            return replace(turn, questions=still_open, answers=answers, reasons=reasons)
        case e.TrustSkipped():
            return replace(turn, answers={**turn.answers, event.question: "skipped"})
        case e.ScreenAwaited():
            return replace(turn, awaited_screens={**turn.awaited_screens, event.call: event.screen})
        case e.ScreenReturned():
            awaited = {call: screen for call, screen in turn.awaited_screens.items() if screen != event.screen}
            return replace(turn, awaited_screens=awaited)
        case e.Paused() | e.Resumed():
            return replace(turn, paused=isinstance(event, e.Paused))
        case e.AbortRequested():
            return replace(turn, aborting=True, questions=())
        case e.Suspended():
            return replace(turn, suspended=True)
        case e.Recovered():
            return replace(turn, suspended=False, crashes=turn.crashes + event.suspect)
        case e.Compacted():
            return replace(turn, crashes=0)
    return turn


def _close_call(turn: Turn, result: e.ToolResult) -> Turn:
    return replace(
        turn,
        calls=tuple(call for call in turn.calls if call.id != result.call),
        started=turn.started - {result.call},
        questions=tuple(asked for asked in turn.questions if asked.call != result.call),
        awaited_screens={call: screen for call, screen in turn.awaited_screens.items() if call != result.call},
        crashes=0,
    )


def _fold_unattended(spent: e.Spending, event: e.StoredEvent) -> e.Spending:
    match event:
        case e.UserMessage() | e.MessageQueued() | e.CompactionRequested() | e.Resumed() | e.Forked() | e.Imported():
            return e.Spending()
        case e.Answered() if event.value != "withdrawn":
            return e.Spending()
    return spent.plus(event) if isinstance(event, e.Charge) else spent


def _fold_repetition(state: State, event: e.StoredEvent) -> Repetition:
    """Tracks repeated calls. The count spans turns, since the end of a job starts a new one."""
    repetition = state.repetition
    match event:
        case e.UserMessage() | e.Rewound() | e.TurnEnded(reason="aborted" | "error"):
            return Repetition()
        case e.Notice(job=None):
            return repetition.warned()
        case e.ToolResult() if state.turn and event.details.get("job") != event.call:  # A job counts when it ends.
            for call in (call for call in state.turn.calls if call.id == event.call):
                # The path of a long output has the call's id in it. A picture's name follows from its content.
                result = event.text.replace(event.call, "") + "".join(picture.name for picture in event.pictures)
                attempt = _without_job_ids(state, json.dumps([call.name, call.arguments], sort_keys=True))
                command = str(call.arguments.get("command", ""))
                return repetition.after(attempt, _without_job_ids(state, result), command, has_failed=event.is_error)
        case e.JobEnded(stopped=False):
            for start in (job.start for job in state.jobs if (job.start.job, job.start.by) == (event.job, "agent")):
                output = _without_job_ids(state, event.output)
                return repetition.after(start.command, output, start.command, has_failed=event.is_error)
    return repetition


def _without_job_ids(state: State, text: str) -> str:
    """Puts each job's command in place of its id, so that two runs of one command look the same."""
    for job in state.jobs:
        text = text.replace(job.start.job, job.start.command[:200])
    return text


def _fold_queue(queue: tuple[QueuedMessage, ...], event: e.StoredEvent) -> tuple[QueuedMessage, ...]:
    match event:
        case e.MessageQueued():
            return (
                *queue,
                QueuedMessage(
                    event.message,
                    event.text,
                    event.delivery,
                    event.attachments,
                    event.skill,
                    event.unattended,
                    event.sender,
                    event.budget,
                ),
            )
        case e.MessageEdited():
            return tuple(
                replace(each, text=event.text, skill=event.skill, is_being_edited=False)
                if each.id == event.message
                else each
                for each in queue
            )
        case e.MessageHeld():
            return tuple(replace(each, is_being_edited=True) if each.id == event.message else each for each in queue)
        case e.MessageWithdrawn() | e.UserMessage():
            return tuple(each for each in queue if each.id != event.message)
        case e.MessageReleased():
            return tuple(each.released(event.message) for each in queue)
        case e.AbortRequested() | e.TurnEnded(reason="error"):
            return tuple(replace(each, held=True) for each in queue)
    return queue


def _fold_skills(skills: tuple[ActiveSkill, ...], event: e.StoredEvent) -> tuple[ActiveSkill, ...]:
    match event:
        case e.TurnStarted(continues=False):
            return ()
        case e.UserMessage() | e.SkillLoaded() if event.skill and event.skill not in skills:
            return (*skills, event.skill)
    return skills


def _fold_jobs(state: State, entry: e.LogEntry) -> tuple[JobState, ...]:
    jobs = state.jobs
    match event := entry.event:
        case e.JobStarted():
            forgotten = [job for job in jobs if job.outcome and not job.untold][:-FINISHED_JOBS_KEPT]
            return (*(job for job in jobs if job not in forgotten), JobState(event, entry.at, entry.seq))
        case e.JobEnded():
            ended = [job for job in jobs if job.start.job == event.job]
            if not all(state.is_live(job.seq) for job in ended):  # The model knows nothing of it.
                return tuple(replace(job, outcome=event.outcome) if job in ended else job for job in jobs)
            should_wake = not (event.stopped or state.is_stopped)
            return tuple(
                replace(job, outcome=event.outcome, untold=event, wakes=should_wake and job.start.by == "agent")
                if job.start.job == event.job
                else job
                for job in jobs
            )
        case e.ToolResult(details={"job": str(read), "read_to": int(), "outcome": outcome}) if outcome != "running":
            # The model has read the job's end itself, so no notice repeats it.
            return tuple(replace(job, untold=None, wakes=False) if job.start.job == read else job for job in jobs)
        case e.Notice():
            return tuple(replace(job, untold=None, wakes=False) if job.start.job == event.job else job for job in jobs)
        case e.AbortRequested() | e.TurnEnded(reason="error"):
            return tuple(replace(job, wakes=False) for job in jobs)
        case e.Rewound():
            return tuple(job if state.is_live(job.seq) else replace(job, untold=None, wakes=False) for job in jobs)
    return jobs
