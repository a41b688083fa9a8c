"""Lists the ChatGPT accounts that have signed in. Each is a provider."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Container

from broker.errors import require_fewer
from broker.models.oauth import chatgpt
from broker.models.oauth.account import RECORDS, Account, SavedAccount
from broker.models.oauth.chatgpt import Grant, Registration
from broker.models.providers.presets import CHATGPT
from broker.models.providers.provider import Provider
from broker.secrets.vault import Vault
from broker.store import Store

HOST_RECORDS = "chatgpt_host"
MAX_ACCOUNTS = 50


class Accounts:
    def __init__(self, store: Store, vault: Vault, on_change: Callable[[], None]) -> None:
        self._store = store
        self._vault = vault
        self._on_change = on_change
        self.by_id: dict[str, Account] = {}
        """By their provider's id. It is replaced whole, so a thread may read."""

    async def load(self) -> None:
        records = await self._store.records(RECORDS)
        self.by_id = {id: self._account(id, SavedAccount.model_validate(record)) for id, record in records.items()}
        if self.by_id and await self._store.are_records_restored():
            for account in self.by_id.values():
                await account.drop_restored_tokens()

    async def take_up(self) -> None:
        """Takes up the accounts that other machines have added, changed or removed."""
        records = await self._store.records(RECORDS)
        for account in self.by_id.values():
            await account.take_up()
        self.by_id = {
            id: self.by_id.get(id) or self._account(id, SavedAccount.model_validate(record))
            for id, record in records.items()
        }
        self._on_change()

    async def close(self) -> None:
        await asyncio.gather(*(account.close() for account in self.by_id.values()))

    def providers(self) -> dict[str, Provider]:
        return {
            id: Provider(
                id=id,
                name=CHATGPT.name + id.removeprefix(CHATGPT.id).replace("-", " "),
                source="settings",
                preset=CHATGPT,
                api=CHATGPT.api,
                base_url=chatgpt.API_URL,
                config_error=account.problem,
                account=account,
            )
            for id, account in self.by_id.items()
        }

    async def host_id(self) -> str:
        """Returns the id by which OpenAI tells this installation from others. It is made at its first use."""
        host_id: str = await self._store.update_record(HOST_RECORDS, "id", lambda it: it or uuid.uuid4().urn)
        return host_id

    async def sign_in(self, grant: Grant, taken: Container[str]) -> Account:
        """Gives the grant to the account that it is for, or to a new one whose id is not `taken`."""
        account = self._owner(grant.registration)
        if account is None:
            require_fewer("too_many_providers", len(self.by_id), MAX_ACCOUNTS, "ChatGPT accounts", "Remove one.")
            ids = itertools.chain([CHATGPT.id], (f"{CHATGPT.id}-{number}" for number in itertools.count(2)))
            free = next(id for id in ids if id not in taken and id not in self.by_id)
            account = self._account(free, SavedAccount(registration=grant.registration))
        await account.sign_in(grant.registration, grant.tokens)
        self.by_id = self.by_id | {account.id: account}
        self._on_change()
        return account

    async def remove(self, id: str) -> None:
        """Forgets an account that has signed out."""
        await self.by_id[id].close()
        await self._store.delete_record(RECORDS, id)
        self.by_id = {other: account for other, account in self.by_id.items() if other != id}
        self._on_change()

    def _owner(self, registration: Registration) -> Account | None:
        """Finds the account of that client, or else the person's signed-out one, so that its sessions go on."""
        own = [it for it in self.by_id.values() if it.saved.registration.subject == registration.subject]
        same_client = (it for it in own if it.saved.registration.client_id == registration.client_id)
        return next(itertools.chain(same_client, (it for it in own if it.problem)), None)

    def _account(self, id: str, saved: SavedAccount) -> Account:
        return Account(id, saved, self._store, self._vault, self._on_change)
