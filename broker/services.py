"""Builds the parts that all sessions share. Only the code that wires parts together sees all of them."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from broker.cluster.cluster import Cluster
from broker.hooks.library import HookLibrary
from broker.mcp.logins import Logins
from broker.mcp.project_policy import ProjectPolicy
from broker.mcp.service import McpService
from broker.mcp.switches import Switches
from broker.memory.files import MemoryFiles
from broker.memory.recall import Recall
from broker.models.adapters import Adapters
from broker.models.catalogue.catalogue import Catalogue
from broker.options import BrokerOptions
from broker.permissions.confinement import Confinement
from broker.permissions.rules import Permissions
from broker.permissions.spending import Budget
from broker.permissions.trust import Trust
from broker.secrets.named import NamedSecrets
from broker.secrets.vault import Vault
from broker.setup import secrets as secrets_setup
from broker.setup.agents import AgentKinds, machines_for_prompt
from broker.setup.instructions import Instructions
from broker.setup.linked_commands import LinkedCommands
from broker.setup.places import PersonalPlaces
from broker.setup.sources import SetupSources
from broker.shared_files.service import SharedFiles
from broker.state.folder import sessions_in
from broker.store import Store
from broker.terminals import TerminalControl
from broker.workspaces.checkpoints.service import Checkpoints
from broker.workspaces.programs import SessionPrograms
from broker.workspaces.worktrees.briefing import briefing
from broker.workspaces.worktrees.record import original_top
from broker.workspaces.worktrees.service import Worktrees
from tools.agents import placing
from tools.agents.library import AgentLibrary
from tools.base.service import ToolService
from tools.base.tool import Tool
from tools.browser.service import BrowserService
from tools.builtin import TOOLS
from tools.common.user_folders import in_home
from tools.desktop.service import DesktopService
from tools.extensions.registry import ToolRegistry
from tools.schedule import schedule
from tools.shell.environment import command_environment
from tools.skills.library import SkillLibrary
from tools.terminal.service import TerminalService
from tools.web.tool import web_tools


@dataclass(frozen=True)
class Services:
    home: Path
    store: Store
    cluster: Cluster | None
    """The other machines; None for a Moorage of one."""
    catalogue: Catalogue
    adapters: Adapters
    budget: Budget
    permissions: Permissions
    secrets: NamedSecrets
    trust: Trust
    hooks: HookLibrary
    tools: ToolRegistry
    mcp: McpService
    confinement: Confinement
    skills: SkillLibrary
    setup: SetupSources
    memory: MemoryFiles
    shared_files: SharedFiles | None
    """None for a Moorage of one machine."""
    vault: Vault
    instructions: Instructions
    linked_commands: LinkedCommands
    agent_kinds: AgentKinds
    checkpoints: Checkpoints
    worktrees: Worktrees
    programs: SessionPrograms
    terminals: TerminalService
    terminal_control: TerminalControl
    tool_services: Mapping[str, ToolService]
    """By the name of their screen."""

    @classmethod
    async def open(
        cls, options: BrokerOptions, store: Store, cluster: Cluster | None, further_tools: Iterable[Tool]
    ) -> "Services":
        vault = Vault(options.home, options.models.secrets_key)
        permissions = await Permissions.open(store, options.permissions)
        trust = await Trust.open(store)
        secrets = await NamedSecrets.open(store, vault)
        adapters = Adapters()
        catalogue = await Catalogue.open(options.models, store, adapters)

        def environment() -> dict[str, str]:
            return command_environment(catalogue.key_variables, options.secrets)

        browser = BrowserService(options.browser, options.home, store, environment)
        desktop = DesktopService(sessions_in(options.home), options.desktop)
        terminals = TerminalService(sessions_in(options.home))
        tool_services: dict[str, ToolService] = {"browser": browser, "desktop": desktop, "terminal": terminals}
        tools = (*TOOLS, *web_tools(options.web, browser))
        if options.borrowed_home:  # A schedule would end with the run.
            tools = tuple(each for each in tools if each is not schedule)
        if cluster:
            tools = tuple(placing.task if each.name == placing.task.name else each for each in tools)
        for each in tool_services.values():
            await each.open()
            tools = (*tools, *each.tools)
        logins = await Logins.open(store, vault)
        claude_settings = options.user_home and in_home(options.user_home, ".claude/settings.json")
        registry = ToolRegistry((*tools, *further_tools), options.settings_home, environment, logins)
        skills = SkillLibrary(options.settings_home, options.skills, partial(original_top, options.home))
        confinement = Confinement(
            home=options.home,
            permissions=permissions,
            skills=skills,
            extensions_dir=registry.folder,
            pi_dir=options.models.pi_dir,
            key_variables=lambda: catalogue.key_variables,
            secrets=options.secrets,
            named_secrets=secrets,
            tool_services=tool_services.values(),
            hook_files=(options.settings_home / "hooks.json", *filter(None, [claude_settings])),
            claude_settings=claude_settings,
            borrowed_home=options.borrowed_home,
        )
        setup = SetupSources()
        setup.for_prompt.append(partial(secrets_setup.for_prompt, secrets))
        setup.for_list.append(partial(secrets_setup.for_list, secrets))
        memory = MemoryFiles(options.settings_home, lambda text: secrets.masker.mask(text), store.projects)
        shared_files = SharedFiles(options.home, store, memory, skills) if cluster else None
        if shared_files:
            await shared_files.open()
            setup.for_list.append(shared_files.setup_items)
        recall = Recall(options.home, memory, catalogue)
        setup.for_prompt.append(recall.for_prompt)
        setup.for_list.append(recall.for_list)
        worktrees = Worktrees(options.home, store, [options.models.pi_dir, *options.permissions.private])
        setup.for_prompt.append(partial(briefing, worktrees))
        instructions = Instructions(
            PersonalPlaces(options.settings_home, options.user_home, options.models.pi_dir), trust
        )
        trust.sources.append(instructions.trust_items)
        linked_commands = LinkedCommands(skills, trust)
        trust.sources.append(linked_commands.trust_items)
        hooks = HookLibrary(confinement, trust, registry)
        trust.sources.append(hooks.trust_items)
        setup.for_list.append(hooks.setup_items)
        agent_kinds = AgentKinds(AgentLibrary(options.settings_home / "agents", options.user_home), confinement)
        setup.for_prompt.append(agent_kinds.for_prompt)
        setup.for_list.append(agent_kinds.for_list)
        if cluster:
            setup.for_prompt.append(lambda state: machines_for_prompt(cluster.machines.values(), state))
        projects = ProjectPolicy(registry, await Switches.open(store), logins, trust, confinement, browser.addresses)
        mcp = McpService(projects, vault, environment)
        mcp.watch(store)
        trust.sources.append(projects.to_trust)
        setup.for_list.append(mcp.setup_items)
        checkpoints = Checkpoints(options.home, store, is_on=options.checkpoints)
        return cls(
            home=options.home,
            store=store,
            cluster=cluster,
            catalogue=catalogue,
            adapters=adapters,
            budget=await Budget.open(store),
            permissions=permissions,
            trust=trust,
            hooks=hooks,
            secrets=secrets,
            tools=registry,
            mcp=mcp,
            confinement=confinement,
            skills=skills,
            setup=setup,
            memory=memory,
            shared_files=shared_files,
            vault=vault,
            instructions=instructions,
            linked_commands=linked_commands,
            agent_kinds=agent_kinds,
            checkpoints=checkpoints,
            worktrees=worktrees,
            programs=SessionPrograms(options.home, store, terminals),
            terminals=terminals,
            terminal_control=TerminalControl(terminals, confinement, checkpoints, worktrees),
            tool_services=tool_services,
        )

    async def close(self) -> None:
        """Closes every part, once the sessions have stopped. The store goes last, since the others write to it."""
        await asyncio.gather(self.tools.close(), *(each.close() for each in self.tool_services.values()))
        await self.mcp.close()
        await self.terminal_control.close()
        await self.checkpoints.close()
        await self.catalogue.close()
        await self.adapters.close()
        if self.shared_files:
            await self.shared_files.close()
        if self.cluster:
            await self.cluster.close()
        await self.store.close()
