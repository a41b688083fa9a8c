"""One terminal. Its folder holds no input and no output:

terminal.json   how it was opened, and its processes; written last, so a folder without it is half opened
socket          the tmux server's
process/        the record of the supervisor that runs the tmux server; see `tools.shell.process`
"""

import asyncio
import json
import os
import secrets
import shutil
import sys
import termios
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tools.common import durable
from tools.common.text import one_line
from tools.errors import ToolError
from tools.shell.process import Process
from tools.terminal.launch import Author, Launch, Rights
from tools.terminal.tmux import CONFIG, SOCKET, TmuxClient, find_tmux

RECORD = "terminal.json"
START = (sys.executable, "-I", "-S", str(Path(__file__).with_name("start.py")))
START_SECONDS = 20
COLUMNS, ROWS = 120, 30
BYTES_PER_COMMAND = 500
HIDDEN = "[hidden]"
MAX_HIDDEN = 32
SHORTEST_ANSWER = 8
"""Shorter answers, such as `yes`, are no secret, and hiding them would garble the screen."""
WRAPPED_ROWS = 100
HISTORY_ROWS = 10_000
STATUS = "#{pane_dead},#{pane_dead_status},#{alternate_on},#{cursor_x},#{cursor_y},#{history_size},#{@read},#{@hidden}"

InputMode = Literal["keys", "lines", "password"]


class TerminalRecord(BaseModel, frozen=True, defer_build=True):
    """Later releases read this, so a new field needs a default."""

    by: Author
    command: str | None
    rights: Rights
    opened_at: float
    tmux: str
    tty: str
    supervisor_pid: int
    tmux_pid: int
    program_pid: int


@dataclass(frozen=True)
class ScreenText:
    text: str
    has_ended: bool
    code: int | None
    is_full_screen: bool
    cursor: tuple[int, int]
    """The row and the column, from 1."""
    scrolled: int
    """How many rows the scrollback has."""
    unread: int
    """How many of those are new since the agent's last result."""


class Terminal:
    def __init__(self, folder: Path, record: TerminalRecord) -> None:
        self.session, self.name = folder.parents[1].name, folder.name
        self.record = record
        # After an upgrade of tmux, only the program that the server was started from is sure to understand it.
        self.client = TmuxClient(f"/proc/{record.tmux_pid}/exe" if sys.platform == "linux" else record.tmux, folder)
        self.private_line = ""
        """What the person has typed in private, and not yet entered. It outlasts a viewer's connection."""
        self.private_mode: InputMode = "keys"
        self._folder = folder
        self._passwords: list[str] = []

    @classmethod
    async def start(cls, folder: Path, launch: Launch) -> "Terminal":
        """Starts a terminal in a new folder. Raises ToolError."""
        tmux, process = await asyncio.to_thread(find_tmux), Process(folder / "process")
        path = launch.env.get("PATH", os.defpath)
        plan = {"program": launch.program, "cwd": str(launch.cwd), "path": path, "is_confined": bool(launch.wrapper)}

        def prepare() -> None:
            if not launch.cwd.is_dir():
                raise ToolError(f"The workspace {launch.cwd} does not exist.")
            durable.make_folders(folder)
            (folder / "launch.json").write_text(json.dumps(plan))

        await asyncio.to_thread(prepare)
        await process.run([tmux, "-D", "-u", "-S", SOCKET, "-f", str(CONFIG)], cwd=folder, env=launch.variables)
        client = TmuxClient(tmux, folder)
        await _wait_until_listening(client, process)
        printed = await client.run(
            *("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "-P", "-F", "#{pid} #{pane_pid} #{pane_tty}"),
            *(*START, str(folder / "launch.json")),
        )
        tmux_pid, program_pid, tty = printed.split()
        record = TerminalRecord(
            by=launch.by,
            command=launch.command,
            rights=launch.rights,
            opened_at=time.time(),
            tmux=tmux,
            tty=tty,
            supervisor_pid=await asyncio.to_thread(_parent_of, int(tmux_pid)),
            tmux_pid=int(tmux_pid),
            program_pid=int(program_pid),
        )
        await asyncio.to_thread(durable.write, folder / RECORD, record.model_dump_json().encode())
        return cls(folder, record)

    @classmethod
    async def load(cls, folder: Path) -> "Terminal | None":
        """Returns the terminal that an earlier server left in a folder, if it is still there."""
        with suppress(OSError, ValueError):
            record = TerminalRecord.model_validate_json(await asyncio.to_thread((folder / RECORD).read_bytes))
            terminal = cls(folder, record)
            return terminal if await terminal.exists() else None
        return None

    async def exists(self) -> bool:
        """Says whether its tmux server runs. Only then do the process ids in the record mean anything."""
        process = Process(self._folder / "process")
        return await process.is_alive() and not await asyncio.to_thread((process.folder / "status").exists)

    async def is_running(self) -> bool:
        """Says whether its program has yet to end."""
        return await asyncio.to_thread(is_alive, self.record.program_pid, self.record.tmux_pid)

    async def commands(self) -> list[int]:
        """Returns the process ids of what its shell runs, or that of the command in the shell's place."""

        def find() -> list[int]:
            import psutil

            pid, found = self.record.program_pid, []
            if self.record.command:
                return [pid]
            with suppress(psutil.Error):
                for child in psutil.Process(pid).children(recursive=True):
                    with suppress(OSError):  # A shell gives each command a process group of its own.
                        found += [child.pid] if os.getpgid(child.pid) != os.getsid(child.pid) else []
            return found

        return await asyncio.to_thread(find) if await self.exists() and await self.is_running() else []

    async def read(self, scrollback: int = 0) -> ScreenText:
        """Returns the screen, after that many rows of the scrollback, without what the person typed in private."""
        divider, rows = secrets.token_hex(16), ("capture-pane", "-p", "-J", "-S")
        capture = (
            *("display-message", "-p", STATUS, ";", *rows, str(-scrollback - WRAPPED_ROWS), "-E", str(-scrollback - 1)),
            *(";", "display-message", "-p", divider, ";", *rows, str(-scrollback)),
        )
        printed = await self.client.run(*capture)
        if printed.startswith("1,,"):  # tmux can miss the end of a child, and collects its status with the next one's.
            printed = await self.client.run("run-shell", "true", ";", *capture)
        status, _, printed = printed.partition("\n")
        above, _, text = printed.partition(f"\n{divider}\n")
        dead, code, alternate, column, row, scrolled, rows_read, hidden = status.split(",")
        shown = {bytes.fromhex(each).decode() for each in hidden.split()}
        held = {*self._passwords, *self._unentered()} - shown
        appeared = [each for each in held if _without(each, text, above) != text]
        await self.hide(appeared, is_on_screen=True)
        for private in sorted([*shown, *appeared], key=len, reverse=True):
            text = _without(private, text, above)
        return ScreenText(
            text="\n".join(line.rstrip() for line in text.split("\n")).strip("\n"),
            has_ended=dead == "1",
            code=int(code) if code else None,
            is_full_screen=alternate == "1",
            cursor=(int(row) + 1, int(column) + 1),
            scrolled=int(scrolled),
            unread=0 if alternate == "1" else _rows_since(int(rows_read or 0), int(scrolled)),
        )

    async def mark_read(self, screen: ScreenText) -> None:
        """Counts a screen's scrollback as read. tmux remembers that, so a restart does not bring old rows back."""
        if not screen.is_full_screen:
            await self.client.run("set", "-g", "@read", str(screen.scrolled))

    async def type(self, text: str, keys: list[str]) -> None:
        """Types text, and then presses keys, which have tmux's names."""
        await self.end_private_line()
        data = text.replace("\r\n", "\r").replace("\n", "\r").encode()
        parts = (data[at : at + BYTES_PER_COMMAND] for at in range(0, len(data), BYTES_PER_COMMAND))
        lines = [*(f"send-keys -H {part.hex(' ')}" for part in parts), *(f"send-keys -- {_quoted(k)}" for k in keys)]
        await self.client.run_script(lines)

    def input_mode(self) -> InputMode:
        """Says how the program takes its input. A shell or an editor takes keys, and a simple prompt takes lines."""
        try:
            tty = os.open(self.record.tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                flags = termios.tcgetattr(tty)[3]
            finally:
                os.close(tty)
        except (OSError, termios.error):
            return "keys"
        return "keys" if not flags & termios.ICANON else "lines" if flags & termios.ECHO else "password"

    async def hide(self, texts: list[str], *, is_on_screen: bool) -> None:
        """Keeps texts out of all that `read` returns from now on. They are held in memory only."""
        if not is_on_screen:
            self._passwords = [*self._passwords, *texts][-MAX_HIDDEN:]
        elif texts:  # The screen outlives this server, so tmux has to remember.
            await self.client.run_script([f"set -ga @hidden ' {each.encode().hex()}'" for each in texts])

    async def end_private_line(self) -> None:
        """Stops following what the person has begun to type in private, and keeps it hidden."""
        unentered, self.private_line = self._unentered(), ""
        await self.hide(unentered, is_on_screen=True)

    def _unentered(self) -> list[str]:
        """Returns the private answer that stands at a prompt without its Enter, if there is one."""
        line = self.private_line.strip()
        return [line] if self.private_mode == "lines" and len(line) >= SHORTEST_ANSWER else []


async def remove(folder: Path) -> None:
    """Ends all that runs in a terminal, and removes its folder."""
    await Process(folder / "process").stop()
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def is_alive(pid: int, parent: int | None = None) -> bool:
    """Says whether a process runs. Its parent tells it from a later one that got the same id."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and parent in (None, process.ppid())
    return False


def _without(private: str, text: str, above: str) -> str:
    """Hides a private text, also where it has wrapped and begins in the rows above."""
    start = above[max(0, len(above) - len(private) + 1) :]
    if 0 <= (at := (start + text).find(private)) < len(start):
        text = HIDDEN + text[at + len(private) - len(start) :]
    return text.replace(private, HIDDEN)


def _rows_since(earlier: int, scrolled: int) -> int:
    """Counts the rows that a scrollback has gained. A full one drops its oldest tenth, and a program can clear it."""
    if scrolled >= earlier:
        return scrolled - earlier
    return (scrolled - earlier) % (HISTORY_ROWS // 10) if scrolled >= HISTORY_ROWS * 0.9 else scrolled


def _parent_of(pid: int) -> int:
    import psutil

    return psutil.Process(pid).ppid()


def _quoted(key: str) -> str:
    return '"' + "".join(each if each.isalnum() or each == "-" else f"\\{ord(each):03o}" for each in key) + '"'


async def _wait_until_listening(client: TmuxClient, process: Process) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and await process.is_alive():
        with suppress(ToolError):
            if await asyncio.to_thread((client.folder / SOCKET).exists):
                await client.run("show-options", "-s", "escape-time")
                return
        await asyncio.sleep(0.02)
    raise ToolError(f"tmux did not start. {one_line(await process.output(500), 300)}")
