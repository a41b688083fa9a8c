"""Asks the person to approve a call, or a step inside one, and reads their answer from the log."""

import asyncio
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from broker.agent import proposal, screens, secret_use
from broker.errors import RequestError
from broker.log.journal import Journal
from broker.permissions import isolation, policy
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.rules import Permissions
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.state.session import State, Turn
from tools.ask import NOBODY_ALLOWS
from tools.base.service import ToolService
from tools.base.tool import Arguments, Tool
from tools.errors import ToolError
from tools.skills.call_patterns import CallPattern


class DeniedError(ToolError):
    pass


@dataclass
class Approvals:
    journal: Journal
    permissions: Permissions
    confinement: Confinement
    tool_services: Mapping[str, ToolService]

    async def question_for(
        self, call: str, tool: Tool, arguments: Arguments, step: int = 0, doubt: str | None = None
    ) -> e.Question | None:
        """Returns the approval that a call still needs, or None if it may run. Raises ToolError if it may not.

        `doubt` is a hook's reason to ask, which no mode and no rule makes needless.
        """
        state, id_prefix = self.journal.state, _id_prefix(call, step)
        for id, value in state.running_turn.answers.items():
            if id.startswith(id_prefix) and value == "deny":
                raise denial(state.running_turn, id)
        needs_approval = await policy.needs_approval(state, self.confinement, tool, arguments)
        of_settings = await policy.reason_to_ask(state, self.confinement, tool, arguments)
        doubt = "\n".join(filter(None, [doubt, of_settings]))
        secrets = secret_use.not_allowed(self.confinement.named_secrets, state, tool, arguments)
        if not (needs_approval or doubt or secrets):
            return None
        text, approval = await asyncio.to_thread(
            proposal.describe, PathPolicy(state, self.confinement), tool, arguments
        )
        # An answer holds for what was shown. If the file or the sandbox has changed since, this is a new question.
        id = id_prefix + hashlib.sha256(f"{state.sandbox} {text}".encode()).hexdigest()[:12]
        if self.journal.state.running_turn.answers.get(id) == "allow":
            return None  # If a secret has been revoked since, the command fails to start.
        if screen := tool.traits_of(arguments).screen:
            approval = approval.model_copy(update={"notes": self._notes(screen, arguments)})
        if reason := await policy.why_no_plain_edit(state, self.confinement, tool.traits_of(arguments), arguments):
            approval = approval.model_copy(update={"notes": (reason,)})
        if reason := policy.distrust(state, tool.traits_of(arguments)):
            approval = approval.model_copy(update={"notes": (reason,), "takes_rule": False})
        elif policy.may_come_from_a_file(state, tool.traits_of(arguments)):
            approval = approval.model_copy(update={"notes": (policy.MAY_BE_FROM_A_FILE,)})
        elif state.isolation:
            approval = approval.model_copy(update={"notes": (*approval.notes, isolation.MAY_BE_STEERED)})
        if doubt:
            notes = (*approval.notes, proposal.visible(doubt))
            approval = approval.model_copy(update={"notes": notes, "takes_rule": False})
        question = e.Question(
            question=id, kind="approval", text=text, choices=("allow", "deny"), call=call, approval=approval
        )
        return secret_use.with_consent(question, secrets, state.project_folder) if secrets else question

    async def record(self, state_at_check: State, event: e.Question | e.ToolStarted) -> None:
        """Appends the outcome of a check, unless the person has answered or changed the restrictions since."""

        def decide(state: State) -> list[e.StoredEvent]:
            turn = state.turn
            if not turn or turn.aborting or not _is_unchanged(state_at_check, state):
                return []
            if isinstance(event, e.ToolStarted):
                return [*withdrawn(state, event.call), event]  # A new rule may have let it through.
            is_open = any(asked.call == event.call for asked in turn.questions if asked.approval)
            return [] if is_open or turn.answers.get(event.question) in ("allow", "deny") else [event]

        await self.journal.record(decide)

    async def wait_for_approval(
        self, call: str, tool: Tool, arguments: Arguments, step: int, doubt: str | None = None
    ) -> None:
        """Waits until a step inside a running call may run. Raises ToolError if it is refused or denied."""
        while True:
            await screens.wait_for(self.journal, call, tool.traits_of(arguments).screen)
            state_at_check = self.journal.state
            question = await self.question_for(call, tool, arguments, step, doubt)
            if question is None and _is_unchanged(state_at_check, self.journal.state):
                return
            if question:
                await self.record(state_at_check, question)
                await self.journal.until(lambda state: not _waits(state, call))

    def _notes(self, screen: str, arguments: Arguments) -> tuple[str, ...]:
        """Names the elements on the screen that a call refers to. A restart forgets them, so the id leaves them out."""
        return tuple(map(proposal.visible, self.tool_services[screen].describe_refs(self.journal.state.id, arguments)))


def denial(turn: Turn, question: str) -> DeniedError:
    if (reason := turn.reasons.get(question)) == NOBODY_ALLOWS:
        return DeniedError(NOBODY_ALLOWS)
    return DeniedError("The person denied this. " + (f"They said: {reason}" if reason else "Do not work around it."))


def withdrawn(state: State, call: str | None = None) -> list[e.Answered]:
    """Returns the events that close the open approvals, or one call's, so that the calls are checked again."""
    questions = state.turn.questions if state.turn else ()
    closed = [asked for asked in questions if asked.approval and call in (None, asked.call)]
    return [e.Answered(question=asked.question, value="withdrawn") for asked in closed]


async def remember(
    permissions: Permissions, tools: Mapping[str, Tool], state: State, answer: c.AnswerCommand
) -> list[str]:
    """Stores the rule that comes with an answer. Returns the open approvals that the rule makes needless."""
    assert state.turn
    assert answer.remember
    turn = state.turn
    approval = next(asked.approval for asked in turn.questions if asked.question == answer.question)
    if approval is None or answer.value != "allow":
        raise RequestError("invalid", "A rule is stored only when an approval is allowed.")
    if not approval.takes_rule:
        raise RequestError("bad_rule", "No rule covers this call. Allow it once instead.")
    patterns = CallPattern.parse_all(answer.rule or approval.rule or "")
    if not all(pattern.names_tool(approval.tool) for pattern in patterns):
        example = approval.rule or (f"{approval.tool}(git status:*)" if approval.form == "command" else approval.tool)
        raise RequestError("bad_rule", f"That is not a rule for {approval.tool}. One looks like this: {example}")
    # The parts of one command may be covered by a rule each, some of which are stored already.
    together = [*patterns, *(CallPattern.parse(rule.pattern) for rule in permissions.rules_for(state))]

    def covered() -> dict[str, bool]:
        """Returns, for the open approval of each call, whether the rules would now let the call run."""
        return {
            asked.question: policy.is_admitted(together, tool, tool.validate(call.arguments), Path(state.workspace))
            for call in turn.calls
            for asked in turn.questions
            if asked.question.startswith(_id_prefix(call.id, 0)) and (tool := tools.get(call.name))
        }

    verdicts = await asyncio.to_thread(covered)
    if not verdicts.get(answer.question, True):
        advice = f" This one does: {approval.rule}" if approval.rule else " Allow it once instead."
        raise RequestError("bad_rule", f"That rule does not cover this call.{advice}")
    for pattern in patterns:
        await permissions.add_rule(state, pattern, answer.remember)
    return [question for question, is_covered in verdicts.items() if is_covered]


def unapproved_step(turn: Turn, call: str) -> tuple[int, e.Question] | None:
    """Returns the number of the step inside a call that has not been allowed to run, with its approval."""
    for asked in turn.questions:
        if step := re.match(rf"{re.escape(call)}-approval(\d+)-", asked.question):
            return int(step[1]), asked
    return None


def builds_on_another(question: e.Question, turn: Turn) -> bool:
    """Says whether an open approval is for the same file, whose second diff is known only after the first change."""
    path = question.approval.path if question.approval else None
    return path is not None and any(asked.approval and asked.approval.path == path for asked in turn.questions)


def _is_unchanged(before: State, now: State) -> bool:
    return before.restrictions == now.restrictions and before.taken_screens == now.taken_screens


def _id_prefix(call: str, step: int) -> str:
    return f"{call}-approval{step or ''}-"


def _waits(state: State, call: str) -> bool:
    turn = state.turn
    return turn is None or turn.aborting or any(asked.call == call and asked.approval for asked in turn.questions)
