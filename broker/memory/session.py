"""Changes the memory on behalf of one session, and logs each change there so that the person can undo it."""

import asyncio
from dataclasses import dataclass

from broker.errors import ConflictError, NotFoundError, as_tool_error
from broker.log import transcript
from broker.log.journal import Journal
from broker.memory import search
from broker.memory.files import MemoryFiles, require_room
from broker.memory.recall import GIVEN_BYTES, project_of
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.store import Store
from tools.base.result import Result
from tools.common.text import human_size, valid
from tools.errors import ToolError
from tools.memory import notes
from tools.memory.notes import Change, Scope

GIVE_UP = "Do not try again; tell the person."
IS_LONG = (
    f"This memory is now over {human_size(GIVEN_BYTES)}, so sessions get only its start and its end. Nothing is lost, "
    "and you need do nothing now; tell the person that they can tidy it in Settings."
)


@dataclass(frozen=True)
class SessionMemory:
    journal: Journal
    files: MemoryFiles
    store: Store

    async def add(self, call: str, scope: Scope, text: str) -> Result:
        with as_tool_error(GIVE_UP):
            async with self.files.lock:
                change = notes.adding(await self._read(scope), self.files.mask(valid(text)))
                return await self._make(call, scope, change) if change else Result("That is in memory already.")

    async def replace(self, call: str, scope: Scope | None, old: str, text: str | None) -> Result:
        new, failures = text and self.files.mask(valid(text)), []
        scopes: tuple[Scope, ...] = (scope,) if scope else ("project", "user")
        with as_tool_error(GIVE_UP):
            async with self.files.lock:
                for each in scopes:
                    try:
                        change = notes.replacing(await self._read(each), self.files.mask(old), new)
                    except ToolError as error:
                        failures.append(f"Scope {each}: {error}")
                    else:
                        return await self._make(call, each, change)
        raise ToolError("\n".join(["Nothing was changed.", *failures]))

    async def search(self, query: str) -> Result:
        return await search.search(self.store, self.files, self.journal.state, query)

    async def undo(self, command: c.UndoMemory) -> None:
        """Takes back one change, and leaves those made since. Raises RequestError."""
        id = self.journal.state.id
        changed = (await transcript.entry_at(self.store, id, command.seq)).event
        if not isinstance(changed, e.MemoryChanged):
            raise NotFoundError("That event is no change to the memory.")
        change = Change(self.files.mask(changed.before), self.files.mask(changed.after)).inverse
        async with self.files.lock:
            undone = await self.store.entries(id, after=command.seq, limit=1000, types=[e.MemoryUndone])
            if any(isinstance(it.event, e.MemoryUndone) and it.event.change == command.seq for it in undone):
                return
            text = await self._read(changed.scope)
            restored = change.apply(text)
            # The first try may have been cut off between the file and the log.
            is_back = change.after and f"\n{change.after}\n" in f"\n{text}"
            if restored is None and not is_back:
                raise ConflictError("memory_changed", "That note has changed since. Edit it in Settings, under Memory.")
            if restored is not None:
                project = project_of(self.journal.state, changed.scope)
                await self.files.require_may_have_memory(project)
                await self.files.write(project, restored)
            event = e.MemoryUndone(change=command.seq, scope=changed.scope, note=changed.after or changed.before)
            await self.journal.commit(lambda _: [event], command=command.id)

    async def _read(self, scope: Scope) -> str:
        return await self.files.read(project_of(self.journal.state, scope))

    async def _make(self, call: str, scope: Scope, change: Change) -> Result:
        """Logs a change and then makes it, so that no crash leaves one that the person cannot see."""
        text = change.apply(await self._read(scope))
        if text is None:
            raise ToolError("Nothing was changed: the person has just edited that note.")
        if len(change.after) > len(change.before):
            require_room(text)
            await self.files.require_may_have_memory(project_of(self.journal.state, scope))

        async def log_and_write() -> None:
            event = e.MemoryChanged(call=call, scope=scope, before=change.before, after=change.after)
            await self.journal.commit(lambda _: [event])
            await self.files.write(project_of(self.journal.state, scope), text)

        writing = asyncio.create_task(log_and_write())
        try:
            await asyncio.shield(writing)
        finally:
            await asyncio.wait([writing])  # A call that is stopped keeps the lock until the file is written.
        done = f"Saved, in scope {scope}:\n{change.after}" if change.after else f"Removed:\n{change.before}"
        return Result(f"{done}\n\n{IS_LONG}" if len(text.encode()) > GIVEN_BYTES else done)
