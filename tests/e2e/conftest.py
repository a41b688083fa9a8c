"""A real Chromium. A test fails if a page logs an error, breaks its security policy or asks another host.

`page` and `phone` are signed in to `app` if the test uses that fixture, and otherwise to the module's `shared_app`.
Addresses are relative to that server: `page.goto("/")`.
"""

import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
DEADLINE_MS = 30_000


class Problems:
    def __init__(self):
        self.seen, self._allowed = [], []

    def allow(self, pattern):
        """For errors that the test provokes, such as `status of 404`."""
        self._allowed.append(pattern)

    def allow_outage(self):
        self.allow("net::ERR_|WebSocket|Failed to fetch")

    def watch(self, context, url):
        def on_request(request):
            if request.url.startswith("http") and urlsplit(request.url).netloc != urlsplit(url).netloc:
                self.seen.append(f"A request went to {request.url}")

        # Chromium reports a breach of the content security policy as a console error.
        context.on("console", lambda message: message.type == "error" and self.seen.append(message.text))
        context.on("weberror", lambda failure: self.seen.append(f"{failure.error.message}\n{failure.error.stack}"))
        context.on("request", on_request)

    @property
    def unexpected(self):
        return [text for text in self.seen if not any(re.search(pattern, text) for pattern in self._allowed)]


@pytest.fixture(scope="module")
def browser_flags():
    return []


# Playwright keeps an event loop running in this thread, so it must end before a module of async tests begins.
@pytest.fixture(scope="module")
def browser(browser_flags):
    program = os.environ.get("MOORAGE_CHROMIUM") or shutil.which("chromium-headless-shell") or shutil.which("chromium")
    expect.set_options(timeout=DEADLINE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET + browser_flags)
        yield browser
        browser.close()


@pytest.fixture
def problems():
    problems = Problems()
    yield problems
    assert not problems.unexpected


@pytest.fixture
def server(request):
    """The server that the pages are signed in to."""
    return request.getfixturevalue("app" if "app" in request.fixturenames else "shared_app")


@pytest.fixture
def new_page(browser, problems):
    """`new_page(server, **options)` opens a blank page in a browser profile of its own, with Playwright's options."""
    contexts = []

    def open(server, signed_in=True, **options):
        options = {"base_url": server.url, **DESKTOP, **options}
        context = browser.new_context(**options)
        contexts.append(context)
        context.set_default_timeout(DEADLINE_MS)
        problems.watch(context, options["base_url"])
        if signed_in:
            context.request.get(f"{options['base_url'].rstrip('/')}/?token={server.token}", max_redirects=0)
        return context.new_page()

    yield open
    for context in contexts:
        context.close()


@pytest.fixture
def page(server, new_page):
    return new_page(server)


@pytest.fixture
def phone(server, new_page):
    return new_page(server, **PHONE)
