"""Builds the FastAPI application from its middleware and routes."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from server.dependencies import AppState, state_of
from server.middleware import errors
from server.middleware.security import SecurityMiddleware
from server.preview.middleware import PreviewMiddleware
from server.routes import all_routers
from web.site import STATIC_FOLDER, STATIC_STAMP

INCOMPRESSIBLE = (*DEFAULT_EXCLUDED_CONTENT_TYPES, "application/octet-stream", "application/pdf")


class CachedFiles(StaticFiles):
    """Lets a browser cache a file forever under its stamped address, and makes it revalidate under the plain one."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        plain = path.removeprefix(f"{STATIC_STAMP}/")
        response = await super().get_response(plain, scope)
        response.headers["cache-control"] = "no-cache" if plain == path else "max-age=31536000, immutable"
        return response


async def _handle_error(connection: HTTPConnection, error: Exception) -> Response:
    return errors.report_error(error).response(connection, state_of(connection).site)


def create_app(state: AppState, bridge: Middleware | None = None) -> FastAPI:
    app = FastAPI(
        title="Moorage",
        version=version("moorage"),
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        middleware=[
            Middleware(PreviewMiddleware, state.site, state.previews, state.preview_credentials),
            Middleware(SecurityMiddleware, site=state.site, origins=state.origins, signin=state.signin),
            *([bridge] if bridge else []),
            Middleware(GZipMiddleware, compresslevel=5, exclude_content_types=INCOMPRESSIBLE),
        ],
        exception_handlers=dict.fromkeys(errors.EXPECTED, _handle_error),
    )
    app.state.moorage = state
    app.mount("/static", CachedFiles(directory=STATIC_FOLDER))
    for router in all_routers():
        app.include_router(router)
    return app
