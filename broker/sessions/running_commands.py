"""Lists the commands that keep running when the server stops."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from broker.errors import StoreUnavailableError
from broker.protocol.events import Session
from broker.state.folder import SessionFolder, sessions_in
from broker.state.session import State
from broker.store import Store
from tools.shell.leftovers import find_leftovers
from tools.terminal.service import TerminalService


@dataclass(frozen=True)
class RunningCommand:
    session: Session
    command: str


async def still_running(store: Store, home: Path, loaded: Iterable[State]) -> list[RunningCommand]:
    running = [
        RunningCommand(state.session, command)
        for state in loaded
        for id, command in state.commands.items()
        if await SessionFolder(home, state.id).process(id).is_alive()
    ]
    sessions = sessions_in(home)
    with suppress(StoreUnavailableError):
        for folder, command in await find_leftovers(sessions):
            if session := await store.session(folder.relative_to(sessions).parts[0]):
                running.append(RunningCommand(session, command))
    return running


async def running_terminals(store: Store, terminals: TerminalService) -> list[RunningCommand]:
    running = []
    with suppress(StoreUnavailableError):
        for each in await terminals.running():
            if session := await store.session(each.session):
                running.append(RunningCommand(session, f"terminal {each.name}: {each.command or 'a shell'}"))
    return running
