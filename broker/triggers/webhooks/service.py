"""Takes deliveries, and starts one run for each, however often it arrives and whenever the server dies.

A delivery that is accepted is stored as due, then started, then marked as done. Each step can be repeated. Any machine
stores a delivery, and only the webhook's own starts it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from pydantic import BaseModel

from broker.alerts import Alert, Alerts
from broker.errors import ConflictError, MachineAwayError, NotFoundError, RequestError, StoreUnavailableError
from broker.options import BrokerOptions
from broker.protocol import events as e
from broker.services import Services
from broker.triggers.runs import RunLimits, RunRequest, RunStarter, run_id
from broker.triggers.webhooks.definitions import RECORD, Webhook, WebhookDefinitions
from broker.triggers.webhooks.deliveries import DeliveryLog, WebhookDelivery
from broker.triggers.webhooks.marks import BUCKET, ReplayMarks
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
WARNING_ROOM = 400
FULL = "This webhook cannot remember more deliveries under one secret. Give it a new secret, and deliver it again."
NEARLY_FULL = "Give this webhook a new secret soon. It remembers at most a million deliveries under one."
RESTORED = "The home was restored from a backup, and this run may have happened since."


class TooManyRunsError(RequestError):
    def __init__(self, limit: int, seconds: int) -> None:
        super().__init__("throttled", f"This webhook starts at most {limit:,} an hour. Deliver it again later.")
        self.seconds = seconds


class _Due(BaseModel, defer_build=True):
    webhook: str
    delivery: WebhookDelivery
    payload: str
    subject: str = ""
    is_github: bool = True


_Outcome = tuple[str | None, asyncio.Task[bool] | None]
"""A delivery's session, if it has one, and the task that is starting it."""


class WebhookService:
    def __init__(self, services: Services, runs: RunStarter, alerts: Alerts, options: BrokerOptions) -> None:
        self.definitions = WebhookDefinitions(services, options)
        self.deliveries = DeliveryLog(services.store)
        self._store = services.store
        self._secrets = services.secrets
        self._runs = runs
        self._alerts = alerts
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

    async def purge(self, mask: Callable[[str], str]) -> None:
        """Removes a text from the webhooks, and from the payloads that wait for their machine."""
        await self.definitions.purge(mask)
        for session, due in (await self._store.records(DUE)).items():
            if (purged := due | {name: mask(due.get(name, "")) for name in ("payload", "subject")}) != due:
                await self._store.swap_record(DUE, session, due, purged)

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
            await ReplayMarks(self._store, id).forget()

    async def rotate(self, id: str) -> tuple[Webhook, str]:
        """Gives a webhook a new secret. What the old one signed can no longer be replayed, so its marks may expire."""
        async with self._lock(id):
            rotated = await self.definitions.rotate(id)
            await ReplayMarks(self._store, id).let_expire()
            return rotated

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

    async def _accept(self, webhook: Webhook, signature: SignedHeaders, key: str, body: bytes) -> _Outcome:
        """Stores a delivery as due, unless it repeats another in what is signed, its key, or in GitHub's id for it."""
        marks, sender_id = ReplayMarks(self._store, webhook.id), digest(f"github {signature.id or key}".encode())
        if earlier := await self._outcome(webhook, marks, key):
            return earlier
        first = await marks.get(sender_id) if signature.is_github else None
        has_room = not signature.is_github or await self._has_room(webhook, marks, key)
        if isinstance(first, str) and (earlier := await self._outcome(webhook, marks, first)):
            if has_room:
                await marks.put(key, first, is_lasting=True)
            return earlier

        payload = await asyncio.to_thread(Payload.read, signature, body, self._secrets.masker)
        sent_as, now = one_line(signature.id, 100), datetime.now(UTC)
        delivery = WebhookDelivery(key=key, id=sent_as, at=now, event=payload.event, outcome="ignored")
        if not has_room:
            await self.deliveries.add(webhook.id, delivery.model_copy(update={"outcome": "failed", "error": FULL}))
            raise ConflictError("not_started", FULL)
        if signature.is_github:
            await marks.put(sender_id, key)
        if signature.event == "ping" or not payload.is_among(webhook.events):
            await self.deliveries.add(webhook.id, delivery)
            await marks.put(key, False, is_lasting=signature.is_github)  # Or it could come back as another event.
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
        session = run_id(_trigger(webhook), key)
        accepted = _Due(
            webhook=webhook.id,
            delivery=delivery,
            payload=payload.text,
            subject=payload.subject,
            is_github=signature.is_github,
        )
        await self._store.put_record(DUE, session, accepted.model_dump(mode="json"))
        return session, self._start(session, accepted)

    async def _outcome(
        self, webhook: Webhook, marks: ReplayMarks, key: str, *, follows: bool = True
    ) -> _Outcome | None:
        """Returns what became of the delivery with a key, or None if it has not acted."""
        session = run_id(_trigger(webhook), key)
        # In this order, since a run is marked as done before it stops being due.
        if due := await self._store.record(DUE, session):
            return session, self._start(session, _Due.model_validate(due))
        if isinstance(mark := await marks.get(key), bool):
            return session if mark else None, None
        return await self._outcome(webhook, marks, mark, follows=False) if mark and follows else None

    async def _has_room(self, webhook: Webhook, marks: ReplayMarks, key: str) -> bool:
        room = await marks.room_for_lasting(key)
        if room == WARNING_ROOM and key[BUCKET] == "00":  # The buckets fill evenly, so one speaks for all.
            await self._alerts.add(f"marks {webhook.id}", Alert(title=webhook.name, text=NEARLY_FULL, path="/webhooks"))
        return room > 0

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
        marks, key = ReplayMarks(self._store, due.webhook), due.delivery.key
        try:
            webhook = await self.definitions.get(due.webhook)
            if not await self._is_due_here(webhook, session):
                return True
            if await marks.get(key) is not True:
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
        await marks.put(key, True, is_lasting=due.is_github)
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
                await ReplayMarks(self._store, due.webhook).forget()
            await self._store.delete_record(DUE, session)


def _run(webhook: Webhook, due: _Due) -> RunRequest:
    is_planning_openly = (webhook.mode, webhook.sandbox) == ("plan", "off")
    return RunRequest(
        trigger=_trigger(webhook),
        key=due.delivery.key,
        title=webhook.name,
        subject=due.subject or due.delivery.event or due.delivery.id[:8],
        text=Payload(due.delivery.event, due.payload).after(webhook.prompt),
        settings=webhook.run,
        limits=RunLimits(mode="ask") if is_planning_openly else None,  # Approving the plan would lead to the default.
        isolation=e.Isolated(allows=webhook.allows),
    )


def _trigger(webhook: Webhook) -> e.Trigger:
    return e.Trigger(kind="webhook", id=webhook.id)
