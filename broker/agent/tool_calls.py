"""Runs the calls of an answer, each at most once, and gives every one of them exactly one result."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile

from broker.agent import call_forms, screens
from broker.agent.approvals import Approvals, DeniedError, builds_on_another, unapproved_step
from broker.agent.call_context import CallContext, RunStep
from broker.agent.checkpointing import Checkpointing
from broker.agent.history import History
from broker.agent.hooks import Hooks
from broker.errors import OtherMachineError, StoreUnavailableError
from broker.log.journal import Journal
from broker.permissions import commands
from broker.protocol import events as e
from broker.protocol.blocks import ToolCall
from broker.protocol.events.purge import MARK
from broker.secrets.events import masked_result
from broker.state.folder import SessionFolder
from broker.state.session import Turn
from broker.workspaces.programs import SessionPrograms
from tools.base.result import RESULT_BYTES, Result
from tools.base.tool import Arguments, Tool
from tools.base.traits import Traits
from tools.common import json_text
from tools.common.text import shorten
from tools.errors import CallSuspendedError, ToolError
from tools.extensions import lookup
from tools.extensions.tool_set import ToolSet

log = logging.getLogger(__name__)

SIDE_BY_SIDE = 8
CUT_OFF = (
    "Not run: the answer reached the output limit, so the call may be incomplete. Send it again, in smaller parts."
)
INTERRUPTED = Result(
    "Interrupted by a restart of the server; outcome unknown. Check whether it took effect before trying again.",
    is_error=True,
    details={"outcome": "interrupted"},
)


class ApprovalRequiredError(Exception):
    """A call waits for an approval, or has to be checked again."""


@dataclass
class ToolCalls:
    journal: Journal
    history: History
    tools: ToolSet
    folder: SessionFolder
    approvals: Approvals
    checkpointing: Checkpointing
    programs: SessionPrograms
    make_context: Callable[[str, str | None, RunStep], CallContext]
    hooks: Hooks

    async def run(self) -> None:
        """Runs the calls that a restart found running, or else the next reads side by side, or else the next call."""
        await self.tools.wait_for([call.name for call in self._turn.calls[:SIDE_BY_SIDE]])
        turn = self._turn
        calls = [call for call in turn.calls if call.id not in self.journal.state.suspended_calls]
        running = [call for call in calls if call.id in turn.started]
        reads = list(takewhile(self._runs_beside_others, calls[:SIDE_BY_SIDE]))
        due = running or reads or calls[:1]
        questions = [call for call in due if self._traits(call).asks_person]
        async with asyncio.TaskGroup() as group:
            for call in due:
                if call not in questions:
                    group.create_task(self._complete(call))
            for call in questions:
                await self._complete(call)
        if self._turn.needs_an_answer:
            await self._ask_ahead()

    async def abort(self, call: ToolCall) -> Result | None:
        """Ends what a cancelled call has left running."""
        tool = self.tools.get(call.name)
        return await _as_result(tool.on_abort(self._context(call, None))) if tool and tool.on_abort else None

    @property
    def _turn(self) -> Turn:
        return self.journal.state.running_turn

    async def _complete(self, call: ToolCall) -> None:
        asked_in = self._turn.asked_in
        schema = await self._unseen_schema(call)
        try:
            result = await _as_result(self._perform(call, is_guessed=schema is not None))
        except (ApprovalRequiredError, CallSuspendedError):
            await self.checkpointing.after_call(call.id)
        else:
            if schema and result.is_error and "outcome" not in result.details:
                result = replace(
                    result, text=f"{shorten(result.text, RESULT_BYTES - len(schema))}\nIts schema:\n{schema}"
                )
            try:
                await self.checkpointing.after_call(call.id)
            finally:  # The call is over, so neither an abort nor a stopping server may lose its result.
                await self.journal.append(result_event(call, asked_in, result))

    async def _unseen_schema(self, call: ToolCall) -> str | None:
        """Returns the schema of a call's tool if the model never looked it up, or a summary has replaced the lookup."""
        tool, prefix = self.tools.get(call.name), await self.history.prefix(self.journal.state)
        if not (tool and prefix and tool.name in prefix.looked_up):
            return None
        return call_forms.unseen_schema(tool, await self.history.conversation(self.journal.state))

    async def _perform(self, call: ToolCall, *, is_guessed: bool) -> Result:
        was_started = call.id in self._turn.started
        if self._turn.calls_cut_off:
            raise ToolError(CUT_OFF)
        if call.malformed is not None:
            raise ToolError(f"{_flaw(call.malformed)}. Send the call again. Got: {shorten(call.malformed, 500)}")
        if not was_started and self._turn.asked_in < self.journal.state.purged_at and MARK in str(call.arguments):
            raise ToolError("Not run: the person has purged a part of its arguments.")
        if was_started and not self.tools.find(call.name):
            return INTERRUPTED  # Its extension has not come back.
        tool, arguments = self._resolve(call.name, call.arguments)
        if is_guessed and not was_started and call_forms.is_misnamed(call, tool):
            raise ToolError("Not run: these are not the tool's arguments.")
        if was_started:
            arguments, doubt = self.hooks.rewritten(call.id, tool, arguments), None
        else:
            arguments, doubt = await self.hooks.before_call(call.id, tool, arguments)
        traits = tool.traits_of(arguments)
        await screens.wait_for(self.journal, call.id, traits.screen)
        if not was_started:
            await self._start(call, tool, arguments, doubt)
        elif traits.reattaches or traits.access == "read":
            await self.checkpointing.before_call(call.id, tool, arguments)
        else:
            return _interrupted(self._turn, call)
        result = await self._masked(await tool.function(self._context(call, traits.screen), **arguments))
        if traits.shows_output:
            note = await self.programs.explain(self.journal.state.session, result.text, arguments.get("command") or "")
            if traits.runs_command and result.is_error:
                note += await asyncio.to_thread(commands.explain, self.journal.state, arguments["command"], result.text)
            return replace(result, text=result.text + note)
        return result

    async def _start(self, call: ToolCall, tool: Tool, arguments: Arguments, doubt: str | None) -> None:
        """Checks a call, takes a checkpoint, and logs that it starts. Raises ApprovalRequiredError if it must wait."""
        state_at_check, traits = self.journal.state, tool.traits_of(arguments)
        question = await self.approvals.question_for(call.id, tool, arguments, doubt=doubt)
        if question is None:
            await self.checkpointing.before_call(call.id, tool, arguments)
            if traits.reattaches and traits.access == "write":
                await self.folder.process(call.id).prepare()
        await self.approvals.record(
            state_at_check, question or e.ToolStarted(call=call.id, asked_in=self._turn.asked_in)
        )
        if call.id not in self._turn.started:
            raise ApprovalRequiredError

    async def _ask_ahead(self) -> None:
        """Shows the approvals that the answer's other calls will need, so that the person can handle all at once."""
        for call in self._turn.calls[1:SIDE_BY_SIDE]:
            with suppress(ToolError):  # The call is checked again when its time comes.
                state_at_check = self.journal.state
                tool, arguments = self._resolve(call.name, call.arguments)
                if tool.traits_of(arguments).runs_alone:
                    return
                if await self.hooks.guards(call.id, tool, arguments):
                    continue  # Its hook may yet refuse or change it.
                question = await self.approvals.question_for(call.id, tool, arguments)
                if question and not builds_on_another(question, self._turn):
                    await self.approvals.record(state_at_check, question)

    def _context(self, call: ToolCall, screen: str | None) -> CallContext:
        numbers = count(1)

        async def step(name: str, given: Arguments) -> Result:
            tool, arguments = self._resolve(name, given)
            number = next(numbers)
            arguments, doubt = await self.hooks.before_call(f"{call.id}-{number}", tool, arguments)
            await self.approvals.wait_for_approval(call.id, tool, arguments, number, doubt)
            await self.checkpointing.before_call(call.id, tool, arguments)
            await self.journal.require_own()
            result = await self._masked(await _as_result(tool.function(context, **arguments)))
            await self.hooks.after_call(f"{call.id}-{number}", tool, arguments, result)
            return result

        context = self.make_context(call.id, screen, lambda name, given: _as_result(step(name, given)))
        return context

    async def _masked(self, result: Result) -> Result:
        """Masks a result before anything can shorten it, or a cell can compute with it."""
        return await asyncio.to_thread(masked_result, result, self.journal.masker) if self.journal.masker else result

    def _resolve(self, name: str, arguments: Arguments) -> tuple[Tool, Arguments]:
        if (tool := self.tools.find(name)) is None:
            raise ToolError(f"There is no tool named {name[:100]!r}. The tools are: {lookup.some_names([*self.tools])}")
        return tool, tool.validate(arguments)

    def _traits(self, call: ToolCall) -> Traits:
        try:
            tool, arguments = self._resolve(call.name, call.arguments)
        except ToolError:
            return Traits("read")  # It will be refused, which changes nothing.
        return tool.traits_of(arguments)

    def _runs_beside_others(self, call: ToolCall) -> bool:
        traits = self._traits(call)
        return traits.access == "read" and not traits.runs_alone


def result_event(call: ToolCall, asked_in: int, result: Result) -> e.ToolResult:
    return e.ToolResult(
        call=call.id,
        asked_in=asked_in,
        text=shorten(result.text, RESULT_BYTES + 3000),
        is_error=result.is_error,
        details=result.details,
        pictures=result.pictures,
        view=result.view,
    )


def _interrupted(turn: Turn, call: ToolCall) -> Result:
    """Returns the result of a call that a restart cut off. If a step was waiting for approval, more is known."""
    if not (waiting := unapproved_step(turn, call.id)):
        return INTERRUPTED
    number, approval = waiting
    earlier = "No step has run." if number == 1 else f"The steps before step {number} have run, so do not repeat them."
    return Result(
        f"The server restarted while step {number} waited for approval. That step was not done, nor was anything "
        f"after it. {earlier} To go on, send the rest again. Not done:\n{shorten(approval.text, 2000)}",
        is_error=True,
        details={"outcome": f"restart: not done from step {number} on"},
    )


def _flaw(arguments: str) -> str:
    try:
        json_text.check(arguments)
    except json_text.JsonTooComplexError as excess:
        return f"The JSON of the arguments {excess}"
    return "The arguments are not a JSON object"


async def _as_result(attempt: Awaitable[Result]) -> Result:
    """Turns a tool's failure into an error result, so that it never fails the turn."""
    try:
        return await attempt
    except ToolError as error:
        return Result(
            str(error), is_error=True, details={"outcome": "denied"} if isinstance(error, DeniedError) else {}
        )
    except (ApprovalRequiredError, CallSuspendedError, StoreUnavailableError):
        raise
    except OtherMachineError as error:
        return Result(error.message, is_error=True)
    except Exception as error:
        log.exception("A tool failed unexpectedly")
        return Result(f"The tool failed: {type(error).__name__}: {error}", is_error=True)
