"""What the process that warm servers fork from imports and compiles beforehand."""

import gc
from importlib import import_module

gc.disable()
for module in (
    "server.cli.main",
    "server.serve",
    "uvloop",
    "alembic.command",
    "sqlalchemy.dialects.sqlite",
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
templates = import_module("web.templating").environment
for name in templates.list_templates():
    templates.get_template(name)
for tool in import_module("tools.builtin").TOOLS:
    assert tool.parameters
gc.freeze()
gc.enable()
