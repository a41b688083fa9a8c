"""What the process that warm servers fork from imports and compiles beforehand."""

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
    "httpcore2",
    "anthropic",
    "openai",
    "markdown_it",
    "playwright.async_api",
    "tests.support.warm",
):
    import_module(module)
templates = import_module("web.templating").environment
for name in templates.list_templates():
    templates.get_template(name)
gc.freeze()
gc.enable()
