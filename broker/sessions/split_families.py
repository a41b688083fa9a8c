"""Has parents and children on different machines look at each other: at a hint, and else at the next heartbeat."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

from broker.cluster.cluster import Cluster
from broker.errors import RequestError, StoreUnavailableError
from broker.log.feed import Feed
from broker.permissions.spending import CAP_QUESTIONS
from broker.protocol.events import GitAction
from broker.services import Services
from broker.sessions.children.delegation import CreateSession
from broker.sessions.children.instructing import Instructor
from broker.sessions.children.remote_children import CREATE, DELETE, INSTRUCT, RemoteChildren, request_from
from broker.sessions.children.remote_parent import RemoteParent
from broker.sessions.runner import SessionRunner
from broker.state.session import State
from broker.store.sessions.families import SplitPair
from tools.common.background import BackgroundTasks

log = logging.getLogger(__name__)

MAX_PAIRS = 2000
HINT_SECONDS = 0.1
MERGED = "child.merged"
MERGED_SECONDS = 3

Hold = Callable[[str], AbstractAsyncContextManager[SessionRunner]]


class SplitFamilies:
    def __init__(self, services: Services, cluster: Cluster, feed: Feed, hold: Hold, create: CreateSession) -> None:
        self.children = RemoteChildren(cluster, services.store)
        self._cluster = cluster
        self._store = services.store
        self._instructor = Instructor(services.store, services.worktrees)
        self._feed = feed
        self._hold = hold
        self._create = create
        self._tasks = BackgroundTasks()
        self._is_due_again: dict[object, bool] = {}
        """By the name of each piece of work that runs."""
        self._parents_read: dict[str, int] = {}
        """By child, the seq of its parent's log when this machine last read that."""
        self._instructed: dict[str, object] = {}
        """By child, what its parent asked of it then."""
        self._is_closed = False

    async def start(self, delete: Callable[[str], Awaitable[None]]) -> None:
        self._cluster.handle(CREATE, self._create_child)
        self._cluster.handle(INSTRUCT, self._instruct)
        self._cluster.handle(DELETE, delete)
        self._cluster.handle(MERGED, self._log_merge)
        await self._cluster.listen(_topic(self._cluster.name), lambda pair: self._check_soon(*pair))

        def catch_up() -> None:
            self._soon("pairs", self._catch_up)
            self._soon("orphans", partial(self._delete_orphans, delete))

        self._cluster.on_heartbeat.append(catch_up)
        self._cluster.on_change.append(catch_up)
        catch_up()

    async def close(self) -> None:
        self._is_closed = True
        await self._tasks.cancel()

    def parent(self, id: str) -> RemoteParent:
        return RemoteParent(id, self._cluster, self._instructor, self.hint)

    def hint(self, parent: str, child: str) -> None:
        """Tells a parent's machine that a child has changed."""
        self._soon(("hint", child), partial(self._send_hint, parent, child))

    async def tell_of_merge(self, parent: str, merge: GitAction) -> None:
        """Has a parent's machine log the merge of a child's branch. Raises RequestError."""
        if session := await self._store.session(parent):
            await self._cluster.call(session.machine, MERGED, [parent, merge.model_dump()], seconds=MERGED_SECONDS)

    async def _log_merge(self, argument: list[Any]) -> None:
        parent, fields = argument
        async with self._hold(parent) as runner:
            await runner.journal.commit(lambda _: [GitAction(**fields)])

    async def _send_hint(self, parent: str, child: str) -> None:
        if (session := await self._store.session(parent)) is None:
            return
        if session.machine == self._cluster.name:  # It has been moved here.
            self._check_soon(parent, child)
        else:
            await self._cluster.broadcast(_topic(session.machine), [parent, child])

    def _check_soon(self, parent: str, child: str) -> None:
        self._soon(("check", child), partial(self._check, parent, child))

    async def _check(self, parent: str, child: str) -> None:
        async with self._hold(parent) as runner:
            runner.check_child(child)

    async def _create_child(self, fields: dict[str, Any]) -> None:
        await self._create(request_from(fields))

    async def _instruct(self, child: str) -> None:
        async with self._hold(child) as runner:
            if isinstance(runner.parent, RemoteParent):
                await runner.parent.instruct(runner.journal)

    # Catching up from the database

    async def _catch_up(self) -> None:
        pairs = await self._store.split_pairs(MAX_PAIRS)
        await self._inform_parents([it for it in pairs if it.parent.machine == self._cluster.name])
        await self._instruct_children([it for it in pairs if it.child.machine == self._cluster.name])
        if any(it.child.unfinished for it in pairs):
            await self._withdraw_answered_questions()

    async def _inform_parents(self, pairs: list[SplitPair]) -> None:
        heard = self.children.heard
        now = {(it.parent.id, it.child.id): (it.child, self._cluster.is_online(it.child.machine)) for it in pairs}
        for key in [key for key in now | heard if key not in now or now[key] != heard.get(key)]:
            heard[key] = now.get(key)
            try:
                await self._check(*key)
            except StoreUnavailableError:
                heard[key] = None
                raise
            except RequestError:  # The parent has been deleted or moved, or cannot be read.
                pass
            if key not in now:
                del heard[key]

    async def _instruct_children(self, pairs: list[SplitPair]) -> None:
        read, instructed = self._parents_read, self._instructed
        for gone in read.keys() - {it.child.id for it in pairs}:
            del read[gone]
            instructed.pop(gone, None)
        parents: dict[str, State] = {}
        for pair in pairs:
            parent, child = pair.parent, pair.child
            is_cut_off = child.unfinished and not self._cluster.is_online(parent.machine)  # One above may stop it.
            if read.get(child.id) == parent.seq and not is_cut_off:
                continue
            try:
                parents[parent.id] = parents.get(parent.id) or await self.children.state(parent.id)
                if (asked := _asked_of(child.id, parents[parent.id])) != instructed.get(child.id) or is_cut_off:
                    await self._instruct(child.id)
                    instructed[child.id] = asked
            except StoreUnavailableError:
                raise
            except RequestError as error:
                log.info("Session %s cannot follow its parent: %s", child.id, error.message)
            read[child.id] = parent.seq

    async def _withdraw_answered_questions(self) -> None:
        """Lets sessions go on that wait at a cap which the person has allowed for their tree on another machine."""
        for id, questions in list(self._feed.questions.items()):
            if any(question.startswith(CAP_QUESTIONS) for question in questions):
                with suppress(RequestError):
                    async with self._hold(id) as runner:
                        await runner.agent.models.withdraw_outdated_question()

    async def _delete_orphans(self, delete: Callable[[str], Awaitable[None]]) -> None:
        for id in await self._store.orphans(MAX_PAIRS):
            with suppress(RequestError):
                await delete(id)

    def _soon(self, name: object, work: Callable[[], Awaitable[None]]) -> None:
        """Runs some work in the background. If it is running already, it runs once more afterwards."""

        async def run() -> None:
            try:
                while self._is_due_again[name]:
                    self._is_due_again[name] = False
                    try:
                        await work()
                    except RequestError:  # The next heartbeat makes up for it.
                        pass
                    except Exception:
                        log.exception("Following sub-agents on other machines failed")
                    await asyncio.sleep(HINT_SECONDS)
            finally:
                del self._is_due_again[name]

        if not self._is_closed:
            if name not in self._is_due_again:
                self._tasks.start(run())
            self._is_due_again[name] = True


def _asked_of(child: str, parent: State) -> object:
    known = parent.child(child)
    return parent.restrictions, parent.max_mode, known and (known.seq, known.order, known.stopped_in)


def _topic(machine: str) -> str:
    return f"children.{machine.encode().hex()}"
