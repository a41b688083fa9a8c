"""Previews and carries out purges."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from broker.errors import NotFoundError, RequestError, StoreUnavailableError, UnreadableLogError
from broker.log import transcript
from broker.log.feed import Feed
from broker.memory.files import MemoryFileError
from broker.permissions.rules import RULES
from broker.protocol import events as e
from broker.purge import files
from broker.purge.events import EventRewriter
from broker.purge.pending import PendingPurges
from broker.purge.survey import UNREACHABLE, UNREACHABLE_IN_POSTGRES, PurgeReport, SessionFinding, SessionSurvey
from broker.purge.text import PurgedText, checked
from broker.services import Services
from broker.sessions.registry import SessionRegistry
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.store.database import sqlite
from broker.triggers.schedules.registry import RUNS_OF, SCHEDULES, ScheduleRegistry
from broker.triggers.webhooks.definitions import RECORD as WEBHOOKS
from broker.triggers.webhooks.service import DUE, WebhookService
from tools.browser.tabs.registry import RECORD as BROWSER_TABS
from tools.common.background import ignore_failure
from tools.errors import ToolError

log = logging.getLogger(__name__)

MAX_PASSES = 5
IN_OLD_FILES = "In the unused space of PostgreSQL's files, until no machine is at work and they can be rebuilt"
IN_A_COPY = (
    "Perhaps in {}, a copy from before an upgrade that could not be cleaned. Delete it under Storage in /settings"
)
BEFORE_POSTGRES = "Perhaps in {}, the database from before PostgreSQL. Delete it if you need nothing in it"
GO_ON = "The purge is not finished. Try again; the next start of the server also finishes it."


class PurgeService:
    def __init__(
        self,
        services: Services,
        sessions: SessionRegistry,
        feed: Feed,
        wait_for_transfers: Callable[[], Awaitable[None]],
        schedules: ScheduleRegistry,
        webhooks: WebhookService,
        *,
        is_postgres: bool,
    ) -> None:
        self._services = services
        self._store = services.store
        self._sessions = sessions
        self._feed = feed
        self._wait_for_transfers = wait_for_transfers
        self._schedules = schedules
        self._webhooks = webhooks
        self._is_postgres = is_postgres
        self._pending = PendingPurges(services.home)
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[PurgeReport]] = set()

    async def preview(self, given: str) -> PurgeReport:
        """Says where a text is, and changes nothing. Raises RequestError."""
        text, surveys = await asyncio.to_thread(PurgedText, checked(given)), dict[str, SessionSurvey]()
        await self._look(text, surveys)
        return await self._report(text, surveys, await self._find_outside_sessions(text))

    async def purge(self, given: str) -> PurgeReport:
        """Removes a text, and says where it was. It goes on even if the caller leaves. Raises RequestError."""
        self._tasks.add(task := asyncio.create_task(self._purge(checked(given))))
        task.add_done_callback(self._tasks.discard)
        ignore_failure(task)
        return await asyncio.shield(task)

    async def waiting_for(self) -> list[str]:
        """Names the other machines that have yet to carry out a purge."""
        return []

    async def resume(self) -> None:
        """Finishes what an earlier server began. Called before any session goes on, so that none sends the text."""
        for given in await self._pending.read():
            try:
                await self._purge(given)
            except RequestError as error:
                log.warning("%s", error.message)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _purge(self, given: str) -> PurgeReport:
        async with self._lock:
            try:
                text = await asyncio.to_thread(PurgedText, given)
                report = await self._remove(text)
                clean_copies = partial(self._store.old_copies.purge, text, EventRewriter(text), (RULES, BROWSER_TABS))
                for path in await asyncio.to_thread(clean_copies):
                    report.kept.append((BEFORE_POSTGRES if path.name == sqlite.FILE else IN_A_COPY).format(path))
                if self._services.shared_files:  # The database has a copy of the memory.
                    await self._services.shared_files.sync()
                if not await self._store.erase_deleted():
                    report.kept.append(IN_OLD_FILES)
                await self._pending.write(
                    {key: ids for key, ids in (await self._pending.read()).items() if key != given}
                )
            except (OSError, ToolError) as error:
                raise StoreUnavailableError(f"{getattr(error, 'strerror', error)}. {GO_ON}") from None
            except StoreUnavailableError as error:
                raise StoreUnavailableError(f"{error.message} {GO_ON}") from None
            return report

    async def _remove(self, text: PurgedText) -> PurgeReport:
        pending, surveys = await self._pending.read(), dict[str, SessionSurvey]()
        due = pending.setdefault(text.text, [])
        await self._pending.write(pending)
        outside = await self._find_outside_sessions(text)
        # A later pass finds what working sessions and forks have copied meanwhile.
        for _ in range(MAX_PASSES):
            await self._remove_outside_sessions(text)
            await self._wait_for_transfers()
            due[:] = dict.fromkeys([*due, *await self._look(text, surveys)])
            if not due:
                return await self._report(text, surveys, outside)
            await self._pending.write(pending)
            for id in due:
                await self._rewrite_session(id, text)
            due.clear()
        report = await self._report(text, surveys, outside)
        report.kept.append("A working session keeps producing it. Stop that session, and purge again")
        return report

    async def _look(self, text: PurgedText, surveys: dict[str, SessionSurvey]) -> list[str]:
        """Brings the surveys up to date, and returns the sessions that have something new to remove."""
        found = []
        for id, seq in (await self._store.heads()).items():
            survey, runner = surveys.setdefault(id, SessionSurvey(id, text)), self._sessions.runners.get(id)
            if survey.read_to == seq and not runner:
                continue
            in_flight = runner.journal.in_flight.texts() if runner else []
            if await survey.look(self._store, self._folder(id)) or any(text.mask(it) != it for it in in_flight):
                found.append(id)
        return found

    async def _rewrite_session(self, id: str, text: PurgedText) -> None:
        async with self._sessions.paused(id) as runner:
            # Files come first: the session reads them again when it goes on, and so does the index.
            for path in await asyncio.to_thread(files.holding, self._folder(id), text):
                await asyncio.to_thread(files.overwrite, path, text)
            rewrite = partial(self._rewrite_log, id, text)
            await (runner.journal.replace_state(rewrite) if runner else rewrite())

    async def _rewrite_log(self, id: str, text: PurgedText) -> State | None:
        await self._store.rewrite(id, EventRewriter(text), text.mask)
        with suppress(UnreadableLogError, NotFoundError):
            if loaded := await self._store.load(id):
                self._feed.publish(id, await transcript.entry_at(self._store, id, loaded.state.seq), loaded.state)
                self._feed.announce(loaded.state.session)
                return loaded.state
        return None

    async def _remove_outside_sessions(self, text: PurgedText) -> None:
        memory = self._services.memory
        async with memory.lock:
            for project in await self._memories_holding(text):
                try:
                    await memory.rewrite(project, text.mask)
                except MemoryFileError:  # It is too large, or in another encoding.
                    await asyncio.to_thread(files.overwrite, memory.path(project).resolve(), text)
        for rule in self._rules_holding(text):
            with suppress(NotFoundError):
                await self._services.permissions.revoke(rule)
        for key, tabs in (await self._store.records(BROWSER_TABS)).items():
            if text.is_in_json(json.dumps(tabs, ensure_ascii=False)):
                await self._store.delete_record(BROWSER_TABS, key)
        await self._schedules.purge(text.mask)
        await self._webhooks.purge(text.mask)
        await self._services.checkpoints.tracker.mask_commands(text.mask)
        if self._services.cluster:
            await self._store.elsewhere.mask_waiting(text.mask)

    async def _find_outside_sessions(self, text: PurgedText) -> dict[str, Any]:
        """Returns the report's fields about memories, rules, schedules and webhooks."""
        memories = [str(self._services.memory.path(project)) for project in await self._memories_holding(text)]
        schedules = await self._schedules.holding(text.mask)
        webhooks, rules = len(await self._webhooks.definitions.holding(text.mask)), len(self._rules_holding(text))
        return {"memories": memories, "rules": rules, "schedules": schedules, "webhooks": webhooks}

    async def _memories_holding(self, text: PurgedText) -> list[str | None]:
        memory = self._services.memory
        projects = (None, *await memory.projects())
        return await asyncio.to_thread(lambda: [it for it in projects if files.holds(memory.path(it).resolve(), text)])

    def _rules_holding(self, text: PurgedText) -> list[str]:
        return [rule.id for rule in self._services.permissions.rules if text.mask(rule.pattern) != rule.pattern]

    async def _report(
        self, text: PurgedText, surveys: dict[str, SessionSurvey], outside: dict[str, Any]
    ) -> PurgeReport:
        findings, kept, providers = [], [], set()
        for survey in surveys.values():
            is_found = survey.seqs or survey.files
            if (is_found or survey.kept_events or survey.terminals) and (
                session := await self._store.session(survey.id)
            ):
                title, first = text.mask(session.title), min(survey.seqs, default=None)
                if is_found:
                    counts = {"events": len(survey.seqs), "files": survey.files}
                    findings.append(SessionFinding(id=session.id, title=title, first=first, **counts))
                kept += [f"In “{title}”, as an id, a name or a path"] * bool(survey.kept_events)
                kept += [f"In “{title}”, in the command of the terminal {it}. Close it" for it in survey.terminals]
                providers |= await self._providers(survey, session)
        kinds = await self._store.record_kinds(text.is_in_json)
        kinds = [kind for kind in kinds if not (outside["schedules"] and kind.startswith((SCHEDULES, RUNS_OF)))]
        kinds = [kind for kind in kinds if not (outside["webhooks"] and kind == WEBHOOKS)]
        kept += [f"In a setting of the kind “{kind}”" for kind in kinds if kind not in (BROWSER_TABS, RULES, DUE)]
        return PurgeReport(
            sessions=findings,
            **outside,
            providers=sorted(providers),
            kept=kept,
            unreachable=[*UNREACHABLE, *[UNREACHABLE_IN_POSTGRES] * self._is_postgres],
        )

    async def _providers(self, survey: SessionSurvey, session: e.Session) -> set[str]:
        refs = {ref for ref in survey.models if ref}
        if None in survey.models or (survey.is_sendable and session.status == "working"):
            model = await self._services.catalogue.usable(session.model)
            refs |= {model.ref} if model else set(filter(None, [session.model]))
        return {ref.partition("/")[0] for ref in refs}

    def _folder(self, id: str) -> SessionFolder:
        return SessionFolder(self._services.home, id)
