"""Four machines on one PostgreSQL and one NATS, all on this computer.

    python -m benchmarks.machines [--only GROUP…]

docs/reference/benchmarks.md has the method.
"""

import asyncio
import json
import os
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import create_server

import uvloop
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.alone import GAP_MS, Frame, report
from benchmarks.common import parser_with_rows, print_head, print_machine
from benchmarks.model import Model, prompt
from benchmarks.products import PATIENCE
from benchmarks.tree import Tree
from broker.state.folder import new_id
from tests.support.cluster import Machines
from tests.support.postgres import shared_postgres
from tests.support.server import Moorage, Session
from tests.support.waiting import wait

TURN_SECONDS = 6
SESSIONS_EACH = 8
START_GAP_SECONDS = 0.05
FILE_BYTES = 50_000_000
FLAT_MEBIBYTES = 10
NOISE = 1.2
LIST_FRAME = b'{"type":"sessions_changed"'
GOAL = 10_000
HEADROOM = 0.7
"""The part of a core that a machine may use before its tabs begin to lag."""


@dataclass
class Rig:
    machines: Machines
    apps: list[Moorage]
    monitoring_url: str

    def sessions(self, apps: list[Moorage], each: int) -> list[Session]:
        return [app.session() for _ in range(each) for app in apps]

    def received_bytes(self, app: Moorage) -> int:
        """What NATS has delivered to a machine so far."""
        listed = app.client().get(f"{self.monitoring_url}/connz").json()["connections"]
        return int(next(it["out_bytes"] for it in listed if it["name"] == f"moorage {app.env['MOORAGE_MACHINE']}"))

    def transactions(self) -> int:
        """Counts those that have written."""
        return int(shared_postgres().execute("SELECT txid_current()")[0][0])


@contextmanager
def cpu_seconds(**trees: Tree) -> Iterator[dict[str, float]]:
    """Gives a dictionary that holds, after the block, what each tree has used in it."""
    used = {name: -tree.cpu_seconds() for name, tree in trees.items()}
    yield used
    time.sleep(0.5)  # For what follows a turn: its title, its snapshot and the search index.
    for name, tree in trees.items():
        used[name] += tree.cpu_seconds()


def turns(sessions: list[Session], tabs: list[Session], seconds: float = TURN_SECONDS) -> list[list[Frame]]:
    """Streams an answer in each session, and gives what each tab received. A tab is a session as seen from an app."""
    text = prompt(deltas=int(seconds * 1000 / GAP_MS), gap_ms=GAP_MS, stamped=True)
    starts = {it.id: it.events()[-1]["seq"] for it in sessions}

    async def read(socket: ClientConnection, until: bytes) -> list[Frame]:
        frames = [(0.0, b"")]
        while not frames[-1][1].startswith(b'{"type":"%s"' % until):
            frame = await socket.recv(decode=False)
            frames.append((time.monotonic(), frame))
        return frames

    async def read_rest(socket: ClientConnection, frames: list[Frame]) -> None:
        """Adds what a tab was sent after its own turn, such as the ends of the others in its list."""
        with suppress(TimeoutError):
            while frame := await asyncio.wait_for(socket.recv(decode=False), 0.2):
                frames.append((time.monotonic(), frame))

    def opened(tab: Session) -> connect:
        url = f"ws://127.0.0.1:{tab.app.port}/api/ws?session={tab.id}&html=1&after={starts[tab.id]}"
        headers = {"Authorization": f"Bearer {tab.app.token}"}
        return connect(url, additional_headers=headers, proxy=None, open_timeout=None, max_queue=None)

    async def run() -> list[list[Frame]]:
        async with asyncio.timeout(PATIENCE), AsyncExitStack() as stack:
            sockets = [await stack.enter_async_context(opened(tab)) for tab in (*sessions, *tabs)]
            await asyncio.gather(*(read(socket, b"synced") for socket in sockets))
            reading = asyncio.gather(*(read(socket, b"turn_ended") for socket in sockets))
            for socket in sockets[: len(sessions)]:
                await socket.send(json.dumps({"id": new_id(16), "type": "prompt", "text": text}))
                await asyncio.sleep(START_GAP_SECONDS)
            received = await reading
            await asyncio.gather(*map(read_rest, sockets, received))
            return received

    return uvloop.run(run())


def arrivals(frames: list[Frame]) -> list[float]:
    """When each of the model's pieces reached a tab, in milliseconds."""
    deltas = ((at, json.loads(frame)["data"]["text"]) for at, frame in frames if frame.startswith(b'{"type":"delta"'))
    return [at * 1000 for at, text in deltas for _ in re.findall(r"\d+", text)]


def delay(rig: Rig) -> None:
    session = rig.apps[1].session()
    local, bridged = turns([session], [Session(rig.apps[0], session.id)], 2 * TURN_SECONDS)
    later = [far - near for near, far in zip(arrivals(local), arrivals(bridged), strict=True)]
    report("A delta through another machine, later than a local one: median", statistics.median(later), "ms", 10)
    report("The same: p95", statistics.quantiles(later, n=20)[-1], "ms", 10)


def file(rig: Rig) -> None:
    entry, owner = rig.apps[:2]
    path, content = f"{owner.session().path}/files", os.urandom(FILE_BYTES)

    def there_and_back(name: str, content: bytes) -> None:
        entry.http.put(f"{path}/{name}", content=content).raise_for_status()
        with entry.http.stream("GET", f"{path}/{name}") as response:
            time.sleep(1)  # A reader that stalls is the one that would make a machine hold the file.
            if response.read() != content:
                raise RuntimeError("The file came back changed.")

    there_and_back("warm.bin", content[: FILE_BYTES // 25])
    with Tree(entry.process.pid).sampling_memory() as near, Tree(owner.process.pid).sampling_memory() as far:
        began = time.perf_counter()
        there_and_back("large.bin", content)
        seconds = time.perf_counter() - began - 1
    report("A 50 MB file up and down through another machine", seconds, "s")
    report("The same: growth of memory on the machine between", max(near) - near[0], "MiB", FLAT_MEBIBYTES)
    report("The same: growth of memory on the owner", max(far) - far[0], "MiB", FLAT_MEBIBYTES)
    (owner.workspace / "large.bin").unlink()


def cpu(rig: Rig) -> None:
    """Reports thousandths of a core for each streaming session with a tab, and what follows for 10,000."""

    def measure(apps: list[Moorage], *, is_bridged: bool = False) -> dict[str, float]:
        sessions, before = rig.sessions(apps, SESSIONS_EACH), rig.transactions()
        if is_bridged:
            sessions = [Session(apps[apps.index(it.app) - 1], it.id) for it in sessions]
        servers = Tree(*(app.process.pid for app in apps))
        with cpu_seconds(
            servers=servers, postgres=Tree(shared_postgres().pid), nats=Tree(rig.machines.nats.pid)
        ) as used:
            turns(sessions, [])
        used["writes"] = rig.transactions() - before
        return {name: value / len(sessions) / TURN_SECONDS for name, value in used.items()}

    for app in rig.apps[1:]:
        app.stop()
    one = measure(rig.apps[:1])
    start(rig.apps, rig.apps[1:])
    four, bridged = measure(rig.apps), measure(rig.apps, is_bridged=True)
    report("Server CPU for a streaming session with a tab, on one machine", one["servers"] * 100, "% of a core")
    report("The same on four", four["servers"] * 100, "% of a core")
    report("Four machines against one", four["servers"] / one["servers"], "×", NOISE)
    report("S: the same on four, with each tab on another machine", bridged["servers"] * 100, "% of a core")
    report("P: PostgreSQL's CPU for such a session", bridged["postgres"] * 100, "% of a core")
    report("N: NATS's CPU for such a session", bridged["nats"] * 100, "% of a core")
    report("W: its transactions that write", bridged["writes"], "a second")
    report("On paper, for 10,000: machines", round(GOAL * bridged["servers"] / HEADROOM), "")
    report("The same: PostgreSQL's cores", round(GOAL * bridged["postgres"]), "")
    report("The same: NATS's cores", round(GOAL * bridged["nats"]), "")
    report("The same: transactions that write", round(GOAL * bridged["writes"]), "a second")


@dataclass(frozen=True)
class Traffic:
    """Kilobytes a second."""

    total: float
    to_tabs: float
    of_lists: float
    """The part of `to_tabs` that keeps their lists of sessions up to date."""


def traffic(rig: Rig) -> None:
    entry, *others = rig.apps

    def measure(each: int, tabs: int) -> Traffic:
        sessions, before = rig.sessions(others, each), rig.received_bytes(entry)
        received = turns(sessions, [Session(entry, it.id) for it in sessions[:tabs]])[len(sessions) :]
        frames = [frame for tab in received for _, frame in tab]
        rows = (frame for frame in frames if frame.startswith(LIST_FRAME))
        sizes = rig.received_bytes(entry) - before, sum(map(len, frames)), sum(map(len, rows))
        return Traffic(*(size / TURN_SECONDS / 1000 for size in sizes))

    none, few, busy, many = measure(8, 0), measure(2, 2), measure(8, 2), measure(8, 8)
    report("Traffic to a machine with no tab, while 24 sessions stream elsewhere", none.total, "KB/s")
    report("With 2 tabs on them", busy.total, "KB/s")
    report("That, against what the 2 tabs receive", busy.total / busy.to_tabs, "×")
    report("8 tabs against 2", many.total / busy.total, "×", 4 * NOISE)
    report("24 sessions elsewhere against 6, with 2 tabs", busy.total / few.total, "×", NOISE)
    without_lists = (busy.total - busy.of_lists) / (few.total - few.of_lists)
    report("The same, without the rows of the tabs' session lists", without_lists, "×", NOISE)
    report("Those rows, for each tab", busy.of_lists / 2, "KB/s")


def start(apps: list[Moorage], stopped: list[Moorage]) -> None:
    """Starts the stopped machines, and lets each load what a turn needs."""
    for app in stopped:
        app.launch()
    for app in stopped:
        app.wait_until_up()
    wait(lambda: all(it["online"] for app in apps for it in app.get("/api/machines")["machines"]))
    turns([app.session() for app in stopped], [], 0.5)


def main() -> None:
    groups = {"delay": delay, "file": file, "traffic": traffic, "cpu": cpu}
    options = parser_with_rows(__doc__, groups).parse_args()
    print_machine()
    print_head("Work", "Moorage", "Target")
    with create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory() as root, Model() as model, Machines(Path(root), model, "-m", port) as machines:
        apps = [machines.server(f"m{number}") for number in range(4)]
        start(apps, apps)
        for name in options.only:
            groups[name](Rig(machines, apps, f"http://127.0.0.1:{port}"))


if __name__ == "__main__":
    main()
