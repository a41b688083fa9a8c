"""Lets the command line back up, restore and check a home's stored data without opening a broker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from broker.cluster.cluster import Machine, joining_for
from broker.cluster.options import ClusterOptions
from broker.errors import StartupError
from broker.models.adapters import Adapters
from broker.models.catalogue.catalogue import Catalogue
from broker.models.options import ModelOptions
from broker.secrets.vault import derive_key
from broker.store import Store, survey
from broker.store.backup import back_up, restore
from broker.store.borrowing import open_borrowing
from broker.store.survey import record_in

__all__ = ["back_up", "check_database", "check_nats", "joined_machines", "open_catalogue", "record_in", "restore"]


async def check_database(home: Path, database_url: str | None) -> None:
    """Opens the database and closes it again. Raises StartupError."""
    store = await Store.open(home, database_url)
    await store.close()


async def joined_machines(home: Path, database_url: str, name: str, options: ClusterOptions) -> list[Machine]:
    """Returns the machines without joining them. Raises StartupError if the database would refuse this one."""
    return await asyncio.to_thread(survey.machines_in, home, database_url, name, await joining_for(options, home))


async def check_nats(options: ClusterOptions) -> float:
    """Returns the seconds that a request takes to NATS and back. Raises StartupError."""
    from broker.cluster.bus import NO_NATS, Bus

    bus = Bus(await asyncio.to_thread(derive_key, options.secrets_key, "messages"), lambda: None)
    try:
        await bus.connect(options, "doctor")
        if not bus.is_connected:
            raise StartupError(f"{NO_NATS} Check that it runs, and MOORAGE_NATS_URL.")
        return await bus.check()
    finally:
        await bus.close()


@asynccontextmanager
async def open_catalogue(
    options: ModelOptions, database_url: str | None, *, is_shared: bool = False
) -> AsyncIterator[Catalogue]:
    """Opens the catalogue of models for the length of the block. Raises StartupError."""
    async with AsyncExitStack() as stack:
        if is_shared:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            store = await open_borrowing(folder, options.home, database_url)
        else:
            store = await Store.open(options.home, database_url)
        adapters = Adapters()
        stack.push_async_callback(store.close)
        stack.push_async_callback(adapters.close)
        catalogue = await Catalogue.open(options, store, adapters)
        stack.push_async_callback(catalogue.close)
        yield catalogue
