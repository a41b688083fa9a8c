"""Wires together the steps of one session's agent, and gives each the parts that it uses."""

from collections.abc import Awaitable, Callable
from functools import partial

from broker.agent import inbox, loop
from broker.agent.approvals import Approvals
from broker.agent.call_context import CallContext, Delegate, ScheduleCall
from broker.agent.checkpointing import Checkpointing
from broker.agent.compaction import Compaction
from broker.agent.ending import TurnEnding
from broker.agent.failover import Failover
from broker.agent.folder_instructions import FolderInstructions
from broker.agent.history import History
from broker.agent.hook_runner import HookRunner
from broker.agent.hooks import Hooks
from broker.agent.jobs import Jobs
from broker.agent.loop import Step
from broker.agent.model_client import ModelClient, RootState
from broker.agent.prompt import PromptBuilder
from broker.agent.replies import Replies
from broker.agent.retry import Retries
from broker.agent.session_tools import SessionTools
from broker.agent.skill_preparation import SkillPreparation
from broker.agent.tool_calls import ToolCalls
from broker.agent.trust_gate import TrustGate
from broker.agent.undo import Undo
from broker.hooks.processes import HookProcesses
from broker.log.journal import Journal
from broker.memory.session import SessionMemory
from broker.protocol import events as e
from broker.services import Services
from broker.state.folder import SessionFolder
from broker.terminals import SessionTerminals
from broker.workspaces.worktrees.service import Worktrees


class Agent:
    """The agent of one loaded session. It keeps nothing that has to outlast a restart."""

    def __init__(
        self, journal: Journal, services: Services, delegate: Delegate, schedule: ScheduleCall, root_state: RootState
    ) -> None:
        self._journal = journal
        store, confinement = services.store, services.confinement
        self.tools = tools = SessionTools(services.tools, services.mcp, lambda: journal.state)
        folder = SessionFolder(services.home, journal.state.id)
        checkpointing = Checkpointing(journal, services.checkpoints)
        approvals = Approvals(journal, services.permissions, confinement, services.tool_services)
        self.trust = TrustGate(journal, services.trust, confinement)
        self._history = history = History(store)
        self.models = ModelClient(
            journal, services.catalogue, services.adapters, services.budget, store, tools, root_state
        )
        self.jobs = Jobs(journal, store, folder, confinement, checkpointing, services.programs, services.secrets)
        self.undo = Undo(journal, store, services.checkpoints)
        self.memory = SessionMemory(journal, services.memory, store)
        make_context = partial(
            CallContext,
            journal=journal,
            folder=folder,
            history=history,
            models=self.models,
            jobs=self.jobs,
            checkpointing=checkpointing,
            confinement=confinement,
            skills=services.skills,
            memory=self.memory,
            terminals=SessionTerminals(services.terminal_control, lambda: journal.state),
            tools=tools,
            delegate=delegate,
            schedule=schedule,
        )
        hook_processes = HookProcesses(folder, confinement)
        hook_runner = HookRunner(journal, history, services.hooks, self.trust, hook_processes, checkpointing)
        hooks = Hooks(journal, history, store, tools, hook_runner)
        calls = ToolCalls(
            journal, history, tools, folder, approvals, checkpointing, services.programs, make_context, hooks
        )
        compaction = Compaction(journal, history, self.models, hooks.before_summary)
        prompts = PromptBuilder(tools, services.skills, confinement, services.setup, services.instructions)
        failover = Failover(journal, services.catalogue)
        retries = Retries(journal, history, failover)
        in_folders = FolderInstructions(journal, services.instructions, confinement, self.trust)
        preparation = SkillPreparation(journal, folder, tools, confinement, self.trust, hooks)
        self._replies = Replies(journal, history, folder, self.models, compaction, prompts, retries, in_folders)
        self._ending = ending = TurnEnding(journal, calls, checkpointing, hook_runner)
        request = partial(hooks.before_request, partial(preparation.before, self._replies.request))
        self._steps: dict[Step, Callable[[], Awaitable[None]]] = {
            Step.ADMIT_MESSAGES: partial(inbox.admit, journal),
            Step.ASK_MODEL: partial(self.trust.before, request),
            Step.RUN_TOOL_CALLS: partial(hooks.before_calls, calls.run),
            Step.WAIT_FOR_QUOTA: failover.wait_for_quota,
            Step.COMPACT: compaction.on_request,
            Step.WARN_OF_REPEATING: partial(inbox.warn_of_repeating, journal),
            Step.RESTORE_FILES: self.undo.restore_files,
            Step.FINISH: partial(hooks.before_finish, ending.finish),
            Step.ABORT: ending.abort,
            Step.STOP_CRASHING: ending.stop_crashing,
            Step.STOP_REPEATING: ending.stop_repeating,
            Step.STOP_FOR_HOOK: ending.stop_for_hook,
            Step.STOP_AT_LIMIT: ending.stop_at_limit,
        }
        for step in (Step.ASK_MODEL, Step.RUN_TOOL_CALLS, Step.RESTORE_FILES):
            self._steps[step] = partial(self._in_workspace, services.worktrees, self._steps[step])

    async def run(self) -> None:
        await loop.run(self._journal, self._steps, self._ending.fail)

    async def _in_workspace(self, worktrees: Worktrees, step: Callable[[], Awaitable[None]]) -> None:
        async with worktrees.using(self._journal.state.workspace):
            await step()

    def forget_history(self) -> None:
        self._history.forget()

    def on_commit(self, entry: e.LogEntry) -> None:
        self._history.on_commit(entry)
        if isinstance(entry.event, e.TurnEnded):
            self._replies.forget_failures()
