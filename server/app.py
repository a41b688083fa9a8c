"""Puts the routes together behind the guard."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from server import errors, live, signin, socket
from server.dependencies import Parts
from server.guard import Guard
from server.routes import (
    artifacts,
    browser,
    changes,
    composer,
    conversation,
    devices,
    events,
    extensions,
    files,
    health,
    jobs,
    metrics,
    models,
    pages,
    panel,
    permissions,
    picker,
    providers,
    schema,
    sessions,
    settings,
    sidebar,
    skills,
    skills_page,
    spending,
    transfer,
)
from web.site import STATIC_FOLDER, STATIC_STAMP

ROUTERS = (
    health.router,
    metrics.router,
    signin.router,
    socket.router,
    live.router,
    transfer.router,
    sessions.router,
    events.router,
    artifacts.router,
    files.router,
    jobs.router,
    models.router,
    skills.router,
    extensions.router,
    providers.router,
    picker.router,
    settings.router,
    spending.router,
    permissions.router,
    browser.router,
    devices.router,
    schema.router,
    sidebar.router,
    composer.router,
    conversation.router,
    panel.router,
    changes.router,
    skills_page.router,
    pages.router,
)
INCOMPRESSIBLE = (*DEFAULT_EXCLUDED_CONTENT_TYPES, "application/octet-stream", "application/pdf")


class CachedFiles(StaticFiles):
    """A browser keeps these for good under the stamp of their content, and otherwise asks whether they changed."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        plain = path.removeprefix(f"{STATIC_STAMP}/")
        response = await super().get_response(plain, scope)
        response.headers["cache-control"] = "no-cache" if plain == path else "max-age=31536000, immutable"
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
    app.mount("/static", CachedFiles(directory=STATIC_FOLDER))
    return app
