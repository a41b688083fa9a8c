"""Browser profiles that are emptied and used again. A page opens three times as fast where its files are cached."""

from unittest.mock import Mock
from urllib.parse import urlsplit

from playwright.sync_api import Error

DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
DEADLINE_MS = 30_000
# Once a test has called a method whose name starts so, the page or the profile is not as new and serves no other.
LASTING = ("on", "route", "add_", "expose_", "emulate_", "grant_", "set_", "new_cdp_session", "install", "pause_at")


class Profile:
    """A browser context with one page. What goes wrong in any of its pages is added to `problems`."""

    def __init__(self, browser, options):
        self.options, self.problems = options, []
        self.context = context = browser.new_context(**options)
        context.set_default_timeout(DEADLINE_MS)
        context.on("console", self._note)
        context.on("weberror", lambda failure: self.problems.append(f"{failure.error.message}\n{failure.error.stack}"))
        context.on("request", self._check)
        self._changes = _spy_on(context) + _spy_on(context.clock)
        self._open_page()

    def sign_in(self, secret):
        """Stores a device's secret, which is quicker than following a link."""
        address = f"{self.options['base_url'].rstrip('/')}/healthz"
        if self.page.url != address:
            self.page.goto(address)
        base = urlsplit(self.options["base_url"]).path.rstrip("/")
        self.page.evaluate("([key, secret]) => localStorage.setItem(key, secret)", [f"moorage:device{base}", secret])

    def empty(self):
        """Returns whether it is as new."""
        self.problems = []
        if any(change.called for change in self._changes):
            return False
        if self.page.is_closed() or any(change.called for change in self._page_changes):
            self._open_page()
        for other in self.context.pages:
            if other != self.page:
                other.close()
        try:
            self.page.goto("healthz")  # No script runs here that could store anything more.
            self.page.evaluate("localStorage.clear(), sessionStorage.clear()")
        except Error:
            return False
        self.page.mouse.move(0, 0)
        self.context.clear_cookies()
        return True

    def _open_page(self):
        self.page = self.context.new_page()
        self._page_changes = _spy_on(self.page)

    def _note(self, message):
        """Chromium also reports a failed request, and a breach of the content security policy, as a console error."""
        if message.type == "error":
            self.problems.append(f"{message.text}\nat {message.location['url']}")

    def _check(self, request):
        if request.url.startswith("http") and urlsplit(request.url).netloc != urlsplit(self.options["base_url"]).netloc:
            self.problems.append(f"A request went to {request.url}")


def _spy_on(target):
    spies = {name: Mock(wraps=getattr(target, name)) for name in dir(target) if name.startswith(LASTING)}
    vars(target).update(spies)
    return list(spies.values())
