"""Implements `moorage run`: it finds or makes a session, runs one prompt there, and reports how that ended."""

import asyncio
import json
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

from broker.errors import RequestError, StartupError
from broker.protocol.events import Mode, Sandbox
from server.auth.origins import is_local
from server.cli.backend import Backend, ServerBackend
from server.cli.client import Json, ServerAddress
from server.cli.outcome import Interruption, Outcome
from server.cli.printer import Printer
from server.cli.prompt import read_files, read_prompt
from server.cli.turn import PromptRun
from server.settings import Settings
from tools.common import durable
from tools.common.text import one_line, valid

MAX_TIMEOUT_SECONDS = 10**8


@dataclass(frozen=True)
class RunOptions:
    words: Sequence[str] = ()
    session: str | None = None
    latest: bool = False
    model: str | None = None
    mode: str | None = None
    sandbox: str | None = None
    workspace: str | None = None
    worktree: bool = False
    files: Sequence[Path] = ()
    timeout: float | None = None
    url: str | None = None
    standalone: bool = False
    export: Path | None = None
    as_json: bool = False
    as_result: bool = False

    @property
    def choices(self) -> dict[str, str]:
        """Returns the session's settings that were given."""
        given = {"model": self.model, "mode": self.mode, "sandbox": self.sandbox}
        return {name: valid(value) for name, value in given.items() if value is not None}

    def check(self) -> None:
        """Raises RequestError if the options do not go together."""
        continued = "--continue" if self.latest else "--session"
        continues = self.latest or self.session is not None
        for is_both, names in (
            (self.latest and self.session is not None, "--session or --continue"),
            (self.as_json and self.as_result, "--json or --result"),
            (self.standalone and self.url, "--standalone or --url"),
            (self.standalone and continues, f"--standalone or {continued}"),
            (self.worktree and continues, f"--worktree or {continued}"),
            (self.workspace and self.session is not None, "--workspace or --session"),
        ):
            if is_both:
                raise RequestError("invalid", f"Give either {names}.")
        for name, known in (("mode", get_args(Mode)), ("sandbox", get_args(Sandbox))):
            if self.choices.get(name, known[0]) not in known:
                raise RequestError("invalid", f"--{name} is one of {', '.join(known)}.")
        if self.timeout is not None and not 0 < self.timeout <= MAX_TIMEOUT_SECONDS:
            raise RequestError("invalid", "--timeout is a number of seconds above 0.")
        if self.export and (self.export.is_dir() or not os.access(self.export.resolve().parent, os.W_OK)):
            raise RequestError("invalid", f"--export cannot write the file {self.export}.")
        if self.export and self.export.exists() and not self.export.is_file():
            raise RequestError("invalid", f"--export needs a regular file, and {self.export} is none.")


@dataclass
class RunReport:
    """What `--result` prints."""

    session: str | None = None
    outcome: str = ""
    text: str = ""
    cost: float | None = 0
    unpriced: int = 0
    message: str | None = None
    branch: str | None = None
    unanswered: list[Json] = field(default_factory=list)
    untrusted: list[str] = field(default_factory=list)


class RunCommand:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._printer = Printer("json" if options.as_json else None if options.as_result else "text")
        self._report = RunReport()
        self._deadline: float | None = None
        self._prompt = ""
        self._files: list[tuple[str, bytes]] = []

    def run(self) -> int:
        """Returns the exit status."""
        try:
            outcome = self._run()
        except TimeoutError:
            outcome = self._fail(Outcome.TIMEOUT, "The time ran out before stdin ended.")
        except (StartupError, RequestError, FileNotFoundError) as error:
            outcome = self._fail(Outcome.CLIENT_ERROR, " ".join(str(error).split()))
        if self._options.as_result:
            print(json.dumps(vars(self._report) | {"outcome": outcome.word}), flush=True)
        return outcome.status

    def _run(self) -> Outcome:
        options = self._options
        options.check()
        self._deadline = options.timeout and time.monotonic() + options.timeout
        settings = Settings.read(url=options.url)
        server = None if options.standalone else ServerAddress(settings)
        self._files = read_files(options.files)
        self._prompt = read_prompt(options.words, self._deadline, self._printer.note)
        return asyncio.run(self._on_server(server) if server else self._standalone(settings))

    async def _on_server(self, server: ServerAddress) -> Outcome:
        backend, interruption, id = ServerBackend(server), Interruption(self._deadline), self._options.session
        # The folder of this command means nothing on another machine.
        is_here = server.is_of_home or is_local(server.url)
        folder = valid(self._folder()) if is_here else self._options.workspace
        if self._options.latest:
            query = urlencode({"workspace": folder or "", "limit": 1})
            found = (await asyncio.to_thread(server.call, "GET", f"/api/sessions?{query}"))["sessions"]
            if not found:
                raise RequestError("not_found", f"There is no session in {folder or server.url} to continue.")
            id = found[0]["id"]
        if id is None:
            session = await self._create(backend, folder)
        else:
            session = await backend.session(id)
            if changes := {name: value for name, value in self._options.choices.items() if value != session[name]}:
                await backend.command(id, "configure", **changes)
        if folder is None:
            self._printer.note(f"The session works in the server's folder {session['workspace']}.")
        return await self._converse(backend, session, interruption)

    async def _standalone(self, settings: Settings) -> Outcome:
        from server.cli.standalone import open_backend

        folder, interruption = self._folder(), Interruption(self._deadline)
        interruption.listen_for(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # From here on there is clean-up to do.
        async with open_backend(settings, Path(folder), self._printer.note) as backend:
            return await self._converse(backend, await self._create(backend, folder), interruption)

    def _folder(self) -> str:
        return os.path.realpath(os.path.expanduser(self._options.workspace or "."))

    async def _create(self, backend: Backend, folder: str | None) -> Json:
        return await backend.create(
            workspace=folder,
            worktree=self._options.worktree or None,
            branch_hint=one_line(self._prompt, 200),
            **self._options.choices,
        )

    async def _converse(self, backend: Backend, session: Json, interruption: Interruption) -> Outcome:
        report, id = self._report, session["id"]
        report.session, report.branch = id, session["branch"]
        attachments = [await backend.attach(id, name, content) for name, content in self._files]
        interruption.listen_for(signal.SIGINT, signal.SIGTERM)
        run = PromptRun(backend, id, self._printer, interruption)
        try:
            outcome = await run.run(self._prompt, attachments)
        finally:
            report.text, report.message, report.untrusted, report.cost = run.text, run.message, run.untrusted, None
            report.unanswered = [{"kind": each["kind"], "text": each["text"]} for each in run.unanswered]
            if self._options.export and not backend.page(id):  # It is all that will be left, however the run ended.
                await self._export(backend, id, self._options.export)
        with suppress(RequestError):
            now = await backend.session(id)
            before, after = session["spending"], now["spending"]
            report.cost = round(max(0, after["cost"] - before["cost"] - run.cost_before), 8)
            report.unpriced = after["unpriced"] - before["unpriced"]
            if now["running_jobs"] and not backend.page(id):
                self._printer.note("The agent's background jobs are still running, and end with the run.")
        if self._options.export and backend.page(id):
            await self._export(backend, id, self._options.export)
        return outcome

    async def _export(self, backend: Backend, id: str, path: Path) -> None:
        try:
            with durable.replacing(Path(os.path.realpath(path))) as file:  # noqa: ASYNC240
                await backend.export(id, file)
        except OSError as error:
            raise RequestError("invalid", f"The export cannot be saved in {path}: {error.strerror}.") from None

    def _fail(self, outcome: Outcome, message: str) -> Outcome:
        self._report.message = message
        self._printer.note(f"moorage: {message}")
        return outcome
