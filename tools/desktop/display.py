"""Where a session's programs appear: on a private desktop, or on the person's own."""

import asyncio
import os
import re
import secrets
import shutil
import socket
import struct
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tools.base.service import SandboxMounts
from tools.common import durable
from tools.desktop import packages
from tools.errors import ToolError
from tools.shell.process import Process

HOST = Path(__file__).parent / "host"
START = (sys.executable, "-I", "-S", str(HOST / "claim_display.py"), "bash", "--norc", str(HOST / "start.sh"))
START_SECONDS = 30
# Toolkits show their trees only when they are asked to.
ACCESSIBLE = {
    "ACCESSIBILITY_ENABLED": "1",
    "GNOME_ACCESSIBILITY": "1",
    "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1",
    "NO_AT_BRIDGE": "0",
}
ON_X11 = {"XDG_SESSION_TYPE": "x11", "GDK_BACKEND": "x11", "QT_QPA_PLATFORM": "xcb"}
# The defaults need services, which a private bus doesn't start, or a graphics card.
WITHOUT_SERVICES = {
    "GSETTINGS_BACKEND": "memory",
    "GIO_USE_VFS": "local",
    "GTK_USE_PORTAL": "0",
    "GSK_RENDERER": "cairo",
}
HOST_DESKTOP_VARIABLES = ("WAYLAND_DISPLAY", "SESSION_MANAGER", "XDG_CURRENT_DESKTOP", "GTK_A11Y", "GTK_IM_MODULE")
FAMILY_LOCAL, FAMILY_WILD = 256, 65535


class RealDisplay:
    """The person's own desktop, which Moorage neither starts nor stops."""

    def __init__(self) -> None:
        is_x11 = sys.platform == "linux" and not os.environ.get("WAYLAND_DISPLAY")
        self.backend = "x11" if is_x11 else "xa11y"

    async def is_up(self) -> bool:
        return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))

    async def start(self, environment: Mapping[str, str]) -> None:
        raise ToolError("MOORAGE_DESKTOP is real, but Moorage was not started on a desktop: DISPLAY is not set.")

    async def stop(self) -> None:
        pass

    def mounts(self) -> SandboxMounts:
        return SandboxMounts()

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return {**base, **ACCESSIBLE}

    def program_environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return self.environment(base)


class PrivateDisplay:
    """An X server, a bus and a window manager under a supervisor, so that they outlive the server.

    A socket's path must be short, so the sockets are in /tmp, and `sockets` in the folder links to them.
    """

    backend = "private"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._host = Process(folder / "host")
        self._address = ""
        self._sockets = Path()

    async def is_up(self) -> bool:
        if not await self._host.is_alive():
            self._address = ""
        elif not self._address and (ready := re.search(r"^ready on (:\d+)$", await self._host.output(100_000), re.M)):
            self._sockets = await asyncio.to_thread((self._folder / "sockets").readlink)
            self._address = ready[1]
        return bool(self._address)

    async def start(self, environment: Mapping[str, str]) -> None:
        if sys.platform != "linux":
            raise ToolError("Private desktops need Linux. The person can offer their own with MOORAGE_DESKTOP=real.")
        if problem := await asyncio.to_thread(packages.problem):
            raise ToolError(problem)
        await self.stop()
        registry = await asyncio.to_thread(self._prepare)
        own = {"XAUTHORITY": str(self._folder / "authority"), "XDG_CACHE_HOME": str(self._folder / "host")}
        program = [*START, str(self._sockets), registry]
        await self._host.run(program, cwd=Path("/"), env=self.environment(environment) | own)
        try:
            async with asyncio.timeout(START_SECONDS):
                while await self._host.is_alive():
                    if await self.is_up():
                        return
                    await asyncio.sleep(0.02)
        except TimeoutError:
            pass
        output = await self._host.output(2000)
        await self.stop()
        raise ToolError(f"The desktop did not start.\n{output}")

    async def stop(self) -> None:
        self._address = ""
        await self._host.stop()
        await asyncio.to_thread(self._remove_files)

    def mounts(self) -> SandboxMounts:
        """Returns what commands need to show windows here.

        They keep their own session bus, which may have a keyring.
        """
        x_socket = Path(f"/tmp/.X11-unix/X{self._address.removeprefix(':')}")
        paths = (x_socket, self._sockets / "bus", self._sockets / "authority")
        return SandboxMounts(self._addresses() | ACCESSIBLE | ON_X11, paths, folders=(self._sockets / "run",))

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in base.items() if name not in HOST_DESKTOP_VARIABLES}
        language = {} if "utf" in base.get("LANG", "").lower() else {"LANG": "C.UTF-8"}
        addresses = self._addresses()
        bus = {"DBUS_SESSION_BUS_ADDRESS": addresses["AT_SPI_BUS_ADDRESS"]}
        return kept | language | addresses | bus | ACCESSIBLE | ON_X11 | WITHOUT_SERVICES

    def program_environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Returns a program's variables, and creates a runtime folder for it.

        Programs name their sockets after their pid, which is the same in every sandbox, so they cannot share one.
        """
        variables = self.environment(base)
        del variables["AT_SPI_BUS_ADDRESS"]  # With it, Qt 5 shows no tree. Programs learn the address from the worker.
        return variables | {"XDG_RUNTIME_DIR": tempfile.mkdtemp(prefix="", dir=self._sockets / "run")}

    def _addresses(self) -> dict[str, str]:
        return {
            "DISPLAY": self._address,
            "XAUTHORITY": str(self._sockets / "authority"),
            "AT_SPI_BUS_ADDRESS": f"unix:path={self._sockets / 'bus'}",
        }

    def _prepare(self) -> str:
        """Creates the folders and the X authority. Returns the path of AT-SPI's registry."""
        durable.make_folders(self._folder.parent)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._sockets = Path(tempfile.mkdtemp(prefix="moorage-desktop-", dir="/tmp"))
        (self._folder / "sockets").symlink_to(self._sockets)
        (self._sockets / "run").mkdir(mode=0o700)
        # The X server has a copy of its own, out of the programs' reach.
        authority = _authority(secrets.token_bytes(16))
        for folder in (self._folder, self._sockets):
            (folder / "authority").write_bytes(authority)
        return packages.locate("at-spi2-registryd") or ""

    def _remove_files(self) -> None:
        client = self._folder / "sockets"
        if client.is_symlink() and client.readlink().match("/tmp/moorage-desktop-*"):
            shutil.rmtree(client.readlink(), ignore_errors=True)
        shutil.rmtree(self._folder, ignore_errors=True)


def _authority(cookie: bytes) -> bytes:
    """Returns the content of an Xauthority file that is valid for any display number."""

    def entry(family: int, host: str) -> bytes:
        fields = (host.encode(), b"", b"MIT-MAGIC-COOKIE-1", cookie)
        return struct.pack(">H", family) + b"".join(struct.pack(">H", len(each)) + each for each in fields)

    return entry(FAMILY_LOCAL, socket.gethostname()) + entry(FAMILY_WILD, "")
