"""Makes a new session out of another one, or out of a file. It appears whole or not at all."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, get_args

from broker import events as e
from broker import transcript
from broker.errors import NotFound, Refusal, StoreUnavailable
from broker.folder import Folder, new_id, sessions_in
from broker.models.catalogue import SCRIPTED
from broker.services import Services
from broker.skills import Skills
from broker.state import State, as_title
from broker.transfer import archive, files
from broker.transfer.copy import Copy
from broker.transfer.lines import Lines, Report
from broker.transfer.pi import PiFile
from broker.transfer.source import Found, Source, disarmed, skills_of

MAX_EVENT_CHARACTERS = 8_000_000
BATCH_CHARACTERS = 500_000
BATCH_ENTRIES = 500
NOT_A_SESSION = (
    "This is not a session file. Moorage imports Pi's .jsonl files and its own: UTF-8, with a header on line 1."
)
OF_CALLS = (e.ToolStarted, e.SkillLoaded, e.ToolResult)


@dataclass(frozen=True)
class Arrival:
    session: e.Session
    notes: tuple[str, ...] = ()
    is_new: bool = True


class Transfers:
    def __init__(
        self,
        services: Services,
        skills: Skills,
        workspace: Path,
        state_of: Callable[[str], Awaitable[State]],
        announce: Callable[[e.SessionChanged], None],
    ) -> None:
        self._services = services
        self._store = services.store
        self._skills = skills
        self._default_workspace = workspace
        self._state_of = state_of
        self._announce = announce
        self._importing = asyncio.Lock()

    async def clean_up(self) -> None:
        """At the start: removes what a crash has left of sessions that never appeared."""
        for id in await self._store.arriving():
            await self._discard(id)

    async def fork(self, id: str, seq: int | None = None) -> e.Session:
        """Copies the branch that leads to an event. Calls up to there bring their results."""
        state, original = await self._state_of(id), self._folder(id)
        seq = state.seq if seq is None else seq
        if not 1 <= seq <= state.seq:
            raise Refusal("invalid", f"seq: The session's events go from 1 to {state.seq}.")
        async with self._arrival() as folder:
            created = await self._opening(folder, state)
            copy, mentions = Copy(folder.session, created, datetime.now(UTC)), files.Mentions(original)

            def add(entries: Sequence[e.Entry]) -> list[e.Entry]:
                for entry in entries:
                    mentions.note(entry.data)
                    copy.add(entry.seq, entry.at, _moved(entry, original, folder))
                return copy.take()

            async for entries in self._up_to(state, seq):
                await self._store.stage(copy.state.id, await asyncio.to_thread(add, entries))
            await asyncio.to_thread(lambda: files.copy_files(mentions.paths(), original, folder))
            if await self._store.session(id) is None:
                raise NotFound("The session was deleted while it was being forked.")
            copy.add(state.seq, datetime.now(UTC), e.Configured(model=state.model, thinking=state.thinking))
            title = state.session.title
            copy.finish(
                e.Titled(title=f"{as_title(title.removesuffix(' (fork)'), 193)} (fork)", by="person"),
                e.Forked(session=id, title=title, up_to=seq),
            )
            return await self._publish(copy)

    async def import_file(self, file: BinaryIO, *, skip_known: bool = False) -> Arrival:
        """One at a time, which bounds the memory, and lets the second of two equal files find the first."""
        async with self._importing:
            digest = await asyncio.to_thread(_digest, file)
            if skip_known and (known := await self._store.imported_as(digest)):
                return Arrival(known, is_new=False)
            async with self._arrival() as folder:
                lines, notes = Lines(file), list[str]()
                source = await self._source(lines, folder)
                created = await self._stand_ins(source, folder, notes)
                copy = Copy(folder.session, created, source.created_at)
                is_tour = await folder.is_scratch(created.workspace)
                found = self._trusted(source.events(), created.workspace, lines.report)
                batches = _batches(found, copy, lines.report, is_tour=is_tour)
                while entries := await _in_thread(lambda: next(batches, [])):
                    await self._store.stage(copy.state.id, entries)
                await self._settle_model(copy, notes)
                imported = e.Imported(source=source.name, notes=(*notes, *lines.report.notes))
                copy.finish(imported)
                return Arrival(await self._publish(copy, digest), imported.notes)

    @asynccontextmanager
    async def _arrival(self) -> AsyncIterator[Folder]:
        id = new_id(16)
        try:
            await self._store.begin_arrival(id)
            yield self._folder(id)
        except BaseException:
            with suppress(StoreUnavailable):  # Then the next start does it.
                await asyncio.shield(self._discard(id))
            raise

    def _folder(self, id: str) -> Folder:
        return Folder(self._services.home, id)

    async def _discard(self, id: str) -> None:
        await self._folder(id).remove()
        await self._store.delete(id)

    async def _publish(self, copy: Copy, digest: str | None = None) -> e.Session:
        await self._store.stage(copy.state.id, copy.take())
        await self._store.publish(copy.state, digest)
        self._announce(e.SessionChanged(session=copy.state.session))
        return copy.state.session

    # Forks

    async def _opening(self, folder: Folder, state: State) -> e.SessionCreated:
        """The mode and the sandbox are the original's as they are now, wherever the fork branches off."""
        original, workspace = self._folder(state.id), state.workspace
        if await original.is_scratch(workspace):
            workspace = await folder.make_scratch()
            await asyncio.to_thread(files.copy_scratch, original, folder)
        return e.SessionCreated(workspace=workspace, mode=state.mode, sandbox=state.sandbox)

    async def _up_to(self, state: State, seq: int) -> AsyncIterator[Sequence[e.Entry]]:
        branch = state if state.is_live(seq) else await transcript.branch_before(self._store, state, seq + 1)
        after = 0
        while batch := await transcript.entries(self._store, branch, after=after, before=seq + 1, limit=BATCH_ENTRIES):
            yield [entry for entry in batch if not isinstance(entry.event, e.Rewound | e.Titled)]
            after = batch[-1].seq
        following = await self._store.entries(state.id, after=seq, limit=1, types=transcript.MESSAGES)
        end = following[0].seq if following else state.seq + 1
        while batch := await self._store.entries(state.id, after=seq, before=end, limit=BATCH_ENTRIES, types=OF_CALLS):
            yield batch
            seq = batch[-1].seq

    # Imports

    async def _source(self, lines: Lines, folder: Folder) -> Source:
        header, inventory = await asyncio.to_thread(lines.header), await self._services.catalogue.inventory()

        def model_name(ref: str) -> str:
            if ref and (model := inventory.get(ref)):
                return model.name
            return "" if self._services.catalogue.options.names_only else ref.partition("/")[2]

        if header.get("type") == archive.TYPE:
            return archive.Archive(header, lines, folder)
        if header.get("type") == "session" and isinstance(header.get("id"), str):
            return PiFile(header, lines, folder, model_name)
        raise Refusal("not_a_session", NOT_A_SESSION)

    def _trusted(self, found: Iterator[Found], workspace: str, report: Report) -> Iterator[Found]:
        """Blocks. A message or a summary keeps a skill that is installed here, where the person can read it."""
        for each in found:
            installed, missing = [], []
            text = each.event.text if isinstance(each.event, e.UserMessage) else None
            for skill in skills_of(each.event):
                if here := self._skills.installed_as(skill, workspace, text):
                    installed.append(here)
                else:
                    missing.append(skill)
                    holder = "summary" if text is None else "message"
                    report.add(each.line, f"the skill is missing or different here, so its text joined the {holder}")
            if event := disarmed(each.event, installed, missing):
                yield replace(each, event=event)

    async def _stand_ins(self, source: Source, folder: Folder, notes: list[str]) -> e.SessionCreated:
        """The first event, with what this server has in place of what the file asks for."""
        wanted, sessions = source.created, sessions_in(self._services.home)
        if source.is_tour:
            workspace = await folder.make_scratch()
        elif not (workspace := await asyncio.to_thread(_usable_folder, wanted.workspace, sessions)):
            workspace = await asyncio.to_thread(os.path.realpath, self._default_workspace)
            named = f"The workspace {as_title(wanted.workspace, 300)} is not on this server"
            notes.append(f"{named if wanted.workspace else 'The file names no workspace'}, so {workspace} stands in.")
        mode, sandbox = await self._no_looser(wanted, notes)
        model = None if wanted.model == SCRIPTED.ref else wanted.model
        return wanted.model_copy(update={"workspace": workspace, "model": model, "mode": mode, "sandbox": sandbox})

    async def _no_looser(self, wanted: e.SessionCreated, notes: list[str]) -> tuple[e.Mode, e.Sandbox]:
        """The stricter of the file's and the defaults. Where the file's sandbox cannot run, the person is asked."""
        permissions = self._services.permissions
        modes = [wanted.mode, permissions.defaults.mode]
        sandbox = max(wanted.sandbox, permissions.defaults.sandbox, key=get_args(e.Sandbox).index)
        try:
            if sandbox != permissions.defaults.sandbox:
                await permissions.require(sandbox)
        except Refusal:
            notes.append(f"The {sandbox} sandbox is not available here, so the agent asks before it changes anything.")
            sandbox = permissions.defaults.sandbox
            modes.append("ask")
        return max(modes, key=get_args(e.Mode).index), sandbox

    async def _settle_model(self, copy: Copy, notes: list[str]) -> None:
        catalogue = self._services.catalogue
        try:
            model = await catalogue.find(copy.model)
        except Refusal:
            if (default := await catalogue.default()) is None:
                return  # The page asks for a model, as it does in any session that has none.
            missing = (
                "The session's model" if catalogue.options.names_only else f"The model {as_title(copy.model or '')}"
            )
            notes.append(f"{missing} is not available here, so {catalogue.label(default)} stands in.")
            model = default
        copy.add(e.END_OF_LOG, datetime.now(UTC), e.Configured(model=model.ref))


def _batches(found: Iterator[Found], copy: Copy, report: Report, *, is_tour: bool) -> Iterator[list[e.Entry]]:
    """Blocks."""
    taken = 0
    for each in found:
        event = each.event
        if isinstance(event, e.Configured) and event.model == SCRIPTED.ref and not is_tour:
            continue
        if isinstance(event, e.ToolResult) and not copy.awaits(event.call):
            report.add(each.line, "left out, because no call awaits this result")
        elif len(event.model_dump_json()) > MAX_EVENT_CHARACTERS:
            report.add(each.line, f"left out for having over {MAX_EVENT_CHARACTERS:,} characters")
        else:
            copy.add(each.place, each.at, event)
        if copy.size >= BATCH_CHARACTERS or copy.state.seq - taken >= BATCH_ENTRIES:
            taken = copy.state.seq
            yield copy.take()


async def _in_thread(work: Callable[[], list[e.Entry]]) -> list[e.Entry]:
    """A cancelled import waits for its thread, which would otherwise write into a folder that has been removed."""
    working = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(working)
    finally:
        await asyncio.wait([working])


def _moved(entry: e.Entry, original: Folder, folder: Folder) -> e.Stored:
    """The model was told paths in the original's folder, which goes when the original does."""
    event, old = entry.event, original.from_home
    if isinstance(event, e.SessionCreated):
        return e.Configured(model=event.model, thinking=event.thinking)
    if old not in entry.data:
        return event
    return event.model_validate_json(entry.data.replace(old, folder.from_home))


def _digest(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def _usable_folder(path: str, sessions: os.PathLike[str]) -> str:
    """Empty if it is none. Another session's folder goes when that session does."""
    if not (os.path.isabs(path) and os.path.isdir(path) and os.access(path, os.X_OK)):
        return ""
    real = os.path.realpath(path)
    return "" if f"{real}/".startswith(f"{os.path.realpath(sessions)}/") else real
