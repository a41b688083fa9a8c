"""Implements `moorage doctor`: it prints a line for each thing that Moorage needs, with the fix if it is missing."""

import asyncio
import shutil
import stat
from collections.abc import Callable

from broker.cluster.cluster import Machine
from broker.errors import RequestError, StartupError
from broker.models.catalogue.catalogue import LIST_WAIT_SECONDS, NO_MODEL
from broker.sessions import maintenance
from server.auth.origins import is_loopback
from server.cli.client import ServerAddress
from server.settings import Settings
from server.startup import home
from server.startup.exposure import require_protection
from server.startup.options import cluster_options, model_options
from tools.browser.chromium import check_chromium
from tools.common import git
from tools.common.text import MB, human_size
from tools.desktop import packages
from tools.errors import ToolError
from tools.sandbox import bubblewrap
from tools.terminal.tmux import find_tmux

MIN_FREE_BYTES = 100 * MB


def examine(settings: Settings) -> bool:
    """Prints each check, and says whether the agent could work at all."""
    has_store = _report("Home", _home, settings) and _report("Database", _database, settings)
    is_joined = not settings.nats_url or (has_store and _report("NATS", _nats, settings))
    if settings.nats_url and has_store:
        _report("Machines", _machines, settings, is_needed=False)
    has_model = has_store and _report("Models", _models, settings)
    _report("Chromium", _chromium, settings, is_needed=False)
    _report("Desktop", _desktop, settings, is_needed=False)
    _report("Terminal", lambda _: find_tmux(), settings, is_needed=False)
    _report("Git", _git, settings, is_needed=False)
    has_sandbox = _report("Sandbox", _sandbox, settings, is_needed=settings.sandbox not in (None, "off"))
    return has_sandbox and has_model and is_joined


def _report(name: str, check: Callable[[Settings], str], settings: Settings, *, is_needed: bool = True) -> bool:
    try:
        verdict, finding = "ok", check(settings)
    except (StartupError, RequestError, ToolError) as error:
        verdict, finding = "FAIL" if is_needed else "warn", settings.reword(str(error))
    print(f"{verdict:4}  {name:8} ", *finding.split(), flush=True)
    return verdict != "FAIL"


def _home(settings: Settings) -> str:
    home.prepare(settings)
    home.known_token(settings)
    require_protection(settings, on_loopback=is_loopback(settings.host))
    free = shutil.disk_usage(settings.home).free
    if free < MIN_FREE_BYTES:
        raise StartupError(f"The disk of {settings.home} has {human_size(free)} free. Make room, or move MOORAGE_HOME.")
    is_open = settings.home.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
    return f"{settings.home}, {human_size(free)} free." + (" Others can list it: `chmod 700` it." if is_open else "")


def _database(settings: Settings) -> str:
    if settings.nats_url:
        _joined(settings)
        return f"PostgreSQL opens, and takes this home as the machine {settings.machine}."
    if url := settings.url or home.running_at(settings.home):
        ServerAddress(settings).call("GET", "/api/sessions?limit=1")
        return f"It answers the server at {url}."
    asyncio.run(maintenance.check_database(settings.home, settings.database_url))
    return "PostgreSQL opens." if settings.database_url else "SQLite opens."


def _joined(settings: Settings) -> list[Machine]:
    cluster = cluster_options(settings)
    assert cluster
    assert settings.database_url
    return asyncio.run(maintenance.joined_machines(settings.home, settings.database_url, settings.machine, cluster))


def _nats(settings: Settings) -> str:
    cluster = cluster_options(settings)
    assert cluster
    return f"It answers in {asyncio.run(maintenance.check_nats(cluster)) * 1000:.0f} ms."


def _machines(settings: Settings) -> str:
    machines = _joined(settings)
    listed = "; ".join(f"{each.name} ({each.version}) {_state_of(each)}" for each in machines) or "None has joined yet"
    if any(not (each.online and each.has_nats) for each in machines if each.name != settings.machine):
        raise StartupError(f"{listed}.")
    return f"{listed}."


def _state_of(machine: Machine) -> str:
    return "is away" if not machine.online else "is online" if machine.has_nats else "cannot reach NATS"


def _models(settings: Settings) -> str:
    if settings.url or home.running_at(settings.home):
        answer = ServerAddress(settings).call("GET", "/api/models")
        count, default, problems = len(answer["models"]), answer["default"], list[str]()
    else:
        count, default, problems = asyncio.run(_list_models_without_server(settings))
    if default is None:
        raise StartupError(" ".join([*problems, NO_MODEL]))
    return " ".join([f"{count} listed; the default is {default}.", *problems])


async def _list_models_without_server(settings: Settings) -> tuple[int, str | None, list[str]]:
    options, is_shared = model_options(settings), bool(settings.nats_url)
    async with maintenance.open_catalogue(options, settings.database_url, is_shared=is_shared) as catalogue:
        providers = (await catalogue.inventory()).providers.values()
        await catalogue.wait_for_lists(providers, older_than=LIST_WAIT_SECONDS)
        errors = [f"{each.name}: {error.message}" for each in providers if (error := catalogue.lists.error_of(each))]
        inventory = await catalogue.inventory()
        return len(inventory.listed), inventory.default.ref if inventory.default else None, inventory.problems + errors


def _chromium(settings: Settings) -> str:
    if settings.browser_cdp_url:
        return f"Not tried: {settings.source('browser_cdp_url')} names a running browser."
    return check_chromium(settings.chromium)


def _desktop(settings: Settings) -> str:
    if settings.desktop == "real":
        return f"Not tried: {settings.source('desktop')} chooses your own desktop."
    if problem := packages.problem():
        raise ToolError(problem)
    return "No package is missing."


def _git(settings: Settings) -> str:
    try:
        return git.find_git()
    except git.GitMissingError:
        advice = "Install it with your package manager: `apt install git`."
        raise ToolError(f"Without git there is no undo, and searches include ignored files. {advice}") from None


def _sandbox(settings: Settings) -> str:
    if problem := bubblewrap.problem():
        raise ToolError(problem)
    return "bubblewrap runs."
