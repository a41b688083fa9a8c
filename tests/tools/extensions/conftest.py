import asyncio
import time

import pytest

from broker.mcp.logins import Logins
from broker.secrets.vault import Vault
from tests.support.waiting import eventually
from tools.builtin import TOOLS
from tools.extensions.registry import ToolRegistry
from tools.shell.environment import command_environment


class RegistryFixture:
    """A registry over a temporary home, and a way to call its tools."""

    def __init__(self, context):
        self.context, self.home, self.skipped = context, context.home, 0
        self.registry = ToolRegistry(
            TOOLS, self.home, lambda: command_environment((), ()), Logins(None, Vault(self.home))
        )

    def advance_clock(self, seconds):
        """Puts the event loop's clock forward, so that no timeout has to be sat out or raced against."""
        self.skipped += seconds

    async def advance_until(self, condition):
        """Keeps advancing the clock until the condition holds."""
        return await eventually(lambda: condition() or self.advance_clock(5))

    async def load(self):
        """Scans the home, and returns the reports by name once nothing is starting."""
        await self.registry.scan()
        await eventually(lambda: all(each.status != "starting" for each in self.registry.reports()), 90)
        return self.reports

    @property
    def reports(self):
        return {each.name: each for each in self.registry.reports()}

    @property
    def added(self):
        return list(self.registry)[len(TOOLS) :]

    async def call(self, tool, /, **arguments):
        return await self.context.run(self.registry[tool], **arguments)


@pytest.fixture
async def extensions(context, monkeypatch):
    extensions = RegistryFixture(context)
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: time.monotonic() + extensions.skipped)
    yield extensions
    await extensions.registry.close()
