"""Makes the keys that a home stored while it worked alone readable for the other machines."""

import asyncio

from broker.migrate.sealed import Purpose, Resealer
from broker.secrets.vault import Vault
from server.notifications import recipients, web_push
from tools.base.service import Records

PURPOSES: dict[str, Purpose] = {
    recipients.RECORD_KIND: lambda id, _: recipients.purpose_of(id),
    web_push.RECORD_KIND: lambda name, _: name,
}


async def reseal(records: Records, vault: Vault) -> None:
    """Seals with MOORAGE_SECRETS_KEY what only the home's key file opens. Raises StoreUnavailableError."""
    if not await asyncio.to_thread(vault.path.exists):
        return
    resealer = Resealer(vault, PURPOSES)
    for kind in resealer.purposes:
        for key, record in (await records.records(kind)).items():
            if (anew := await asyncio.to_thread(resealer.record, kind, key, record)) != record:
                await records.swap_record(kind, key, record, anew)
