"""The worker's entry point. It answers the server's requests concurrently, a line of JSON each."""

import asyncio
import json
import os
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any

from tools.desktop.worker.actions import Actions
from tools.desktop.worker.finder import Finder
from tools.desktop.worker.frames import FrameSource
from tools.desktop.worker.model import AccessibilityTree, DesktopError, WindowSystem
from tools.desktop.worker.outline import window_line
from tools.desktop.worker.physical_input import PhysicalInput
from tools.desktop.worker.queries import Queries
from tools.desktop.worker.request import WorkerReply, WorkerRequest

START_SECONDS = 20
TREE_SECONDS = 3
TOO_SLOW = (
    "The program did not answer within {:g} s. If its tree is deep, as in Chromium and Electron, take a snapshot with "
    "a depth of 3, and then of the subtree under a ref. If it hangs, wait, or close it with force."
)


class Worker:
    def __init__(self, tree: AccessibilityTree, window_system: WindowSystem) -> None:
        self._tree = tree
        self._window_system = window_system
        self._finder = Finder(tree, window_system)
        self._queries = Queries(tree, window_system, self._finder)
        self._input = PhysicalInput(window_system)
        self._frames = FrameSource(window_system)

    async def perform(self, action: str, arguments: dict[str, Any]) -> WorkerReply:
        match action:
            case "next_frame":
                return await self._frames.next_frame(arguments["seen"])
            case "input":
                await self._input.forward(arguments["input"])
                return WorkerReply()
            case "release":
                self._input.release()
                return WorkerReply()
            case "windows":
                return WorkerReply(value={each.id: each.title for each in self._window_system.windows()})
            case "await_window":
                return await self._await_window(arguments["window"])
        request = WorkerRequest(**arguments)
        if action == "wait":
            return await self._queries.wait(request)
        is_query = hasattr(self._queries, action)
        try:
            async with asyncio.timeout(request.timeout):
                if is_query:
                    reply: WorkerReply = await getattr(self._queries, action)(request)
                else:
                    actions = Actions(self._tree, self._window_system, self._finder, self._input, request)
                    reply = await getattr(actions, action)()
                return reply
        except TimeoutError:
            unknown = "" if is_query else " The action may still take effect."
            raise DesktopError(TOO_SLOW.format(request.timeout) + unknown) from None

    async def _await_window(self, id: str) -> WorkerReply:
        """Waits briefly for a new window's accessibility tree, if it has one, and describes the window."""
        pid = next((each.pid for each in self._window_system.windows() if each.id == id), None)
        with suppress(TimeoutError):
            async with asyncio.timeout(TREE_SECONDS):
                while pid and not await self._tree.top_levels(pid):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                await self._tree.settle(pid or 0)
        own = [each for each in self._window_system.windows() if each.pid == pid]
        value = {"app": own[0].app, "title": own[0].title, "pid": pid} if own else None
        return WorkerReply("The window is showing.", "\n".join(map(window_line, own)), value, {"pid": pid})


async def connect(backend: str) -> Worker:
    if backend == "xa11y":
        from tools.desktop.worker.backends.portable import PortableTree, PortableWindowSystem

        return Worker(PortableTree(), PortableWindowSystem())
    from tools.desktop.worker.backends.atspi import AtspiTree
    from tools.desktop.worker.backends.bus import DBusConnection
    from tools.desktop.worker.backends.x11 import X11WindowSystem

    async with asyncio.timeout(START_SECONDS):
        window_system = X11WindowSystem()
        while not window_system.has_window_manager:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        session = await DBusConnection.of_session()
        bus = await DBusConnection.of_accessibility(session)
        if backend == "private":
            window_system.announce_bus(address := os.environ["AT_SPI_BUS_ADDRESS"])
            await session.announce(address)
        return Worker(AtspiTree(bus, session, window_system.windows), window_system)


async def serve(backend: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    worker = await connect(backend)
    running: dict[int, asyncio.Task[None]] = {}

    async def answer(id: int, action: str, arguments: dict[str, Any]) -> None:
        try:
            reply = vars(await worker.perform(action, arguments))
        except DesktopError as error:
            reply = {"error": str(error), "app_text": error.app_text}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": "The desktop failed:", "app_text": f"{type(error).__name__}: {error}", "is_fatal": True}
        finally:
            del running[id]
        print(json.dumps({"id": id, **reply}), file=replies, flush=True)

    def dispatch(message: dict[str, Any]) -> None:
        if message["action"] != "cancel":
            running[message["id"]] = asyncio.create_task(answer(**message))
        elif task := running.get(message["id"]):
            task.cancel()

    loop = asyncio.get_running_loop()

    def listen() -> None:
        for each in sys.stdin.buffer:
            loop.call_soon_threadsafe(dispatch, json.loads(each))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    await asyncio.Event().wait()


def main(backend: str) -> None:
    try:
        asyncio.run(serve(backend))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
