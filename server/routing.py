"""Which routes there are. Declaring them is slow, so most are loaded when a request first needs one."""

import asyncio
from collections.abc import Iterable
from importlib import import_module

from fastapi import APIRouter, FastAPI
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

AT_THE_START = (
    "routes.health",
    "signin",
    "socket",
    "routes.sessions",
    "routes.pages",
)
"""What it takes to sign in, open a session and talk to it. Each names a module of `server` that has a `router`."""
ON_FIRST_USE = (
    "live",
    "routes.metrics",
    "routes.transfer",
    "routes.events",
    "routes.artifacts",
    "routes.files",
    "routes.jobs",
    "routes.models",
    "routes.skills",
    "routes.extensions",
    "routes.providers",
    "routes.picker",
    "routes.settings",
    "routes.spending",
    "routes.permissions",
    "routes.browser",
    "routes.devices",
    "routes.schema",
    "routes.sidebar",
    "routes.composer",
    "routes.conversation",
    "routes.panel",
    "routes.changes",
    "routes.skills_page",
)


def routers(names: Iterable[str] = (*AT_THE_START, *ON_FIRST_USE)) -> list[APIRouter]:
    """Blocks."""
    return [import_module(f"server.{name}").router for name in names]


class LateRoutes:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._are_in = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        api: FastAPI = scope["app"]
        if not self._are_in and all(route.matches(scope)[0] is not Match.FULL for route in api.routes):
            late = await asyncio.to_thread(routers, ON_FIRST_USE)
            if not self._are_in:  # Another request may have been quicker.
                self._are_in = True
                for router in late:
                    api.include_router(router)
        await self._app(scope, receive, send)
