"""Moorage by itself: many sessions and tabs, long histories, ten times of each, and a soak.

    python -m benchmarks.alone [--only GROUP…] [--soak-minutes N]

docs/reference/benchmarks.md has the method.
"""

import asyncio
import itertools
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
import uvloop
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.common import (
    Words,
    figure,
    milliseconds,
    parser_with_rows,
    print_head,
    print_machine,
    print_row,
    verdict,
)
from benchmarks.model import prompt
from benchmarks.products import PATIENCE, Moorage, prepared
from broker.protocol import events as e
from broker.state.folder import new_id
from broker.store import Store
from tests.support.logs import Log, answer, said
from tests.support.server import Session

STREAM_SECONDS = 30
GAP_MS = 25
"""40 pieces a second, as from a hosted model."""
START_GAP_SECONDS = 0.15
"""So 100 turns start within 15 s, and all of them then stream at once for as long again."""
RUSH_GAP_SECONDS = 0.05
REPEATS = 15
NOISE = 1.2
"""A ratio up to this counts as no more at all."""
SOAK_SAMPLES = 12
SOAK_SESSIONS = 5
FLAT_MEMORY = 1.05

OUTDATED = b'{"type":"list_outdated"'
LIST_FRAMES = (b'{"type":"sessions_changed"', OUTDATED)

Frame = tuple[float, bytes]


def report(label: str, value: float, unit: str, most: float | None = None) -> None:
    print_row(label, figure(value, unit), f"{figure(most, unit)}, {verdict(value <= most)}" if most else "")


async def watched_turn(
    sessions: list[Session], tabs: int, text: str, gap: float = 0, *, fetch_lists: bool = True
) -> list[list[Frame]]:
    """Runs a turn in each session, side by side, and gives what each tab received, and when.

    The tabs ask for HTML. As the page does, they fetch the list when they are told to, which counts with that frame.
    """

    async def fetch_list(frames: list[Frame]) -> None:
        frames.insert(1, (time.monotonic(), OUTDATED + (await http.get("/sidebar")).raise_for_status().content))

    async def read(socket: ClientConnection, until: bytes) -> list[Frame]:
        frames = [(0.0, b"")]
        while not frames[-1][1].startswith(b'{"type":"%s"' % until):
            frame = await socket.recv(decode=False)
            frames.append((time.monotonic(), frame))
            if fetch_lists and frame.startswith(OUTDATED):
                fetches.create_task(fetch_list(frames))
        return frames

    app = sessions[0].app
    headers = {"Authorization": f"Bearer {app.token}"}
    http = httpx2.AsyncClient(base_url=app.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)
    options = {"additional_headers": headers, "proxy": None, "open_timeout": None}
    options["max_queue"] = None  # Or frames that are left unread would hold up the closing.
    async with asyncio.timeout(PATIENCE), http, asyncio.TaskGroup() as fetches, AsyncExitStack() as stack:
        addresses = [f"ws://127.0.0.1:{app.port}/api/ws?session={each.id}&html=1" for each in sessions]
        sockets = [await stack.enter_async_context(connect(url, **options)) for url in addresses for _ in range(tabs)]
        await asyncio.gather(*(read(socket, b"synced") for socket in sockets))
        reading = asyncio.gather(*(read(socket, b"turn_ended") for socket in sockets))
        for socket in sockets[::tabs]:
            await socket.send(json.dumps({"id": new_id(16), "type": "prompt", "text": text}))
            await asyncio.sleep(gap)
        return await reading


def streaming(
    product: Moorage, sessions: int, tabs: int, gap: float = START_GAP_SECONDS, *, fetch_lists: bool = True
) -> tuple[list[float], float]:
    """Each delta's milliseconds from the model to each tab, and the server's CPU seconds."""
    deltas = STREAM_SECONDS * 1000 // GAP_MS
    with product.running():
        uvloop.run(watched_turn([product.app.session()], 1, prompt(deltas=100)))
        opened, tree = [product.app.session() for _ in range(sessions)], product.tree
        tree.settle()
        before = tree.cpu_seconds()
        text = prompt(deltas=deltas, gap_ms=GAP_MS, stamped=True)
        received = uvloop.run(watched_turn(opened, tabs, text, gap, fetch_lists=fetch_lists))
        tree.settle()
        seconds = tree.cpu_seconds() - before
    delays = [
        at * 1000 - int(stamp)
        for at, frame in itertools.chain(*received)
        if frame.startswith(b'{"type":"delta"')
        for stamp in re.findall(r"\d+", json.loads(frame)["data"]["text"])
    ]
    if len(delays) != deltas * sessions * tabs:
        raise RuntimeError("Not every delta reached every tab.")
    return delays, seconds


def streams(product: Moorage) -> None:
    delays, most = streaming(product, 100, 3)
    report("100 streaming sessions with 3 tabs each: median from the model to a tab", statistics.median(delays), "ms")
    report("The same: p99", statistics.quantiles(delays, n=100)[-1], "ms", 200)
    report("The same: server CPU", most, "s")
    rushed, _ = streaming(product, 100, 3, RUSH_GAP_SECONDS)
    report("The same p99, if the turns start 50 ms apart", statistics.quantiles(rushed, n=100)[-1], "ms", 200)
    rushed, _ = streaming(product, 100, 3, RUSH_GAP_SECONDS, fetch_lists=False)
    report("That, if the tabs never fetch the session list", statistics.quantiles(rushed, n=100)[-1], "ms")
    _, least = streaming(product, 10, 3)
    report("Server CPU, 100 sessions against 10", most / least, "×", 10)
    report("Server CPU, 300 tabs against 30, on 10 sessions", streaming(product, 10, 30)[1] / least, "×", 10)


async def add_sessions(product: Moorage, words: Words, sessions: int, messages: int) -> str:
    """Writes them straight into the store, and gives the last one's id."""

    def turn() -> list[e.StoredEvent]:
        reply = f"The **{words(1)}** is in `{words(1)}.py`:\n\n- {words(12)}\n- {words(12)}"
        return [e.TurnStarted(), said(words(10)), answer(reply), e.TurnEnded(reason="done")]

    store = await Store.open(product.app.home, None)
    try:
        for _ in range(sessions):
            log = await Log.create(store, new_id(16), workspace=str(product.workspace))
            for _ in range(messages // 100):
                await log.add(*(event for _ in range(50) for event in turn()))
        return log.id
    finally:
        await store.close()


def median_ms(product: Moorage, path: str, **query: str) -> float:
    def fetch() -> None:
        product.app.http.get(path, params=query).raise_for_status()

    fetch()
    return statistics.median(milliseconds(fetch) for _ in range(REPEATS))


def history(product: Moorage) -> None:
    words = Words()
    queries = ["the", words.vocabulary[0], " ".join(words.vocabulary[1:3]), "qz", "absent-everywhere"]

    def slowest_search() -> float:
        return max(median_ms(product, "/api/sessions", q=query) for query in queries)

    short, long = (uvloop.run(add_sessions(product, words, 1, messages)) for messages in (1000, 10_000))
    uvloop.run(add_sessions(product, words, 90, 100))
    with product.running():
        opening = [median_ms(product, f"/s/{id}") for id in (short, long)]
        reading = [median_ms(product, f"/api/sessions/{id}/export", format="jsonl") for id in (short, long)]
        searching, listing = slowest_search(), median_ms(product, "/")
    report("Opening a session of 10,000 messages", opening[1], "ms", 200)
    report("Opening, 10,000 messages against 1,000", opening[1] / opening[0], "×", NOISE)
    report("Exporting, 10,000 messages against 1,000", reading[1] / reading[0], "×", 10)
    uvloop.run(add_sessions(product, words, 900, 200))
    with product.running():
        report("The slowest of five searches through 200,000 messages", slowest := slowest_search(), "ms", 200)
        report("Searching, 200,000 messages against 20,000", slowest / searching, "×", 10)
        report("The home page, 992 sessions against 92", median_ms(product, "/") / listing, "×", 10)


@dataclass(frozen=True)
class Gauge:
    label: str
    unit: str
    read: Callable[[], float]
    allowance: float = 1


def work(product: Moorage) -> None:
    """New sessions that run commands, stream to tabs, and are opened and searched. One of them is kept."""
    app = product.app
    sessions = [app.session() for _ in range(SOAK_SESSIONS)]
    for _ in range(2):
        uvloop.run(watched_turn(sessions, 2, prompt(steps=3, deltas=200, gap_ms=5)))
    for session in sessions:
        app.http.get(f"/s/{session.id}").raise_for_status()
        app.get(f"{session.path}/changes")
    app.get("/api/sessions", q="harbour")
    for session in sessions[1:]:
        app.http.delete(session.path).raise_for_status()


def soak(product: Moorage, minutes: float) -> None:
    def tasks() -> float:
        return float(re.findall(r"^moorage_tasks (.+)", product.app.http.get("/metrics").text, re.MULTILINE)[0])

    with product.running():
        tree, began, answers = product.tree, time.monotonic(), product.model.answers
        gauges = [
            Gauge("memory", "MiB", tree.mebibytes, FLAT_MEMORY),
            Gauge("tasks", "", tasks),
            Gauge("open files", "", tree.open_files, NOISE),  # Pools of connections fill and drain.
            Gauge("processes", "", lambda: len(tree.processes())),
        ]
        samples = []
        for number in range(1, SOAK_SAMPLES + 1):
            work(product)
            while time.monotonic() < began + minutes * 60 * number / SOAK_SAMPLES:
                work(product)
            tree.settle()
            samples.append([gauge.read() for gauge in gauges])
    report(f"A soak of {minutes:g} minutes", product.model.answers - answers, "turns")
    quarter = SOAK_SAMPLES // 4
    for gauge, series in zip(gauges, zip(*samples, strict=True), strict=True):
        # The first quarter fills the caches.
        early, late = statistics.median(series[quarter : 2 * quarter]), statistics.median(series[-quarter:])
        course = f"{' '.join(f'{value:.0f}' for value in series)} {gauge.unit}".strip()
        print_row(f"Its {gauge.label}", course, f"flat, {verdict(late <= early * gauge.allowance)}")


def main() -> None:
    parser = parser_with_rows(__doc__, ("streams", "history", "soak"))
    parser.add_argument("--soak-minutes", type=float, default=60, help="0 leaves the soak out")
    options = parser.parse_args()
    groups = {"streams": streams, "history": history, "soak": partial(soak, minutes=options.soak_minutes)}
    print_machine()
    print_head("Work", "Moorage", "Target")
    for name in options.only:
        if name != "soak" or options.soak_minutes > 0:
            with tempfile.TemporaryDirectory() as root, prepared(Moorage, Path(root)) as product:
                groups[name](product)


if __name__ == "__main__":
    main()
