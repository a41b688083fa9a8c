"""Moves queued messages and the results of jobs and children into the conversation, between two requests."""

from broker.log.journal import Journal
from broker.protocol import events as e
from broker.state.session import JobState, QueuedMessage, State
from tools.common.text import shorten
from tools.common.untrusted import fence

REPEATING = (
    "You keep repeating the same calls, and nothing new comes of them. Try something else, or tell the person what is "
    "in the way. To wait for something, use one command that loops until it is there, or end your turn: you are told "
    "when a job ends. If you go on repeating yourself, you will be stopped."
)


async def admit(journal: Journal) -> None:
    await journal.record(arrivals)


async def warn_of_repeating(journal: Journal) -> None:
    await journal.append(e.Notice(text=REPEATING))


def arrivals(state: State) -> list[e.StoredEvent]:
    """Returns the events that may enter now: a new turn, or during one its steering messages and ended jobs."""
    ready = state.ready_messages
    if state.turn is None:
        return open_turn(state, ready[0] if ready else None) if state.has_news else []
    steering = [_message(each) for each in ready if each.delivery == "steer"]
    if state.turn.needs_reply or steering or state.is_woken:
        return [*notices(state), *steering]
    return []


def open_turn(state: State, message: QueuedMessage | None) -> list[e.StoredEvent]:
    return [e.TurnStarted(continues=message is None), *notices(state), *([_message(message)] if message else [])]


def _message(waiting: QueuedMessage) -> e.UserMessage:
    return e.UserMessage(
        text=waiting.text,
        message=waiting.id,
        attachments=waiting.attachments,
        skill=waiting.skill,
        unattended=waiting.unattended,
        sender=waiting.sender,
        budget=waiting.budget,
    )


def notices(state: State) -> list[e.StoredEvent]:
    of_jobs = (e.Notice(text=_news(job, job.untold), job=job.start.job) for job in state.jobs if job.untold)
    of_children = (
        e.ChildReported(child=child.id, description=child.start.description, report=end.report)
        for child in state.children
        for end in child.untold
    )
    of_git = "\n".join(map(_git_news, state.untold_git))
    return [*of_jobs, *of_children, *([e.GitReported(text=of_git)] if of_git else [])]


def _git_news(done: e.GitAction) -> str:
    return {
        "commit": f"The person made the commit {done.commit[:12]}: {done.subject}",
        "merge": f"The person merged {done.branch} into {done.target}. Read its files again before you change them.",
        "push": f"The person pushed {done.branch} to {done.target}.",
        "pull_request": f"The person pushed {done.branch}, and opened the pull request {done.url}",
    }[done.action]


def _news(job: JobState, end: e.JobEnded) -> str:
    subject = "The person ran a command" if job.start.by == "person" else f"Background job {end.job} has ended"
    subject = f"/{job.start.skill} ran a command" if job.start.skill else subject
    output = fence("output", end.output if end.unread is None else end.unread or "(no new output)")
    return f"{subject} ({end.outcome}): {shorten(job.start.command, 2000)}\n{output}"
