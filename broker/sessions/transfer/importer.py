"""Copies a session out of a file, replacing a workspace, a model or a skill that this server doesn't have."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from broker.errors import RequestError
from broker.models.catalogue.catalogue import Catalogue
from broker.models.catalogue.inventory import Inventory
from broker.permissions.modes import narrower, narrower_sandbox
from broker.permissions.rules import Permissions
from broker.protocol import events as e
from broker.secrets.events import masked
from broker.secrets.named import NamedSecrets
from broker.sessions.transfer import archive
from broker.sessions.transfer.copy import BATCH_ENTRIES, LogCopy
from broker.sessions.transfer.lines import ImportReport, JsonLines
from broker.sessions.transfer.pi import PiFile
from broker.sessions.transfer.source import ImportSource, SourceEvent, sanitize, skills_of
from broker.skills.service import SkillService
from broker.state.folder import SessionFolder, sessions_in
from broker.store import Store
from tools.common.text import one_line
from tools.common.threads import in_thread_to_end

MAX_EVENT_CHARACTERS = 8_000_000
BATCH_CHARACTERS = 500_000
NOT_A_SESSION = (
    "This is not a session file. Moorage imports Pi's .jsonl files and its own: UTF-8, with a header on line 1."
)


@dataclass
class Importer:
    home: Path
    store: Store
    catalogue: Catalogue
    permissions: Permissions
    skills: SkillService
    default_workspace: Path
    secrets: NamedSecrets

    async def stage(self, file: BinaryIO, folder: SessionFolder) -> tuple[LogCopy, tuple[str, ...]]:
        """Stages the file's log.

        Returns the copy, whose last entries have yet to be taken, and notes for the person.
        """
        lines, notes = JsonLines(file), list[str]()
        source = await self._source(lines, folder)
        created = await self._first_event(source, folder, notes)
        copy = LogCopy(folder.session, created, source.created_at)
        is_scratch = await folder.is_scratch(created.workspace)
        found = self._sanitized(source.events(), created.workspace, lines.report)
        batches = _batches(found, copy, lines.report, await self.catalogue.inventory(), is_scratch=is_scratch)
        # A batch that outlived a cancellation would write into a removed folder.
        while entries := await in_thread_to_end(lambda: next(batches, [])):
            await self.store.stage(folder.session, entries)
        await self._choose_model(copy, notes)
        imported = e.Imported(source=source.name, notes=(*notes, *lines.report.notes))
        copy.finish(imported)
        return copy, imported.notes

    async def _source(self, lines: JsonLines, folder: SessionFolder) -> ImportSource:
        header, inventory = await asyncio.to_thread(lines.header), await self.catalogue.inventory()

        def model_name(ref: str) -> str:
            if ref and (model := inventory.get(ref)):
                return model.name
            return "" if self.catalogue.options.names_only else ref.partition("/")[2]

        if header.get("type") == archive.TYPE:
            return archive.MoorageFile(header, lines, folder)
        if header.get("type") == "session" and isinstance(header.get("id"), str):
            return PiFile(header, lines, folder, model_name)
        raise RequestError("not_a_session", NOT_A_SESSION)

    def _sanitized(self, found: Iterator[SourceEvent], workspace: str, report: ImportReport) -> Iterator[SourceEvent]:
        """Yields the events sanitized. A skill is kept only if it is installed here, where the person can read it."""
        for each in found:
            installed, missing = [], []
            text = each.event.text if isinstance(each.event, e.UserMessage) else None
            for skill in skills_of(each.event):
                if here := self.skills.installed_as(skill, workspace, text):
                    installed.append(here)
                else:
                    missing.append(skill)
                    holder = "summary" if text is None else "message"
                    report.add(each.line, f"the skill is missing or different here, so its text joined the {holder}")
            if event := sanitize(each.event, installed, missing):
                yield replace(each, event=masked(event, self.secrets.masker))

    async def _first_event(self, source: ImportSource, folder: SessionFolder, notes: list[str]) -> e.SessionCreated:
        """Builds the first event, with this server's workspace and permissions where the file's cannot be used."""
        wanted, sessions = source.created, sessions_in(self.home)
        if source.is_scratch:
            workspace = await folder.make_scratch()
        elif not (workspace := await asyncio.to_thread(_usable_folder, wanted.workspace, sessions)):
            workspace = await asyncio.to_thread(os.path.realpath, self.default_workspace)
            named = f"The workspace {one_line(wanted.workspace, 300)} is not on this server"
            notes.append(
                f"{named if wanted.workspace else 'The file names no workspace'}, so {workspace} is used instead."
            )
        if wanted.branch:
            notes.append(f"It had a worktree on the branch {one_line(wanted.branch, 300)}. It now works without one.")
            wanted = wanted.model_copy(update={"branch": None})
        mode, sandbox = await self._stricter_permissions(wanted, notes)
        model = None if _needs_scratch(await self.catalogue.inventory(), wanted.model) else wanted.model
        return wanted.model_copy(update={"workspace": workspace, "model": model, "mode": mode, "sandbox": sandbox})

    async def _stricter_permissions(self, wanted: e.SessionCreated, notes: list[str]) -> tuple[e.Mode, e.Sandbox]:
        """Returns the stricter of the file's and the defaults.

        If its sandbox cannot run, the mode is at least `ask`.
        """
        permissions = self.permissions
        mode = narrower(wanted.mode, permissions.defaults.mode)
        sandbox = narrower_sandbox(wanted.sandbox, permissions.defaults.sandbox)
        try:
            if sandbox != permissions.defaults.sandbox:
                await permissions.require(sandbox)
        except RequestError:
            notes.append(f"The {sandbox} sandbox is not available here, so the agent asks before it changes anything.")
            sandbox = permissions.defaults.sandbox
            mode = narrower(mode, "ask")
        return mode, sandbox

    async def _choose_model(self, copy: LogCopy, notes: list[str]) -> None:
        catalogue = self.catalogue
        try:
            model = await catalogue.find(copy.model)
        except RequestError:
            if (default := await catalogue.default()) is None:
                return  # The page asks for a model, as it does in any session that has none.
            missing = (
                "The session's model" if catalogue.options.names_only else f"The model {one_line(copy.model or '', 80)}"
            )
            notes.append(f"{missing} is not available here, so {catalogue.label(default)} is used instead.")
            model = default
        copy.add(e.END_OF_LOG, datetime.now(UTC), e.Configured(model=model.ref))


def _needs_scratch(models: Inventory, ref: str | None) -> bool:
    return bool(ref and (model := models.get(ref)) and model.scratch_only)


def _batches(
    found: Iterator[SourceEvent], copy: LogCopy, report: ImportReport, models: Inventory, *, is_scratch: bool
) -> Iterator[list[e.LogEntry]]:
    """Feeds the events to the copy, and yields its entries in batches of bounded size."""
    taken = 0
    for each in found:
        event = each.event
        if isinstance(event, e.Configured) and _needs_scratch(models, event.model) and not is_scratch:
            continue
        if isinstance(event, e.ToolResult) and not copy.awaits_result(event.call):
            report.add(each.line, "left out, because no call awaits this result")
        elif len(event.model_dump_json()) > MAX_EVENT_CHARACTERS:
            report.add(each.line, f"left out for having over {MAX_EVENT_CHARACTERS:,} characters")
        else:
            copy.add(each.position, each.at, event)
        if copy.size >= BATCH_CHARACTERS or copy.state.seq - taken >= BATCH_ENTRIES:
            taken = copy.state.seq
            yield copy.take()


def _usable_folder(path: str, sessions: os.PathLike[str]) -> str:
    """Returns the real path of a usable workspace, or "". A session's folder is not one: it may be deleted."""
    if not (os.path.isabs(path) and os.path.isdir(path) and os.access(path, os.X_OK)):
        return ""
    real = os.path.realpath(path)
    return "" if f"{real}/".startswith(f"{os.path.realpath(sessions)}/") else real
