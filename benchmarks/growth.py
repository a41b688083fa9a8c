"""Costs that must not grow faster than the work: a step in a long turn, a tab among many sessions, a long answer.

    python -m benchmarks.growth [--only GROUP…]

docs/reference/benchmarks.md has the method.
"""

import json
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
import uvloop

from benchmarks.alone import LIST_FRAMES, NOISE, RUSH_GAP_SECONDS, report, watched_turn
from benchmarks.common import milliseconds, parser_with_rows, print_head, print_machine
from benchmarks.model import prompt
from benchmarks.products import PATIENCE, Moorage, prepared

STEPS, STEPS_COMPARED = 1000, 100
MANY_SESSIONS, FEWER_SESSIONS = 400, 100
STREAM_SECONDS, GAP_MS = 20, 100
HEALTH_GAP_SECONDS = 0.1
LONG_ANSWER_SECONDS, SHORT_ANSWER_SECONDS = 16, 4


def server_of(product: Moorage) -> psutil.Process:
    return product.tree.processes()[0]


def steps(product: Moorage, tool: str) -> None:
    (product.app.home / "models.json").write_text(json.dumps(product.model.models_json(contextWindow=1_000_000)))
    with product.running():
        product.app.http.patch("/api/spending/backstop", json={"requests": None}).raise_for_status()
        server, used = server_of(product), []
        product.model.on_request = lambda: used.append(sum(server.cpu_times()[:2]))
        product.session().ask(prompt(steps=10, tool=tool))
        used.clear()
        product.session().ask(prompt(steps=STEPS, tool=tool))
    if len(used) != STEPS + 1:
        raise RuntimeError(f"The turn ended after {len(used)} requests.")
    first, last = used[STEPS_COMPARED] - used[0], used[-1] - used[-1 - STEPS_COMPARED]
    report(f"Server CPU for a `{tool}` step, the first 100 of 1,000", first * 1000 / STEPS_COMPARED, "ms")
    report("The last 100 against those", last / first, "×", 2)


@contextmanager
def checking_health(product: Moorage) -> Iterator[list[float]]:
    """Gives a list of the milliseconds that each health check takes during the block."""
    times, done, client = [], threading.Event(), product.app.client()

    def check() -> None:
        while not done.wait(HEALTH_GAP_SECONDS):
            times.append(milliseconds(lambda: client.get("/healthz", timeout=PATIENCE).raise_for_status()))

    (thread := threading.Thread(target=check)).start()
    try:
        yield times
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True)
class Load:
    slowest_check: float
    tab_bytes: float
    list_bytes: float
    """The part of `tab_bytes` that keeps the list of sessions up to date."""


def load(product: Moorage, sessions: int) -> Load:
    opened = [product.app.session() for _ in range(sessions)]
    text = prompt(deltas=STREAM_SECONDS * 1000 // GAP_MS, gap_ms=GAP_MS)
    with checking_health(product) as checks:
        received = uvloop.run(watched_turn(opened, 1, text, RUSH_GAP_SECONDS))
    return Load(
        max(checks),
        statistics.mean(sum(len(frame) for _, frame in tab) for tab in received),
        statistics.mean(sum(len(frame) for _, frame in tab if frame.startswith(LIST_FRAMES)) for tab in received),
    )


def sockets(product: Moorage) -> None:
    with product.running():
        uvloop.run(watched_turn([product.app.session()], 1, prompt(deltas=100)))
        fewer, many = load(product, FEWER_SESSIONS), load(product, MANY_SESSIONS)
    report("400 streaming sessions with a tab each: the slowest health check", many.slowest_check, "ms", 1000)
    report("The same: a tab's bytes", many.tab_bytes / 1000, "KB")
    report("The same: how much of that is for the session list", many.list_bytes / many.tab_bytes * 100, "%")
    report("A tab's bytes, 400 sessions against 100", many.tab_bytes / fewer.tab_bytes, "×", NOISE)


def writes(product: Moorage) -> None:
    def written(seconds: int) -> int:
        session, before = product.app.session(), server.io_counters().write_chars
        session.send("prompt", text=prompt(deltas=seconds * 1000, gap_ms=1))
        while product.app.get(session.path)["status"] != "idle":
            product.tree.settle(1)
        product.tree.settle()
        return server.io_counters().write_chars - before

    with product.running():
        server = server_of(product)
        written(1)
        short, long = written(SHORT_ANSWER_SECONDS), written(LONG_ANSWER_SECONDS)
    report("Bytes written for an answer of 16,000 deltas", long / 1e6, "MB")
    report("The same against one of 4,000", long / short, "×", LONG_ANSWER_SECONDS / SHORT_ANSWER_SECONDS)


def main() -> None:
    groups = {tool: partial(steps, tool=tool) for tool in ("read", "bash")} | {"sockets": sockets, "writes": writes}
    options = parser_with_rows(__doc__, groups).parse_args()
    print_machine()
    print_head("Work", "Moorage", "Target")
    for name in options.only:
        with tempfile.TemporaryDirectory() as root, prepared(Moorage, Path(root)) as product:
            groups[name](product)


if __name__ == "__main__":
    main()
