"""Shows a port of another machine. The origin and its sign-in are here, and the proxy that dials the app is there."""

from dataclasses import asdict

from starlette.types import Message, Receive, Scope, Send

from broker.cluster.cluster import Cluster
from broker.cluster.streams import Stream, Streams
from broker.errors import RequestError
from broker.protocol.events import Session
from broker.sessions.queries import SessionQueries
from server.bridge import relay
from server.preview.middleware import forward
from server.preview.registry import PortPreview, PreviewRegistry
from server.preview.rewriting import Rewriter
from server.preview.upstream import AppUnavailableError

CHECK, FIND, CONNECT = "previews.check", "previews.find", "previews"
UNAVAILABLE = "preview.unavailable"


class PreviewBridge:
    def __init__(self, registry: PreviewRegistry, queries: SessionQueries, cluster: Cluster, streams: Streams) -> None:
        self.own_machine = cluster.name
        self._registry = registry
        self._queries = queries
        self._cluster = cluster
        self._streams = streams
        cluster.handle(CHECK, self._check_here)
        cluster.handle(FIND, registry.session_of)
        streams.handle(CONNECT, self._forward_here)

    async def check(self, session: Session, port: int) -> str:
        loopback: str = await self._cluster.call(session.machine, CHECK, [session.id, port])
        return loopback

    async def session_of(self, machine: str, port: int) -> str | None:
        session: str | None = await self._cluster.call(machine, FIND, port)
        return session

    async def forward(
        self, preview: PortPreview, origin: str, links: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_or_raise(message: Message) -> None:
            if message["type"] == UNAVAILABLE:
                raise AppUnavailableError(message["text"])
            await send(message)

        assert preview.machine
        context = {"loopback": preview.loopback, "rewriter": asdict(Rewriter(preview.port, origin, links))}
        try:
            stream = await self._streams.open(preview.machine, CONNECT)
            await relay.carry(stream, scope, context, receive, send_or_raise)
        except RequestError as error:
            raise AppUnavailableError(error.message) from None
        except relay.NoAnswerError:
            raise AppUnavailableError(f"The machine {preview.machine} is out of reach.") from None

    async def _check_here(self, request: tuple[str, int]) -> str:
        return await self._registry.check(await self._queries.get(request[0]), request[1])

    async def _forward_here(self, stream: Stream) -> None:
        scope, context = await relay.accept(stream)
        rewriter = Rewriter(**context["rewriter"])

        async def proxy(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                if await self._registry.is_reserved(rewriter.port):  # It may have become so since it was checked.
                    raise AppUnavailableError(f"Port {rewriter.port} belongs to Moorage.")
                preview = PortPreview(rewriter.port, session="", loopback=context["loopback"])
                await forward(preview, rewriter, scope, receive, send)
            except AppUnavailableError as error:
                await send({"type": UNAVAILABLE, "text": str(error)})

        await relay.serve(stream, proxy, scope)
