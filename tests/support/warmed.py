"""What the process that warm servers fork from imports and compiles beforehand."""

import gc
from importlib import import_module
from unittest.mock import Mock

gc.disable()
for module in (
    "server.cli.main",
    "server.serve",
    "uvloop",
    "alembic.command",
    "sqlalchemy.dialects.sqlite",
    "sqlalchemy.dialects.postgresql",
    "psycopg",
    "nats",
    "cryptography.hazmat.primitives.ciphers.aead",
    "server.cli.run",
    "server.cli.standalone",
    "broker.models.adapters.chat",
    "broker.models.adapters.messages",
    "broker.models.adapters.responses",
    "httpcore2._backends.anyio",
    "anyio._backends._asyncio",
    "mdit_py_plugins.gfm_autolink",
    "pygments.lexers.python",
    "rich.ansi",
    "PIL.Image",
    "psutil",
    "yaml",
    "playwright.async_api",
    "tests.support.warm",
):
    import_module(module)
templates = import_module("web.templating").environment()
for name in templates.list_templates():
    templates.get_template(name)
for tool in import_module("tools.builtin").TOOLS:
    assert tool.parameters
import_module("broker.models.adapters.chat").connect()  # It loads the SDK.
for event in import_module("broker.protocol.events").STORED.values():
    event.model_rebuild()
import_module("broker.store.sessions.snapshots")._adapter()
import_module("mimetypes").init()
serve = import_module("server.serve")
create_app = serve.create_app
prepared = create_app(Mock()).routes
for route in prepared:  # FastAPI prepares a route when a request first gets that far, which costs a server 0.6 s.
    route.matches({"type": "http", "method": "GET", "path": "/no such route", "headers": []})


def with_prepared_routes(*arguments):
    app = create_app(*arguments)
    app.router.routes[:] = prepared
    return app


serve.create_app = with_prepared_routes
gc.freeze()
gc.enable()
