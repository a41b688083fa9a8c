"""The desktop tool over a temporary folder, with a real private desktop."""

import re
from contextlib import asynccontextmanager

from dbus_fast import Message
from dbus_fast.aio import MessageBus

from tools.desktop.equipment import Desktop, DesktopOptions


def ref_in(text, beginning):
    """Of the first line that begins so."""
    return re.search(rf"^ *{re.escape(beginning)}.*?\[ref=(\w+)\]", text, re.MULTILINE)[1]


@asynccontextmanager
async def as_a_persons_desktop(outlet):
    """The variables of a private desktop whose session bus, like a person's, tells the way to accessibility."""
    variables = dict(outlet.environment)
    address = variables.pop("AT_SPI_BUS_ADDRESS")
    bus = await MessageBus(address).connect()
    bus.add_message_handler(
        lambda call: Message.new_method_return(call, "s", [address]) if call.member == "GetAddress" else None
    )
    await bus.request_name("org.a11y.Bus")
    try:
        yield variables | {"DBUS_SESSION_BUS_ADDRESS": address}
    finally:
        bus.disconnect()


class Driver:
    """`await driver.click(ref=…)` gives the text of a call that must succeed."""

    def __init__(self, context, **options):
        self.context = context
        self.options = DesktopOptions(**options)
        self.equipment = Desktop(context.home, self.options)

    async def call(self, action, **arguments):
        # Only a failure reaches this timeout, however busy the machine is.
        return await self.context.run(self.equipment.tools[0], action=action, **{"timeout": 60, **arguments})

    def __getattr__(self, action):
        async def succeed(**arguments):
            result = await self.call(action, **arguments)
            assert not result.is_error, result.text
            return result.text

        return succeed

    async def refusal(self, action, **arguments):
        result = await self.call(action, **arguments)
        assert result.is_error, result.text
        return result.text

    @property
    def screen(self):
        return self.equipment.screen(self.context.session)

    async def outlet(self):
        return await self.equipment.outlet(self.context.session)

    async def restart(self):
        await self.equipment.close()
        self.equipment = Desktop(self.context.home, self.options)
        await self.equipment.open()

    async def end(self):
        await self.screen.shut()
        await self.equipment.close()
