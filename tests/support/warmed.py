"""What the process that warm servers fork from imports beforehand."""

import gc
from importlib import import_module

gc.disable()
for module in (
    "server.cli",
    "server.serve",
    "uvloop",
    "alembic.command",
    "sqlalchemy.dialects.sqlite",
    "httpx2",
    "anthropic",
    "openai",
    "playwright.async_api",
    "tests.support.warm",
):
    import_module(module)
gc.freeze()
gc.enable()
