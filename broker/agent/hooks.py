"""Decides when a session's hooks fire: on its start, a message, a call, a summary and the end of a turn."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from broker.agent.approvals import DeniedError
from broker.agent.history import History
from broker.agent.hook_runner import HookRunner
from broker.agent.hook_verdicts import Occasion, agent_type
from broker.hooks.calls import HookedCall, with_own_secrets
from broker.hooks.definitions import BEFORE_CALL
from broker.log import transcript
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.state.hooks import SUMMARY
from broker.store import Store
from tools.base.result import Result
from tools.base.tool import Arguments, Tool
from tools.errors import ToolError
from tools.extensions.tool_set import ToolSet

AFTER_CALL = ("PostToolUse", "PostToolUseFailure")

Action = Callable[[], Awaitable[None]]


@dataclass
class Hooks:
    journal: Journal
    history: History
    store: Store
    tools: ToolSet
    runner: HookRunner

    # Around the steps of the loop. If a hook has run, the loop looks again at what is due.

    async def before_request(self, step: Action) -> None:
        turn, progress = self.journal.state.running_turn, self.journal.state.hooks
        is_new = turn.begun_in > turn.asked_in
        if await self.runner.load(anew=is_new) or progress.background:
            await self.runner.collect_background()
            await self._after_finished_calls()
            await self._on_start_and_messages(is_new=is_new)
        if self.journal.state.hooks == progress:
            await step()

    async def before_calls(self, step: Action) -> None:
        progress = self.journal.state.hooks
        if not self.journal.state.running_turn.started:
            await self._after_finished_calls()
        if self.journal.state.hooks == progress:
            await step()

    async def before_finish(self, step: Action) -> None:
        state = self.journal.state
        event, asked_in = "SubagentStop" if state.parent else "Stop", state.running_turn.asked_in
        if asked_in and await self.runner.has(event):
            answer = (await transcript.entry_at(self.store, state.id, asked_in)).event
            text = answer.text if isinstance(answer, e.AssistantMessage) else ""
            fields = {"stop_hook_active": state.hooks.returns > 0, "last_assistant_message": text}
            await self.runner.fire(Occasion("stop", event, fields, agent_type(state)))
        if self.journal.state.hooks == state.hooks:
            await step()

    # Inside a step

    async def before_summary(self) -> str | None:
        """Returns why no summary may be made now, if a hook says so."""
        state = self.journal.state
        trigger, wish = ("manual", state.compaction_keep) if state.compaction_requested else ("auto", "")
        fields = {"trigger": trigger, "custom_instructions": wish}
        ended = await self.runner.fire(Occasion(SUMMARY, "PreCompact", fields, trigger, may_change_files=False))
        return f"A hook blocked the summary. {ended.refusal}" if ended and ended.refusal else None

    async def guards(self, call: str, tool: Tool, arguments: Arguments) -> bool:
        """Says whether a hook has to see a call before it runs."""
        has_any = await self.runner.has(BEFORE_CALL)
        return has_any and bool(await self.runner.matches(await self._before(call, tool, arguments)))

    async def before_call(self, call: str, tool: Tool, arguments: Arguments) -> tuple[Arguments, str | None]:
        """Returns the arguments to use, and why the person has to be asked, if so. Raises ToolError for a refusal."""
        is_known = f"before-{call}" in self.journal.state.hooks.occasions
        if not (is_known or await self.runner.has(BEFORE_CALL)):
            return arguments, None
        masker = self.journal.masker  # A secret may be deleted while the hooks run.
        if (ended := await self.runner.fire(await self._before(call, tool, arguments))) is None:
            return arguments, None
        if reason := ended.refusal or self.journal.state.hooks.halt:
            raise DeniedError(f"Blocked by a hook. {reason}")
        if ended.doubt and not self.journal.state.is_watched:
            raise DeniedError(f"Not run: it needs the person's approval, and nobody is there. {ended.doubt}")
        if ended.arguments:
            arguments = tool.validate(await asyncio.to_thread(with_own_secrets, ended.arguments, arguments, masker))
        return arguments, ended.doubt

    def rewritten(self, call: str, tool: Tool, arguments: Arguments) -> Arguments:
        """Returns a call's arguments as its hooks have left them. Raises ToolError if they made them invalid."""
        ended = self.journal.state.hooks.occasions.get(f"before-{call}")
        return tool.validate(ended.arguments) if isinstance(ended, e.HooksEnded) and ended.arguments else arguments

    async def after_call(self, call: str, tool: Tool, arguments: Arguments, result: Result | e.ToolResult) -> None:
        event = AFTER_CALL[result.is_error]
        if await self.runner.has(event):
            hooked = await self._hooked(call, tool, arguments)
            writes = tool.traits_of(arguments).access == "write"
            fields = hooked.result_fields(result)
            await self.runner.fire(Occasion(f"after-{call}", event, fields, call=hooked, may_change_files=writes))

    async def _before(self, call: str, tool: Tool, arguments: Arguments) -> Occasion:
        hooked = await self._hooked(call, tool, arguments)
        return Occasion(f"before-{call}", BEFORE_CALL, call=hooked, may_change_files=False)

    async def _hooked(self, call: str, tool: Tool, arguments: Arguments) -> HookedCall:
        workspace = Path(self.journal.state.workspace)
        return await asyncio.to_thread(HookedCall.of, call, tool, arguments, workspace, self.journal.masker)

    async def _after_finished_calls(self) -> None:
        """Fires for the calls of the last answer that have run. Their results are in the log first, so none is lost."""
        state = self.journal.state
        if not (state.running_turn.asked_in and await self.runner.has(*AFTER_CALL)):
            return
        kinds = (e.AssistantMessage, e.ToolStarted, e.ToolResult)
        entries = transcript.read(self.store, state, after=state.running_turn.asked_in - 1, types=kinds)
        answer, *events = [entry.event async for entry in entries]
        assert isinstance(answer, e.AssistantMessage)
        started = {event.call for event in events if isinstance(event, e.ToolStarted)}
        results = {event.call: event for event in events if isinstance(event, e.ToolResult)}
        for call in (call for call in answer.calls if call.id in started and call.id in results):
            if (tool := self.tools.find(call.name)) and not self.journal.state.hooks.halt:
                with suppress(ToolError):  # Its extension has changed since.
                    arguments = self.rewritten(call.id, tool, tool.validate(call.arguments))
                    await self.after_call(call.id, tool, arguments, results[call.id])

    async def _on_start_and_messages(self, *, is_new: bool) -> None:
        state = self.journal.state
        if is_new:
            await self._report_broken_files(f"files-{state.running_turn.begun_in}")
        if not await self.runner.has("SessionStart", "SubagentStart", "UserPromptSubmit"):
            return
        conversation = await self.history.conversation(state)
        unanswered = list(takewhile(lambda entry: not _is_answer(entry.event), reversed(conversation.entries)))[::-1]
        answered = conversation.entries[: len(conversation.entries) - len(unanswered)]
        if state.parent:
            if not (answered or conversation.summary):
                await self.runner.fire(Occasion("start", "SubagentStart", subject=agent_type(state)))
            return
        if conversation.summarised_at > (answered[-1].seq if answered else 0):
            await self._on_start("compact")
        elif not answered:
            await self._on_start("startup")
        for entry in unanswered:
            if isinstance(entry.event, e.UserMessage) and not self.journal.state.hooks.halt:
                fields = {"prompt": entry.event.text}
                await self.runner.fire(Occasion(f"message-{entry.seq}", "UserPromptSubmit", fields, message=entry.seq))

    async def _on_start(self, source: str) -> None:
        fields = {"source": source, "model": self.journal.state.active_model}
        await self.runner.fire(Occasion(f"start-{source}", "SessionStart", fields, source))

    async def _report_broken_files(self, occasion: str) -> None:
        problems = [file.problem for file in self.runner.files if file.problem]
        if problems and occasion not in self.journal.state.hooks.occasions:
            shown = [e.HookReported(label="Hooks not loaded", text=text, is_error=True) for text in problems]
            await self.journal.append(e.HooksEnded(occasion=occasion), *shown)


def _is_answer(event: e.StoredEvent) -> bool:
    return isinstance(event, e.AssistantMessage) and event.whole
