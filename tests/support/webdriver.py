"""Debian's Firefox and WebKitGTK, driven by WebDriver's commands, since Playwright drives only its own builds of them.

WebKitWebDriver takes the commands over HTTP. Debian has no geckodriver, so Firefox gets them over Marionette, its own
protocol, into which geckodriver would translate them.
"""

import base64
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import httpx2

from tests.support.waiting import wait

ENTER, ESCAPE = "\ue007", "\ue00c"
SECONDS = 90
NARROW, FINGER, MOUSE = 760, 1, 6
FIND = """
const [selector, text] = arguments;
const shows = (it) => it.getClientRects().length && getComputedStyle(it).visibility === "visible";
const says = (it) => `${it.getAttribute("aria-label")} ${it.textContent}`.replace(/\\s+/g, " ").includes(text);
return [...document.querySelectorAll(selector)].find((it) => shows(it) && says(it)) ?? null;
"""
BRING_INTO_VIEW = """
const frame = () => new Promise(requestAnimationFrame); // A menu gets its place a frame after it opens.
return frame().then(frame).then(() => arguments[0].scrollIntoView({ block: "nearest" }));
"""


class DriverError(Exception):
    pass


class Driver:
    """One window with an empty profile. As a context manager it starts the browser, and ends it."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "browser.log"
        self._resources = ExitStack()
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}

    def __enter__(self):
        self.folder.mkdir()
        with self._resources:
            self._start()
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *_):
        self._resources.close()

    def goto(self, url):
        self._command("Navigate", "POST /url", url=url)

    def back(self):
        self._command("Back", "POST /back")

    def run(self, script, *arguments):
        return self._command("ExecuteScript", "POST /execute/sync", script=script, args=arguments)

    def find(self, selector, text=""):
        """Waits for a visible element whose label or content has the text."""

        def is_shown():
            with suppress(DriverError):  # One page is giving way to the next.
                return self.run(FIND, selector, text)

        try:
            return wait(is_shown, SECONDS)
        except AssertionError:
            page = self.run("return document.body?.innerText")
            raise AssertionError(f"No {selector} with {text!r} in:\n{page}") from None

    def click(self, selector, text=""):
        """Aims off the middle, as the page blocks a click on what has just appeared under a resting pointer."""
        element = self.find(selector, text)
        self.run(BRING_INTO_VIEW, element)
        moves = [{"type": "pointerMove", "origin": element, "x": x, "y": 0} for x in (-6, 0)]
        self._perform("pointer", *moves, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    def type(self, text):
        """Presses keys, wherever the focus is."""
        self._perform("key", *({"type": type, "value": key} for key in text for type in ("keyDown", "keyUp")))

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._command("TakeScreenshot", "GET /screenshot", full=False)))

    def resize(self, width, height):
        """Sets the size of the page, not of the window."""
        raise NotImplementedError

    def _start(self):
        raise NotImplementedError

    def _command(self, name, route, **parameters):
        """Takes Marionette's name for a command, and WebDriver's route."""
        raise NotImplementedError

    def _perform(self, device, *actions):
        self._command("PerformActions", "POST /actions", actions=[{"type": device, "id": device, "actions": actions}])

    def _spawn(self, *command, **options):
        with self.log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            process = subprocess.Popen(command, env=self._env, start_new_session=True, **options)
        self._resources.enter_context(process)
        self._resources.callback(os.killpg, process.pid, signal.SIGTERM)
        return process

    def _reserve_port(self):
        holder = self._resources.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]


class Firefox(Driver):
    """A narrow page is told that the pointer is a finger."""

    def resize(self, width, height):
        pointer = FINGER if width < NARROW else MOUSE
        for name in ("ui.primaryPointerCapabilities", "ui.allPointerCapabilities"):
            self._run_in_browser("Services.prefs.setIntPref(...arguments)", name, pointer)
        # Its window cannot be as narrow as a phone.
        sizes = {"maxWidth": f"{width}px", "maxHeight": f"{height}px"}
        self._run_in_browser("Object.assign(gBrowser.selectedBrowser.style, arguments[0])", sizes)
        wait(lambda: self.run("return [innerWidth, innerHeight]") == [width, height])

    def _start(self):
        nowhere = self._reserve_port()  # As the proxy, it keeps Firefox from calling its makers.
        preferences = {"marionette.port": 0, "network.proxy.type": 1, "network.proxy.failover_direct": False}
        preferences |= {"network.proxy.allow_bypass": False, "network.connectivity-service.enabled": False}
        for scheme in ("http", "ssl"):
            preferences |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": nowhere}
        lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
        (self.folder / "user.js").write_text("".join(lines))
        self._env["MOZ_REMOTE_ALLOW_SYSTEM_ACCESS"] = "1"  # For `_run_in_browser`.
        program = os.environ.get("MOORAGE_TEST_FIREFOX", "firefox-esr")
        self._spawn(program, "--headless", "--marionette", "--no-remote", "--profile", self.folder)
        announced = self.folder / "MarionetteActivePort"
        port = int(wait(lambda: announced.exists() and announced.read_text(), SECONDS))
        connection = self._resources.enter_context(socket.create_connection(("127.0.0.1", port), SECONDS))
        self._stream = self._resources.enter_context(connection.makefile("rwb"))
        self._receive()  # A greeting.
        self._send("WebDriver:NewSession")
        self._send("WebDriver:SetWindowRect", width=1366, height=1000)

    def _command(self, name, route, **parameters):
        return (self._send(f"WebDriver:{name}", **parameters) or {}).get("value")

    def _run_in_browser(self, script, *arguments):
        """Runs a script in the window around the page."""
        self._send("Marionette:SetContext", value="chrome")
        try:
            return self.run(script, *arguments)
        finally:
            self._send("Marionette:SetContext", value="content")

    def _send(self, name, **parameters):
        message = json.dumps([0, 1, name, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise DriverError(f"{error['error']}: {error['message']}")
        return result

    def _receive(self):
        length = 0
        while (digit := self._stream.read(1)) != b":":
            length = length * 10 + int(digit)
        return json.loads(self._stream.read(length))


class WebKit(Driver):
    def resize(self, width, height):
        extra_width, extra_height = self.run("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self._command("SetWindowRect", "POST /window/rect", width=width + extra_width, height=height + extra_height)
        wait(lambda: self.run("return [innerWidth, innerHeight]") == [width, height])

    def _start(self):
        theme = self.folder / ".config" / "gtk-3.0" / "gtk.css"
        theme.parent.mkdir(parents=True)
        theme.write_text("* { min-width: 0; padding: 0; margin: 0; }")  # Or the toolbar is wider than a phone.
        screen = self._spawn("Xvfb", "-displayfd", "1", "-screen", "0", "1400x1100x24", stdout=subprocess.PIPE)
        self._env["DISPLAY"] = f":{int(screen.stdout.readline())}"
        port = self._reserve_port()
        self._spawn("WebKitWebDriver", f"--port={port}")
        client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=SECONDS, trust_env=False)
        self._http, self._session = self._resources.enter_context(client), ""

        def is_listening():
            with suppress(httpx2.TransportError):
                return client.get("/status").is_success

        wait(is_listening, SECONDS)
        opened = self._command("NewSession", "POST /session", capabilities={})
        self._session = f"/session/{opened['sessionId']}"

    def _command(self, name, route, **parameters):
        method, path = route.split()
        response = self._http.request(method, self._session + path, json=parameters if method == "POST" else None)
        value = response.json()["value"]
        if response.is_error:
            raise DriverError(f"{value['error']}: {value['message']}")
        return value
