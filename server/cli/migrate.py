"""Implements `moorage migrate`."""

import asyncio
from pathlib import Path

from broker.cluster.cluster import joining_for
from broker.errors import StartupError
from broker.migrate.home import Migrated, migrate
from server.settings import Settings
from server.startup.options import cluster_options
from server.startup.resealing import PURPOSES
from tools.common.text import some_of

NAMES_SHOWN = 30


def migrate_home(settings: Settings) -> None:
    """Moves the home into PostgreSQL, and prints what was done. Raises StartupError."""
    if not settings.database_url:
        raise StartupError("Set MOORAGE_DATABASE_URL to the PostgreSQL database that the home should move into.")
    if not settings.home.is_dir():
        raise StartupError(f"There is no home at {settings.home}. Check {settings.source('home')}.")
    cluster = cluster_options(settings)
    joining = asyncio.run(joining_for(cluster, Path.cwd())) if cluster else None
    try:
        outcome = migrate(
            settings.home, settings.database_url, settings.machine, joining, settings.secrets_key, PURPOSES
        )
    except StartupError as error:
        raise StartupError(settings.reword(str(error))) from None
    _report(outcome, settings)


def _report(outcome: Migrated, settings: Settings) -> None:
    if outcome.copied is None:
        print("Nothing was copied: the home has no SQLite database, or it has been copied before.")
    else:
        print(f"Sessions copied into PostgreSQL: {outcome.copied}. The original, moorage.db, is as it was.")
    if outcome.clashes:
        print(f"PostgreSQL had these already, and keeps its own: {some_of(outcome.clashes, NAMES_SHOWN)}.")
    if settings.secrets_key:
        print(f"Keys sealed anew with {settings.source('secrets_key')}: {outcome.resealed}.")
    else:
        print("Keys stay sealed with secrets.key. For several machines, set MOORAGE_SECRETS_KEY and run this again.")
    if outcome.unreadable:
        print(f"This home cannot read these, so they stay as they are: {some_of(outcome.unreadable, NAMES_SHOWN)}.")
    print("Start Moorage with the same settings.")
