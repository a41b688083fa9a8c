"""One real Browser for a module, and a small site on loopback.

A conftest.py imports the fixtures. Playwright belongs to the loop that started it, so a module that uses them has:

    pytestmark = pytest.mark.asyncio(loop_scope="module")
"""

import json
import os
import subprocess
import uuid
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
import pytest_asyncio

from broker.store.projects import ProjectKeys
from tests.support.context import FolderContext
from tests.support.loopback import Loopback
from tests.support.waiting import wait
from tools.browser.chromium import find_chromium
from tools.browser.options import BrowserOptions
from tools.browser.service import BrowserService
from tools.shell.environment import command_environment

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run")


class Site(Loopback):
    """A web site on loopback.

    `page("/a", "<h1>A</h1>")` adds a page and returns its URL; `visits` lists requested paths.
    """

    def __init__(self):
        super().__init__()
        self.visits, self.cookies, self._answers = [], {}, {}
        self.other_origin = f"http://localhost:{self.port}"

    def answer(self, request):
        self.visits.append(request.path)
        self.cookies[request.path] = request.headers.get("cookie", "")
        body, status, headers = self._answers.get(urlsplit(request.path).path, ("Not found", 404, {}))
        body = body(request) if callable(body) else body
        data = body.encode() if isinstance(body, str) else body
        return status, data, {"content-type": "text/html; charset=utf-8"} | headers

    def page(self, path, body="", status=200, **headers):
        """`body` is text, bytes, or a function of the request. Headers are written as `content_type="…"`."""
        self._answers[path] = (body, status, {name.replace("_", "-"): value for name, value in headers.items()})
        return self.url + path

    def redirect(self, path, to):
        return self.page(path, status=302, location=to)


class MemoryRecords:
    def __init__(self):
        self.kinds, self.projects = {}, ProjectKeys()

    async def records(self, kind):
        return dict(self.kinds.get(kind, {}))

    async def swap_record(self, kind, key, old, new):
        await self.put_record(kind, key, new)
        return True

    async def update_record(self, kind, key, change):
        await self.put_record(kind, key, new := change(self.kinds.get(kind, {}).get(key)))
        return new

    def watch_records(self, load, *kinds):
        pass

    async def put_record(self, kind, key, value):
        self.kinds.setdefault(kind, {})[key] = value

    async def delete_record(self, kind, key):
        self.kinds.get(kind, {}).pop(key, None)


async def open_browser(home, records=None, **options):
    options = BrowserOptions(**{"chromium": os.environ.get("MOORAGE_CHROMIUM")} | options)
    browser = BrowserService(options, home, records or MemoryRecords(), lambda: command_environment((), ()))
    await browser.open()
    return browser


def new_context(root):
    """Returns the context of a new session."""
    folder = root / uuid.uuid4().hex[:12]
    folder.mkdir()
    context = FolderContext(folder)
    context.session = folder.name
    return context


async def act(browser, context, action, **arguments):
    """Runs an action and returns its text. Raises ToolError."""
    [tool] = browser.tools
    return (await tool.function(context, action=action, **arguments)).text


async def visit(browser, context, address):
    """Takes the session's active tab there, as the agent would."""
    async with browser.tabs_of(context.session).use(context, "write", leaving=True) as tab:
        await tab.load(address)
    return tab


async def acquire_tab(browser, context, access="read", tab=None):
    """Returns the tab that an action would get."""
    async with browser.tabs_of(context.session).use(context, access, tab) as found:
        return found


def chromium_processes(profile):
    switch = f"--user-data-dir={profile}"
    return [each for each in psutil.process_iter(["cmdline"]) if switch in " ".join(each.info["cmdline"] or ())]


class RunningChromium:
    """A Chromium that Moorage did not start, with remote debugging on."""

    def __init__(self, profile):
        switches = ["--headless", "--no-sandbox", "--remote-debugging-port=0", f"--user-data-dir={profile}", *QUIET]
        program, port_file = find_chromium(os.environ.get("MOORAGE_CHROMIUM")), profile / "DevToolsActivePort"
        self.downloads = profile / "Downloads"
        (profile / "Default").mkdir()
        (profile / "Default/Preferences").write_text(
            json.dumps({"download": {"default_directory": str(self.downloads)}})
        )
        self.process = subprocess.Popen([program, *switches, "about:blank"], stderr=subprocess.DEVNULL)
        port, self.socket_path = wait(
            lambda: port_file.exists() and len(words := port_file.read_text().split()) == 2 and words
        )
        self.port, self.url = int(port), f"http://127.0.0.1:{port}"

    def ask(self, path, method="GET"):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, f"/json/{path}")
            return connection.getresponse().read()

    def pages(self):
        """Returns the pages' ids by address."""
        return {each["url"]: each["id"] for each in json.loads(self.ask("list")) if each["type"] == "page"}

    def open(self, address):
        self.ask(f"new?{address}", "PUT")
        wait(lambda: address in self.pages())

    def close(self, address):
        while id := self.pages().get(address):
            self.ask(f"close/{id}")
            wait(lambda: id not in self.pages().values())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait(30)


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def own_site():
    """A site at Moorage's own address, which `browser` must never reach."""
    with Site() as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory, own_site):
    browser = await open_browser(tmp_path_factory.mktemp("browser"), own_addresses=(own_site.url,))
    yield browser
    await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def context(tmp_path, browser):
    """A new session, whose tabs are closed afterwards."""
    context = new_context(tmp_path)
    yield context
    await browser.close_session(context.session)
    await context.close()
