"""Puts the routes together behind the guard."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

import web
from server import errors, signin, socket
from server.dependencies import Parts
from server.guard import Guard
from server.routes import artifacts, events, health, jobs, models, schema, sessions, spending

ROUTERS = (
    health.router,
    signin.router,
    socket.router,
    sessions.router,
    events.router,
    artifacts.router,
    jobs.router,
    models.router,
    spending.router,
    schema.router,
)
INCOMPRESSIBLE = (*DEFAULT_EXCLUDED_CONTENT_TYPES, "application/octet-stream", "application/pdf")


class RevalidatedFiles(StaticFiles):
    """A browser keeps these, and asks each time whether they have changed: no script is stale after an upgrade."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response


def create_app(parts: Parts) -> FastAPI:
    app = FastAPI(
        title="Moorage",
        version=version("moorage"),
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        middleware=[
            Middleware(Guard),
            Middleware(GZipMiddleware, compresslevel=5, exclude_content_types=INCOMPRESSIBLE),
        ],
        exception_handlers=dict.fromkeys(errors.EXPECTED, errors.handle),
    )
    app.state.parts = parts
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", RevalidatedFiles(directory=Path(web.__file__).with_name("static")))
    return app
