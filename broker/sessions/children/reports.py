"""Describes a child for its parent: its present step, and its report once it has finished."""

from broker.log import transcript
from broker.protocol import events as e
from broker.state.children import ChildState
from broker.state.session import State
from broker.store import Store
from tools.common.text import one_line, shorten
from tools.common.untrusted import fence

STEP_CHARACTERS = 120
ANSWER_CHARACTERS = 40_000
LATEST_TURNS = 5
LATEST_MESSAGES = 20
DELETED = "The person deleted the sub-agent {id} before it had finished."


def update_for(child: State) -> e.ChildUpdated:
    """Returns what a parent should know of its child now."""
    questions = child.turn.questions if child.turn else ()
    asking = next((each for each in child.running_children if each.status == "asking"), None)
    facts = {"child": child.id, "spending": child.spending, "overspending_allowed": sorted(child.overspending_allowed)}
    if questions or asking:
        text = questions[0].text if questions else asking.step if asking else ""
        facts |= {"status": "asking", "step": one_line(text.replace("\n", ": ", 1), STEP_CHARACTERS)}
    else:
        facts |= {"status": "paused" if child.status == "waiting" else child.status, "step": _step(child)}
    return e.ChildUpdated.model_validate(facts)


def _step(child: State) -> str:
    if not (child.turn and child.turn.calls):
        return ""
    call = child.turn.calls[0]
    subject = next((value for value in call.arguments.values() if isinstance(value, str)), "")
    return one_line(f"{call.name} {subject}", STEP_CHARACTERS)


async def report_of(store: Store, child: State, known: ChildState) -> str:
    """Returns what the parent's model is told of the turns that a child has ended since its last report."""
    after = known.reported_to
    end = (child.ended_in > after and child.last_end) or e.TurnEnded(reason="aborted")
    outcome = {"done": "has finished.", "aborted": "was stopped.", "error": f"has failed: {end.message}"}[end.reason]
    lines = [f"The sub-agent {child.id} ({one_line(child.title, 80)}) {outcome}"]
    if known.start.is_elsewhere:
        lines.append(f"It worked on {child.machine}, in {child.workspace}. Its files and its paths are of that place.")
    if child.profile and child.profile.has_worktree:
        lines.append(f"Its work is on the branch {child.branch}, in {child.workspace}, and is not merged.")
        if not known.start.is_elsewhere:
            lines.append("It began with your uncommitted changes. If it changed the same files, commit yours first.")
    if child.last_sender == "person":
        lines.append("The person has written to it directly.")
    lines += [f"It left a job running: {one_line(job.start.command, 200)}" for job in child.running_jobs]
    ends = await transcript.entries(store, child, after=after, limit=LATEST_TURNS, types=[e.TurnEnded], newest=True)
    answer = "\n\n".join(filter(None, [await _last_answer(store, child, before=entry.seq) for entry in ends]))
    return "\n".join([*lines, fence("answer", shorten(answer, ANSWER_CHARACTERS)) if answer else "It gave no answer."])


async def _last_answer(store: Store, child: State, *, before: int) -> str:
    """Returns the last words of the turn that ends at a seq. An answer that a fault cut in two is joined again."""
    kinds = (e.TurnStarted, e.AssistantMessage)
    latest = await transcript.entries(store, child, before=before, limit=LATEST_MESSAGES, types=kinds, newest=True)
    parts: list[str] = []
    for message in reversed([entry.event for entry in latest]):
        if not isinstance(message, e.AssistantMessage) or (parts and message.stop != "interrupted"):
            break
        parts += filter(str.strip, [message.text])
    return "".join(reversed(parts))
