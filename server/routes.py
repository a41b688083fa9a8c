"""Lists every module with a `router`, and adds each to the application when a request first gets that far.

Declaring all routes would take a quarter of the start and 10 MiB, and most servers use few of them.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from importlib import import_module

from fastapi import APIRouter, FastAPI
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

MODULES = (
    # What every client needs
    "server.api.health",
    "server.api.sessions",
    "server.sockets.session",
    # What every tab needs
    "server.pages.signin",
    "server.pages.sessions",
    "server.api.manifest",
    "server.pages.sidebar",
    "server.pages.conversation",
    "server.pages.composer",
    "server.pages.model_picker",
    "server.api.prompts",
    "server.api.events",
    # HTML
    "server.pages.agents",
    "server.pages.authorizations",
    "server.pages.browser",
    "server.pages.changes",
    "server.pages.context",
    "server.pages.devices",
    "server.pages.extensions",
    "server.pages.files",
    "server.pages.git",
    "server.pages.guests",
    "server.pages.inbox",
    "server.pages.machines",
    "server.pages.memory",
    "server.pages.moving",
    "server.pages.notifications",
    "server.pages.permissions",
    "server.pages.previews",
    "server.pages.purge",
    "server.pages.running",
    "server.pages.schedules",
    "server.pages.secrets",
    "server.pages.settings",
    "server.pages.setup",
    "server.pages.shares",
    "server.pages.skills",
    "server.pages.storage",
    "server.pages.transfer",
    "server.pages.trust",
    "server.pages.webhooks",
    "server.pages.worktrees",
    # JSON
    "server.api.agents",
    "server.api.artifacts",
    "server.api.authorizations",
    "server.api.browser",
    "server.api.changes",
    "server.api.context",
    "server.api.devices",
    "server.api.extensions",
    "server.api.file_changes",
    "server.api.files",
    "server.api.git",
    "server.api.jobs",
    "server.api.machines",
    "server.api.mcp",
    "server.api.memory",
    "server.api.metrics",
    "server.api.models",
    "server.api.moving",
    "server.api.new_folders",
    "server.api.notifications",
    "server.api.permissions",
    "server.api.previews",
    "server.api.providers",
    "server.api.purge",
    "server.api.questions",
    "server.api.running",
    "server.api.schedules",
    "server.api.screens",
    "server.api.secrets",
    "server.api.setup",
    "server.api.shares",
    "server.api.skills",
    "server.api.spending",
    "server.api.storage",
    "server.api.terminals",
    "server.api.transfer",
    "server.api.trust",
    "server.api.webhooks",
    "server.api.worktrees",
    # WebSockets
    "server.sockets.guests",
    "server.sockets.screens",
    "server.sockets.terminals",
    # Last, since it describes the routes before it
    "server.api.schema",
)


def all_routers() -> list[APIRouter]:
    return [_router_of(module) for module in MODULES]


def _router_of(module: str) -> APIRouter:
    router: APIRouter = import_module(module).router
    return router


class RouteLoader:
    """Middleware that adds the modules' routers, in order, until one has a route for the request."""

    def __init__(self, app: ASGIApp, modules: Iterable[str]) -> None:
        self._app = app
        self._waiting = deque(modules)
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._needs_more(scope):
            application: FastAPI = scope["app"]
            async with self._loading:
                while self._needs_more(scope):
                    application.include_router(await asyncio.to_thread(_router_of, self._waiting[0]))
                    self._waiting.popleft()
        await self._app(scope, receive, send)

    def _needs_more(self, scope: Scope) -> bool:
        return bool(self._waiting) and all(route.matches(scope)[0] != Match.FULL for route in scope["app"].routes)
