import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from broker.models.catalogue import Catalogue
from broker.models.options import ModelOptions
from broker.models.settings import ModelSettings
from broker.models.wires import Wires
from broker.store import Store
from tests.support.waiting import eventually


@dataclass
class Visit:
    path: str
    query: dict
    headers: dict
    body: object


class Site(ThreadingHTTPServer):
    """Answers a path with JSON, bytes or `(status, body, headers)`, or with what a function makes of the visit."""

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), Answering)
        self.routes, self.visits = routes, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.open = threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that give up are part of the tests."""


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        visit = Visit(url.path, dict(parse_qsl(url.query)), headers, json.loads(body) if body else None)
        self.server.visits.append(visit)
        self.server.open.wait()
        answer = self.server.routes.get(url.path, (404, {"error": {"message": "Not Found"}}, {}))
        answer = answer(visit) if callable(answer) else answer
        status, content, extra = answer if isinstance(answer, tuple) else (200, answer, {})
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    sites = []

    def start(routes):
        sites.append(Site(routes))
        return sites[-1]

    yield start
    for started in sites:
        started.stop()


@pytest.fixture
def nowhere():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Machine:
    """A home, Pi's folder, and the catalogue of the server that runs there."""

    def __init__(self, root):
        self.home, self.pi = root / "home", root / "pi"
        self.home.mkdir()
        self.pi.mkdir()
        self.store = self.catalogue = None
        self.wires = Wires()

    def write(self, **providers):
        (self.home / "models.json").write_text(json.dumps({"providers": providers}))

    def write_pi(self, **files):
        for name, content in files.items():
            (self.pi / f"{name}.json").write_text(json.dumps({"providers": content} if name == "models" else content))

    async def start(self, environment=None, **options):
        await self.stop()
        self.store = await Store.open(self.home, None)
        options = ModelOptions(self.home, self.pi, environment=environment or {}, **options)
        self.catalogue = await Catalogue.open(options, self.store, self.wires)
        self.settings = ModelSettings(self.catalogue)
        return self.catalogue

    async def stop(self):
        for part in (self.catalogue, self.store):
            if part:
                await part.close()
        self.store = self.catalogue = None

    async def refs(self):
        return [listed.model.ref for listed in await self.catalogue.models()]

    async def key(self, ref=None):
        return (await self.catalogue.credentials(await self.catalogue.find(ref))).key

    async def settled(self, provider):
        """The provider, once the fetch of its list has ended."""
        found = (await self.catalogue.inventory()).providers[provider]
        await eventually(lambda: not self.catalogue.lists.fetching(found))
        return await self.settings.provider(provider)


@pytest.fixture
async def machine(tmp_path, monkeypatch, nowhere):
    # Tests give every provider an address of their own. Should one forget, this proxy keeps its request here.
    for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, nowhere)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    machine = Machine(tmp_path)
    yield machine
    await machine.stop()
    await machine.wires.close()
