"""Answers questions about sessions. Code outside the broker reads the store only through these queries."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import date
from pathlib import Path

from broker.errors import NotFoundError, OtherMachineError
from broker.log import transcript
from broker.log.transcript import MESSAGES, TranscriptPage, Types
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets
from broker.sessions.transfer import archive
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.store import Hit, SessionPage, Store
from tools.common.masking import Masker

__all__ = ["MESSAGES", "Hit", "SessionPage", "SessionQueries"]


class SessionQueries:
    """Reads sessions and their logs. Any query may raise StoreUnavailableError."""

    def __init__(
        self,
        store: Store,
        home: Path,
        load_state: Callable[[str], Awaitable[State]],
        secrets: NamedSecrets,
        read_state: Callable[[str], Awaitable[State]],
    ) -> None:
        self._store = store
        self._home = home
        self._load_state = load_state
        self._secrets = secrets
        self._read_state = read_state

    @property
    def masker(self) -> Masker:
        """What masks text that leaves the server. The log may hold a value from before that became a secret."""
        return self._secrets.masker

    # All sessions

    async def recent(
        self,
        *,
        limit: int,
        cursor: str | None = None,
        workspace: str | None = None,
        archived: bool = False,
        pinned: bool | None = None,
        parent: str | None = None,
        runs_each: int | None = None,
    ) -> SessionPage:
        """Returns a page of the archived sessions or of the others, the most recently active first.

        With `parent` they are that session's children, and otherwise none is a child. `runs_each` limits the
        finished runs of each schedule and webhook.
        """
        return await self._store.sessions(
            limit=limit,
            cursor=cursor,
            workspace=workspace,
            archived=archived,
            pinned=pinned,
            parent=parent,
            runs_each=runs_each,
        )

    async def search(
        self, query: str, *, limit: int, cursor: str | None = None, workspace: str | None = None
    ) -> SessionPage:
        """Returns a page of the sessions, archived or not, that contain every word of the query."""
        return await self._store.search(query, limit=limit, cursor=cursor, workspace=workspace)

    async def unfinished(self) -> list[e.Session]:
        """Returns the sessions that have work left to do."""
        return [session for id in await self._store.unfinished() if (session := await self.find(id))]

    async def workspaces(self, limit: int, *, everywhere: bool = False) -> list[str]:
        """Returns the sessions' workspaces, on this machine or on any, the most recently used first."""
        return await self._store.workspaces(limit, everywhere=everywhere)

    async def spending(self, days: int) -> dict[date, e.Spending]:
        """Returns what was spent on each of the last `days` local days, today first."""
        return await self._store.spending(days)

    # One session

    async def find(self, id: str) -> e.Session | None:
        """Returns a session's summary, without loading its log."""
        return await self._store.session(id) if id.isascii() and id.isalnum() else None

    async def get(self, id: str) -> e.Session:
        """Returns a session's summary, without loading its log. Raises NotFoundError."""
        if (session := await self.find(id)) is None:
            raise NotFoundError("There is no such session.")
        return session

    async def get_own(self, id: str) -> e.Session:
        """Returns a session whose files and programs are here. Raises NotFoundError or OtherMachineError."""
        if (session := await self.get(id)).machine != self._store.machine:
            raise OtherMachineError(session.machine)
        return session

    async def readable_state(self, id: str) -> State:
        """Returns the state of a session on any machine, for a caller that needs nothing but its log."""
        return await self._read_state(id)

    async def state(self, id: str) -> State:
        """Returns a session's current state, and loads the session if necessary. Raises NotFoundError."""
        return await self._load_state(id)

    def folder(self, id: str) -> SessionFolder:
        """Returns the folder in the home that holds a session's artifacts and the output of its commands."""
        return SessionFolder(self._home, id)

    def export(self, state: State) -> AsyncIterator[str]:
        """Yields the session's whole log and its files, in the format that an import reads."""
        return archive.write(self._store, state, self.folder(state.id), self.masker)

    # The whole log, including what a rewind has abandoned

    async def entries(
        self,
        id: str,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int,
        types: Types = None,
        newest: bool = False,
    ) -> list[e.LogEntry]:
        """Returns the first or the `newest` entries strictly between two seqs, oldest first.

        Large entries cut the list short, so only an empty list means the end.
        """
        return await self._store.entries(id, after=after, before=before, limit=limit, types=types, newest=newest)

    async def entry(self, id: str, seq: int) -> e.LogEntry:
        """Returns one entry. Raises NotFoundError."""
        return await transcript.entry_at(self._store, id, seq)

    # The live branch of the log: what no rewind has abandoned

    async def live_entries(
        self,
        state: State,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int,
        types: Types = None,
        newest: bool = False,
    ) -> list[e.LogEntry]:
        """Returns what `entries` would, but only from the live branch, and nothing newer than the state."""
        return await transcript.entries(
            self._store, state, after=after, before=before, limit=limit, types=types, newest=newest
        )

    def stream_live_entries(
        self, state: State, *, after: int = 0, before: int | None = None
    ) -> AsyncIterator[e.LogEntry]:
        """Yields all live entries strictly between two seqs."""
        return transcript.read(self._store, state, after=after, before=before)

    async def messages(self, state: State, *, limit: int, before: int | None = None) -> TranscriptPage:
        """Returns the last `limit` messages before a seq, each with the entries that follow it."""
        return await transcript.page(self._store, state, limit=limit, before=before)

    async def branch_before(self, state: State, seq: int) -> State:
        """Returns a state with which the queries above read the branch that was live just before a seq."""
        return await transcript.branch_before(self._store, state, seq)
