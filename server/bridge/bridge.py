"""Puts the bridge's parts together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.middleware import Middleware
from starlette.types import ASGIApp

from broker.cluster.cluster import Cluster
from broker.cluster.streams import Streams
from server.bridge import callers
from server.bridge.middleware import BridgeMiddleware
from server.bridge.previews import PreviewBridge
from server.bridge.routing import Router
from server.dependencies import AppState


class Bridge:
    def __init__(self, state: AppState, cluster: Cluster) -> None:
        self._state = state
        self._streams = Streams(cluster)
        state.previews.others = PreviewBridge(state.previews, state.broker.queries, cluster, self._streams)
        self.middleware = Middleware(BridgeMiddleware, state, cluster, self._streams, Router(state.broker, cluster))

    @asynccontextmanager
    async def serving(self, app: ASGIApp) -> AsyncIterator[None]:
        """Answers other machines' requests with the application, for the length of the block."""
        self._streams.handle(callers.REQUESTS, partial(callers.answer, app, self._state))
        await self._streams.start()
        try:
            yield
        finally:
            await self._streams.close()
