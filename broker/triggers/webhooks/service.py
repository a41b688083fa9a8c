"""Takes deliveries, and starts one run for each, however often it arrives and whenever the server dies.

A delivery that is accepted is stored as due, then started, then marked as done. Each step can be repeated. GitHub signs
no time, so a captured body stays valid, and the marks are kept for as long as their webhook. Any machine
stores a delivery, and only the webhook's own starts it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from pydantic import BaseModel

from broker.errors import ConflictError, MachineAwayError, NotFoundError, RequestError, StoreUnavailableError
from broker.options import BrokerOptions
from broker.protocol import events as e
from broker.services import Services
from broker.triggers.runs import RunLimits, RunRequest, RunStarter, run_id
from broker.triggers.webhooks.definitions import RECORD, Webhook, WebhookDefinitions
from broker.triggers.webhooks.deliveries import DeliveryLog, WebhookDelivery
from broker.triggers.webhooks.payloads import Payload
from broker.triggers.webhooks.signatures import SignedHeaders, digest
from tools.common.text import one_line

log = logging.getLogger(__name__)

DUE = "webhook_due"
START = "webhook.start"
MAX_WAITING = 200
ANSWER_SECONDS = 7
"""How long an answer waits for its run to start. GitHub gives up after ten seconds."""
RETRY_SECONDS = 5
TOO_MANY = f"{MAX_WAITING} deliveries wait for this webhook's machine already. Deliver it again when that is back."
RESTORED = "The home was restored from a backup, and this run may have happened since."


class TooManyRunsError(RequestError):
    def __init__(self, limit: int, seconds: int) -> None:
        super().__init__("throttled", f"This webhook starts at most {limit:,} an hour. Deliver it again later.")
        self.seconds = seconds


class _Due(BaseModel):
    webhook: str
    delivery: WebhookDelivery
    payload: str


class WebhookService:
    def __init__(self, services: Services, runs: RunStarter, options: BrokerOptions) -> None:
        self.definitions = WebhookDefinitions(services, options)
        self.deliveries = DeliveryLog(services.store)
        self._store = services.store
        self._secrets = services.secrets
        self._runs = runs
        self._starting: dict[str, asyncio.Task[bool]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._cluster = services.cluster
        self._is_closed = False
        if self._cluster:
            self._cluster.handle(START, self._start_for_another)

    async def resume(self) -> None:
        """Starts the runs that an earlier server left due, and from now on those that other machines accept."""
        await self.definitions.adopt_unplaced()
        await self._start_due()
        self._store.watch_records(self._start_due, DUE, RECORD)

    async def _start_due(self) -> None:
        for session, due in (await self._store.records(DUE)).items():
            if not self._is_closed:
                self._start(session, _Due.model_validate(due))

    async def _start_for_another(self, session: str) -> bool:
        """Starts a run that another machine has accepted. Returns False if it cannot start."""
        if due := await self._store.record(DUE, session):
            return await asyncio.shield(self._start(session, _Due.model_validate(due)))
        return await self._store.session(session) is not None

    async def latest_deliveries(self, webhook: Webhook) -> list[WebhookDelivery]:
        """Returns a webhook's latest deliveries, newest first, with those that wait for its machine."""
        waiting, ended = await self._waiting(webhook), await self.deliveries.of(webhook.id)
        listed = {it.key: it for it in ended} | {it.key: it.model_copy(update={"outcome": "waiting"}) for it in waiting}
        return sorted(listed.values(), key=lambda it: it.at, reverse=True)

    async def _waiting(self, webhook: Webhook) -> list[WebhookDelivery]:
        if not self.definitions.places.is_away(webhook.machine):
            return []
        due = map(_Due.model_validate, (await self._store.records(DUE)).values())
        return [it.delivery for it in due if it.webhook == webhook.id]

    async def hold(self) -> None:
        """Pauses every webhook of a restored home, which has forgotten the deliveries since its backup."""
        for webhook in await self.definitions.all():
            await self.definitions.change(webhook.id, {"paused_by": webhook.paused_by or "restore"})
        for session, due in (await self._store.records(DUE)).items():
            await self._fail(session, _Due.model_validate(due), RESTORED)

    async def close(self) -> None:
        self._is_closed = True
        for task in (tasks := list(self._starting.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def delete(self, id: str) -> None:
        """Deletes a webhook. Its runs stay."""
        async with self._lock(id):
            await self.definitions.remove(id)
            await self.deliveries.forget(id)
            await self._store.delete_records(_marks(id))

    async def receive(self, id: str, headers: Mapping[str, str], read: Callable[[], Awaitable[bytes]]) -> str | None:
        """Returns the session of a delivery's run, or None if its event starts none. Raises RequestError.

        The body is read only if the headers are in order. Nothing is stored or counted unless the signature is right.
        """
        signature = SignedHeaders.of(headers)
        await self.definitions.get(id)
        body = await read()
        _, secret = await self.definitions.with_secret(id)
        signed = await asyncio.to_thread(signature.verify, secret, body)
        async with self._lock(id):
            webhook = await self.definitions.get(id)
            session, starting = await self._accept(webhook, signature, signed, body)
        if session and starting and await self._fails_to_start(webhook, session, starting):
            raise ConflictError("not_started", "The run could not start. The webhook's page says why.")
        return session

    async def _fails_to_start(self, webhook: Webhook, session: str, starting: asyncio.Task[bool]) -> bool:
        """Waits a while for a run to start. If its machine does not answer, the run stays due."""
        if self._cluster and webhook.machine and webhook.machine != self._cluster.name:
            with suppress(RequestError):
                return not await self._cluster.call(webhook.machine, START, session, seconds=ANSWER_SECONDS)
            return False
        await asyncio.wait([starting], timeout=ANSWER_SECONDS)
        return starting.done() and not starting.cancelled() and not starting.result()

    async def _accept(
        self, webhook: Webhook, signature: SignedHeaders, signed: str, body: bytes
    ) -> tuple[str | None, asyncio.Task[bool] | None]:
        key = await self._key(webhook, signature, signed)
        session, marks = run_id(_trigger(webhook), key), _marks(webhook.id)
        # In this order, since a run is marked as done before it stops being due.
        if due := await self._store.record(DUE, session):
            return session, self._start(session, _Due.model_validate(due))
        if done := await self._store.record(marks, key):
            return session if done == "started" else None, None

        payload = await asyncio.to_thread(Payload.read, signature, body, self._secrets.masker)
        sent_as, now = one_line(signature.id, 100), datetime.now(UTC)
        delivery = WebhookDelivery(key=key, id=sent_as, at=now, event=payload.event, outcome="ignored")
        if signature.event == "ping" or not payload.is_among(webhook.events):
            await self.deliveries.add(webhook.id, delivery)
            await self._store.put_record(marks, key, "ignored")  # Or the same body could come back as another event.
            return None, None
        if webhook.paused_by:
            await self.deliveries.add(webhook.id, delivery.model_copy(update={"outcome": "paused"}))
            raise ConflictError("paused", "This webhook is paused. Deliver it again once it is resumed.")
        if len(await self._waiting(webhook)) >= MAX_WAITING:
            await self.deliveries.add(webhook.id, delivery.model_copy(update={"outcome": "failed", "error": TOO_MANY}))
            raise MachineAwayError(TOO_MANY)
        if seconds := await self.deliveries.admit(webhook.id, key, webhook.runs_per_hour):
            await self.deliveries.add(webhook.id, delivery.model_copy(update={"outcome": "limited"}))
            raise TooManyRunsError(webhook.runs_per_hour, seconds)
        accepted = _Due(webhook=webhook.id, delivery=delivery, payload=payload.text)
        await self._store.put_record(DUE, session, accepted.model_dump(mode="json"))
        return session, self._start(session, accepted)

    async def _key(self, webhook: Webhook, signature: SignedHeaders, signed: str) -> str:
        """Returns what tells a delivery from others. A body that GitHub signed keeps the first id that it came with."""
        if not signature.is_github:
            return signed
        marks, name = _marks(webhook.id), f"body {signed}"
        if (key := await self._store.record(marks, name)) is None:
            await self._store.swap_record(marks, name, None, digest(f"github {signature.id or signed}".encode()))
            key = await self._store.record(marks, name)
        return str(key)

    def _lock(self, id: str) -> asyncio.Lock:
        """Takes a webhook's deliveries in turn, so that a burst does not keep failing to swap its records."""
        return self._locks.setdefault(id, asyncio.Lock())

    def _start(self, session: str, due: _Due) -> asyncio.Task[bool]:
        """Returns the task that starts a run, which outlives the request. Its result says whether it has."""
        if session not in self._starting:
            self._starting[session] = task = asyncio.create_task(self._keep_trying(session, due))
            task.add_done_callback(lambda _: self._starting.pop(session))
        return self._starting[session]

    async def _keep_trying(self, session: str, due: _Due) -> bool:
        while True:
            with suppress(StoreUnavailableError):
                return await self._try(session, due)
            await asyncio.sleep(RETRY_SECONDS)

    async def _try(self, session: str, due: _Due) -> bool:
        marks, key = _marks(due.webhook), due.delivery.key
        try:
            webhook = await self.definitions.get(due.webhook)
            if not await self._is_due_here(webhook, session):
                return True
            if not await self._store.record(marks, key):
                await self._runs.start(_run(webhook, due))
        except StoreUnavailableError:
            raise
        except RequestError as error:
            await self._fail(session, due, error.message)
            return False
        except Exception as error:
            log.exception("A webhook's run could not start.")
            await self._fail(session, due, f"Moorage met an unexpected error ({type(error).__name__}).")
            return False
        await self._store.put_record(marks, key, "started")
        await self._finish(session, due, {"outcome": "started", "session": session})
        return True

    async def _is_due_here(self, webhook: Webhook, session: str) -> bool:
        """Says whether a run is this machine's to start. One that has its session stays there, if the webhook moves."""
        if self._cluster is None:
            return True
        begun, places = await self._store.session(session), self.definitions.places
        machine = begun.machine if begun else webhook.machine
        return places.is_own(machine) and await self._store.record(DUE, session) is not None

    async def _fail(self, session: str, due: _Due, reason: str) -> None:
        """Gives a run up. It is not marked as done, so the sender may deliver it again."""
        await self._finish(session, due, {"outcome": "failed", "error": reason})

    async def _finish(self, session: str, due: _Due, outcome: Mapping[str, str]) -> None:
        async with self._lock(due.webhook):
            try:
                await self.definitions.get(due.webhook)
                await self.deliveries.add(due.webhook, due.delivery.model_copy(update=outcome))
            except NotFoundError:
                await self._store.delete_records(_marks(due.webhook))
            await self._store.delete_record(DUE, session)


def _run(webhook: Webhook, due: _Due) -> RunRequest:
    is_planning_openly = (webhook.mode, webhook.sandbox) == ("plan", "off")
    return RunRequest(
        trigger=_trigger(webhook),
        key=due.delivery.key,
        title=webhook.name,
        text=Payload(due.delivery.event, due.payload).after(webhook.prompt),
        settings=webhook.run,
        limits=RunLimits(mode="ask") if is_planning_openly else None,  # Approving the plan would lead to the default.
        isolation=e.Isolated(allows=webhook.allows),
    )


def _trigger(webhook: Webhook) -> e.Trigger:
    return e.Trigger(kind="webhook", id=webhook.id)


def _marks(webhook: str) -> str:
    return f"webhook_marks {webhook}"
