"""The `browser` tool: it lists the actions, says which only read, and dispatches a call to one."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from tools.base.context import Access
from tools.base.result import Result
from tools.base.tool import Arguments, Declaration, Tool
from tools.base.traits import Traits
from tools.browser.actions import (
    arguments,
    capture,
    debugging,
    evaluation,
    extraction,
    input,
    mouse,
    navigation,
    reading,
    tab_actions,
)
from tools.browser.actions.arguments import Signature
from tools.browser.actions.targets import ElementTarget
from tools.browser.context import BrowserCall
from tools.browser.execution.page_action import PageAction
from tools.browser.execution.runner import ActionRunner
from tools.browser.options import Lifetime
from tools.browser.tabs.session import SessionTabs
from tools.cells.cell import CELL_ACTION, run_cell
from tools.errors import ToolError

NAME = "browser"
DESCRIPTION = (
    "Act in a real browser. A target is one of: ref (from a snapshot), role with name, target_text, selector. "
    "Results say what changed. Load the skill `browser` for each action's arguments."
)
FULL_READS = (reading.snapshot, reading.find, reading.scrape)
READS = (reading.url, debugging.console, debugging.network, capture.screenshot, capture.pdf)
NAVIGATIONS = (navigation.navigate, navigation.back, navigation.forward, navigation.reload)
MOUSE_ACTIONS = (mouse.click, mouse.hover, mouse.drag, mouse.scroll, mouse.mouse)
INPUT_ACTIONS = (input.type, input.press, input.select, input.check, input.fill_form, input.upload, input.keyboard)
DEBUG_ACTIONS = (evaluation.evaluate, debugging.viewport)
SHOWN_FILES = 20
FENCED = re.compile(r"(?<=<untrusted_page>\n).*?(?=\n</untrusted_page>)", re.DOTALL)


@dataclass(frozen=True)
class Action:
    access: Access
    signature: Signature
    run: Callable[..., Awaitable[Result]]
    """Takes the context and the arguments."""


class BrowserTool:
    def __init__(self, tabs_of: Callable[[str], SessionTabs], runner: ActionRunner, steel_lifetime: Lifetime) -> None:
        self._tabs_of = tabs_of
        self._runner = runner
        actions = [
            *(
                self._page_action(each, "write", reports_changes=True, leaving=each is navigation.navigate)
                for each in NAVIGATIONS
            ),
            *(self._page_action(each, "read", finds_secrets=True) for each in FULL_READS),
            *(self._page_action(each, "read") for each in READS),
            Action("read", Signature("extract", self._extract, 1), self._extract),
            *(self._page_action(each, "write", reports_changes=True) for each in MOUSE_ACTIONS + DEBUG_ACTIONS),
            *(self._page_action(each, "write", reports_changes=True, enters_data=True) for each in INPUT_ACTIONS),
            self._page_action(reading.wait, "read", reports_changes=True),
            self._page_action(self._dialog, "write", reports_changes=True, answers_dialog=True),
            *(self._tab_action(name, each) for name, each in tab_actions.all_actions(steel_lifetime).items()),
            # A read is repeated after a restart, so this one goes on waiting for the person.
            Action("read", Signature("hand_over", self._hand_over, 1), self._hand_over),
            Action("write", Signature("exec", self._exec, 1), self._exec),
        ]
        self.actions = {entry.signature.action: entry for entry in actions}
        declared = Declaration(NAME, DESCRIPTION, arguments.schema(tuple(self.actions)))
        self.tool = Tool(self._call, self._traits, declared=declared)

    def _traits(self, given: Arguments) -> Traits:
        name = str(given.get("action"))
        access = self.actions[name].access if name in self.actions else "read"  # An unknown one changes nothing.
        return Traits(
            access,
            uses_network=True,
            uses="browser",
            changes_files="none",
            only_takes_steps=name == CELL_ACTION,
            screen=NAME,
        )

    async def _call(self, context: BrowserCall, /, **given: Any) -> Result:
        if (entry := self.actions.get(str(given.pop("action", None)))) is None:
            raise ToolError(f"`action` is one of: {', '.join(self.actions)}.")
        result = await entry.run(context, **entry.signature.bind(given))
        return replace(result, text="\n".join([*self._tabs_of(context.session).take_notes(), result.text]))

    def _page_action(self, function: Callable[..., Awaitable[None]], access: Access, **options: bool) -> Action:
        name = function.__name__.lstrip("_")

        async def run(context: BrowserCall, tab: str | None = None, **given: Any) -> Result:
            async def work(action: PageAction) -> None:
                if access == "write":
                    action.state.events.console.cause = name
                await function(action, **given)

            seconds = given.get("seconds", 0) + given.get("hold", 0)
            return (await self._runner.run(context, access, tab, work, extra_seconds=seconds, **options)).result()

        return Action(access, Signature(name, function, 1, takes_tab=True), run)

    def _tab_action(self, name: str, tab_action: tab_actions.TabAction) -> Action:
        async def run(context: BrowserCall, url: str | None = None, **given: Any) -> Result:
            session_tabs = self._tabs_of(context.session)
            if url:
                await session_tabs.addresses.check(url)
            result = await tab_action.function(session_tabs, context, **given)
            result = replace(result, text=FENCED.sub(lambda found: self._runner.mask(found[0]), result.text))
            if not url or result.is_error:
                return result
            opened = await self.actions["navigate"].run(context, url=url)
            return replace(opened, text=f"{result.text}\n{opened.text}")

        return Action(tab_action.access, Signature(name, tab_action.function, 2), run)

    async def _dialog(self, action: PageAction, accept: bool, text: str | None = None) -> None:
        """text answers a prompt."""
        await self._runner.answer_dialog(action, accept, text)

    async def _extract(
        self,
        context: BrowserCall,
        schema: dict[str, Any],
        text: str = "",
        target: ElementTarget | None = None,
        tab: str | None = None,
    ) -> Result:
        """Gives data that fits a JSON Schema. text says what is wanted."""
        page = ""

        async def read(action: PageAction) -> None:
            nonlocal page
            page = await reading.page_text(action, target)

        await extraction.check_schema(schema)
        action = await self._runner.run(context, "read", tab, read)
        if not action.has_failed:  # The tab is free again while the model works.
            await extraction.extract(action, page, schema, text)
        return action.result()

    async def _hand_over(self, context: BrowserCall, text: str) -> Result:
        """Asks the person to take over, such as to sign in, and waits. text tells them what to do."""
        if not await context.hand_over(NAME, text):
            return Result("The person declined to take over.", details={"outcome": "declined"})

        async def forget_last_seen(action: PageAction) -> None:
            action.state.last_seen = None

        try:
            seen = (await self._runner.run(context, "read", None, forget_last_seen, reports_changes=True)).result().text
        except ToolError as error:
            seen = str(error)
        return Result(f"The person has handed the browser back.\n{seen}", details={"outcome": "handed back"})

    async def _exec(self, context: BrowserCall, code: str) -> Result:
        """Python in which each action is a function with keyword arguments, called without await."""
        cell = await run_cell(context, NAME, [name for name in self.actions if name != "hand_over"], code)
        result = cell.result()
        files = [file for step in cell.steps for file in step.result.details.get("files", ())]
        # A step's text is seen only if the cell prints it.
        if errors := sum(step.result.details.get("errors", 0) for step in cell.steps if step.action != "console"):
            note = f"New in `console`: {errors:,} error{'s' * (errors > 1)}."
            result = replace(result, text=f"{result.text}\n{note}")
        return replace(result, details=result.details | {"files": files[-SHOWN_FILES:]})
