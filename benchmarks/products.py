"""Moorage, Pi and opencode behind one interface. Each gets a scratch HOME, and the same workspace and model."""

import base64
import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

import httpx2
import platformdirs

from benchmarks.common import make_workspace
from benchmarks.model import Model
from benchmarks.tree import Tree
from tests.support import server

PEERS = {"@earendil-works/pi-coding-agent": "1.10.0", "opencode-ai": "1.19.5"}
CACHE = platformdirs.user_cache_path("moorage-peers")
WORKSPACE_FILES = 200
API = "openai-completions"
PATIENCE = 300


def install_peers() -> None:
    node = shutil.which("node") and subprocess.check_output(["node", "--version"], text=True)
    if not node or [int(part) for part in node[1:].split(".")[:2]] < [22, 19]:
        sys.exit("The peers need Node 22.19 or later, and npm, on the PATH.")
    manifests = {name: CACHE / "node_modules" / name / "package.json" for name in PEERS}
    if {name: json.loads(path.read_text())["version"] for name, path in manifests.items() if path.exists()} != PEERS:
        options = ["--prefix", str(CACHE), "--save-exact", "--ignore-scripts", "--no-audit", "--no-fund"]
        packages = [f"{name}@{version}" for name, version in PEERS.items()]
        subprocess.run(["npm", "install", *options, *packages], check=True, stdout=sys.stderr)


@dataclass(frozen=True)
class Session:
    ask: Callable[[str], int]
    """Runs a turn to its end, and gives the bytes of the events that the client got for it."""
    page: str | None = None


class Product:
    name: str

    def __init__(self, root: Path, model: Model) -> None:
        self.root, self.model, self.workspace = root, model, root / "workspace"
        self._pids: list[int] = []
        self._resources = ExitStack()

    def prepare(self) -> None:
        """The workspace is a repository, since opencode makes its checkpoints only in one."""
        make_workspace(self.workspace, WORKSPACE_FILES)
        for command in ("init", "add -A", "-c user.name=bench -c user.email=bench@example.com commit -m Start"):
            git = ["git", *command.split()]
            subprocess.run(git, cwd=self.workspace, env=self._environment(), check=True, capture_output=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """New processes, on the home that earlier ones left. It is entered once they serve."""
        with ExitStack() as self._resources:
            self._pids = []
            self._start()
            yield

    @property
    def tree(self) -> Tree:
        return Tree(*self._pids)

    def session(self) -> Session:
        raise NotImplementedError

    def _start(self) -> None:
        raise NotImplementedError

    def _environment(self) -> dict[str, str]:
        # Whatever a product would fetch from the internet goes to the scripted model, which refuses it.
        offline = {"HTTP_PROXY": self.model.url, "HTTPS_PROXY": self.model.url, "NO_PROXY": "127.0.0.1"}
        return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": str(self.root / "user"), **offline}

    def _spawn(self, *command: str | Path, **variables: str) -> tuple[IO[bytes], IO[bytes]]:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(command, cwd=self.workspace, env=self._environment() | variables, **pipes)
        self._resources.enter_context(process)
        self._resources.callback(Tree(process.pid).kill)
        self._pids.append(process.pid)
        return process.stdin, process.stdout

    def _read_until(self, lines: Iterator[Any], is_last: Callable[[Any], bool]) -> int:
        size = 0
        for line in lines:
            size += len(line)
            if is_last(line):
                return size
        raise RuntimeError(f"{self.name} has stopped.")


class Moorage(Product):
    name = "Moorage"

    def __init__(self, root: Path, model: Model) -> None:
        super().__init__(root, model)
        self.app = server.Moorage(root, model)

    def _start(self) -> None:
        app = self.app
        _, output = self._spawn(server.COMMAND, "--port", str(app.port), "--no-open", **app.env)
        self._read_until(output, lambda line: b"is running" in line)
        app.http.get("/healthz").raise_for_status()

    def session(self) -> Session:
        session = self.app.session()
        tab = session.tab()
        self._resources.callback(tab.socket.close)
        tab.until("synced")
        frames = iter(lambda: tab.socket.recv(PATIENCE, decode=False), None)

        def ask(text: str) -> int:
            tab.send("prompt", text=text)
            return self._read_until(frames, lambda frame: frame.startswith(b'{"type":"turn_ended"'))

        return Session(ask, f"{self.app.url}/s/{session.id}?token={self.app.token}")


class Pi(Product):
    """It has no server: a session is a process."""

    name = "Pi"

    def prepare(self) -> None:
        super().prepare()
        (settings := self.root / "user/.pi/agent").mkdir(parents=True)
        (settings / "models.json").write_text(json.dumps(self.model.models_json()))

    def _start(self) -> None:
        self._unused = [self._new_process()]

    def session(self) -> Session:
        return self._unused.pop() if self._unused else self._new_process()

    def _new_process(self) -> Session:
        command = (CACHE / "node_modules/.bin/pi", "--mode", "rpc", "--provider", API, "--model", "m")
        input, output = self._spawn(*command, PI_OFFLINE="1", PI_SKIP_VERSION_CHECK="1", PI_TELEMETRY="0")

        def exchange(until: bytes, **message: str) -> int:
            os.write(input.fileno(), json.dumps(message).encode() + b"\n")
            return self._read_until(output, lambda line: until in line)

        exchange(b'"response"', type="get_state")
        return Session(lambda text: exchange(b'"agent_settled"', type="prompt", message=text))


class Opencode(Product):
    name = "opencode"
    TURNED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")

    def prepare(self) -> None:
        super().prepare()
        options = {"baseURL": self.model.base_url(API), "apiKey": self.model.key}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        settings = self.root / "user/.config/opencode"
        (settings / "node_modules").mkdir(parents=True)
        config = {"provider": {"scripted": provider}, "model": "scripted/m", "enabled_providers": ["scripted"]}
        (settings / "opencode.json").write_text(json.dumps(config | {"share": "disabled"}))
        # Or each start would try to download the library for plugins, which a person's does once.
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": PEERS["opencode-ai"]}}}}
        (settings / "package-lock.json").write_text(json.dumps(lock))

    def _start(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}"
        self._http = httpx2.Client(base_url=self._url, timeout=PATIENCE, trust_env=False, verify=False)
        self._resources.enter_context(self._http)
        build = f"opencode-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
        off = {f"OPENCODE_DISABLE_{name}": "1" for name in self.TURNED_OFF}
        _, output = self._spawn(CACHE / "node_modules" / build / "bin/opencode", "serve", "--port", str(port), **off)
        self._read_until(output, lambda line: b"listening" in line)
        self._http.get("/global/health").raise_for_status()
        self._idle: dict[str, SimpleQueue[None]] = {}
        self._event_bytes = 0

    def _follow_events(self) -> None:
        """One stream has the events of all sessions."""
        lines = self._resources.enter_context(self._http.stream("GET", "/event")).iter_lines()
        self._read_until(lines, lambda line: "server.connected" in line)

        def follow() -> None:
            with suppress(httpx2.HTTPError):  # The server is killed in the end.
                for line in lines:
                    self._event_bytes += len(line)
                    if '"session.idle"' in line:
                        self._idle[json.loads(line.removeprefix("data:"))["properties"]["sessionID"]].put(None)

        threading.Thread(target=follow, daemon=True).start()

    def session(self) -> Session:
        id = self._http.post("/session", json={}).raise_for_status().json()["id"]
        if not self._idle:
            self._follow_events()
        self._idle[id] = SimpleQueue()

        def ask(text: str) -> int:
            before, message = self._event_bytes, {"parts": [{"type": "text", "text": text}]}
            self._http.post(f"/session/{id}/prompt_async", json=message).raise_for_status()
            self._idle[id].get(timeout=PATIENCE)
            return self._event_bytes - before

        folder = base64.urlsafe_b64encode(bytes(self.workspace)).decode().rstrip("=")
        return Session(ask, f"{self._url}/{folder}/session/{id}")


@contextmanager
def prepared(kind: type[Product], root: Path) -> Iterator[Any]:
    with Model() as model, ExitStack() as stack:
        (root / kind.name).mkdir()
        product = kind(root.resolve() / kind.name, model)
        if isinstance(product, Moorage):
            stack.enter_context(product.app)
        product.prepare()
        yield product
