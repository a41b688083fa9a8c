"""Runs Moorage, Pi and opencode on the same scripted model, and prints medians and ratios.

    python -m benchmarks.peers [--only GROUP…] [--rounds N] [--products NAME…]

The peers need Node 22, and are installed from npm into the user's cache folder.
docs/reference/benchmarks.md has the method.
"""

import gzip
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.common import figure, milliseconds, parser_with_rows, print_head, print_machine, print_row, verdict
from benchmarks.model import LAST_WORD, delegation, plain_words, prompt
from benchmarks.products import PATIENCE, Moorage, Opencode, Pi, Product, Session, install_peers, prepared
from benchmarks.tree import Tree
from tools.browser.chromium import find_chromium

PRODUCTS = {kind.name: kind for kind in (Moorage, Pi, Opencode)}
LONG_ANSWER = prompt(deltas=2000, gap_ms=5)
CROWD = 20
PAUSE_SECONDS = 0.1
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    peer: str | None
    target: float | None = None
    """A share of the peer's figure; without a peer, a figure."""


START = Row("Start until it serves", "s", "opencode")
FIRST_ANSWER = Row("Start until the first answer", "s", "opencode", 0.6)
IDLE_MEMORY = Row("Memory when idle after the start", "MiB", "Pi", 0.8)
USED_MEMORY = Row("Memory after the first answer", "MiB", "Pi")
TAB_MEMORY = Row("Memory after a session's page has been opened too", "MiB", "opencode")
FIRST_REQUEST = Row("The first request, all built-in tools on", "KB", None, 14)
PROMPT = Row("From a prompt to the model's request, warm", "ms", "Pi")
STEP = Row("A step with one `bash` call", "ms", "opencode", 1)
TURN = Row("A whole turn with one such step", "ms", "opencode", 0.5)
STREAM_CPU = Row("Server CPU for 2,000 deltas, 5 ms apart", "s", "Pi", 0.45)
WORDS_CPU = Row("Server CPU for 2,000 plain words, 5 ms apart", "s", "Pi", 0.5)
STREAM_BYTES = Row("Bytes to an API client for 2,000 deltas", "KB", "opencode", 0.1)
TAB_CPU = Row("The tab's CPU for 2,000 deltas", "s", "opencode", 0.2)
ASSETS = Row("Scripts and styles, gzipped", "KB", "opencode", 0.1)
CROWD_MEMORY = Row(f"{CROWD} sessions working at once: memory", "MiB", "opencode", 0.2)
CROWD_CPU = Row(f"{CROWD} sessions working at once: CPU", "s", "opencode", 0.2)
CHILD_START = Row("From a `task` call to the child's request", "ms", None, 100)
CHILD_MEMORY = Row("Memory for each streaming child", "MiB", None, 2)
CHILDREN_MEMORY = Row(f"{CROWD} children at once, against {CROWD} sessions: memory", "MiB", "opencode", 0.3)

Samples = Iterator[tuple[Row, float]]


def ask(product: Product, session: Session, text: str) -> int:
    """A turn that went wrong must not pass for a quick one."""
    answers = product.model.answers
    size = session.ask(text)
    if product.model.answers == answers:
        raise RuntimeError(f"{product.name} did not finish the task.")
    return size


def warmed(product: Product) -> Session:
    session = product.session()
    for _ in range(2):
        ask(product, session, prompt(steps=1, deltas=100))
    product.tree.settle()
    return session


def start(product: Product) -> Samples:
    began = time.perf_counter()
    with product.running():
        yield START, time.perf_counter() - began
        ask(product, product.session(), prompt())
        yield FIRST_ANSWER, time.perf_counter() - began


def memory(product: Product) -> Samples:
    with product.running():
        product.tree.settle()
        yield IDLE_MEMORY, product.tree.mebibytes()
        ask(product, product.session(), prompt())
        product.tree.settle()
        yield USED_MEMORY, product.tree.mebibytes()
    yield FIRST_REQUEST, product.model.first_request_bytes / 1000


def turns(product: Product) -> Samples:
    arrivals = product.model.arrivals
    with product.running():
        session = warmed(product)
        for _ in range(10):
            began = time.perf_counter()
            ask(product, session, prompt())
            yield PROMPT, (arrivals[-1] - began) * 1000
            time.sleep(PAUSE_SECONDS)
        ask(product, session, prompt(steps=15))
        yield from ((STEP, (later - earlier) * 1000) for earlier, later in pairwise(arrivals[-16:]))
        for _ in range(3):
            time.sleep(PAUSE_SECONDS)
            yield TURN, milliseconds(lambda: ask(product, session, prompt(steps=1)))


def stream(product: Product) -> Samples:
    with product.running():
        session, tree = warmed(product), product.tree
        before = tree.cpu_seconds()
        yield STREAM_BYTES, ask(product, session, LONG_ANSWER) / 1000
        tree.settle()
        yield STREAM_CPU, tree.cpu_seconds() - before


def words(product: Product) -> Samples:
    with product.running():
        session, tree = warmed(product), product.tree
        before = tree.cpu_seconds()
        ask(product, session, plain_words(2000, gap_ms=5))
        tree.settle()
        yield WORDS_CPU, tree.cpu_seconds() - before


def page(product: Product) -> Samples:
    if isinstance(product, Pi):
        return
    program = find_chromium(os.environ.get("MOORAGE_CHROMIUM") or shutil.which("chromium-headless-shell"))
    with product.running(), sync_playwright() as playwright:
        session = warmed(product)
        browser = playwright.chromium.launch(executable_path=program, args=[OFFLINE])
        tab, responses = browser.new_page(viewport={"width": 1440, "height": 900}), []
        tab.on("response", lambda response: responses.append(response))
        tab.set_default_timeout(PATIENCE * 1000)
        tab.goto(session.page)
        tab.get_by_text(LAST_WORD).nth(1).wait_for(state="attached")
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        tree = Tree(*(each["id"] for each in processes if each["type"] == "browser"))
        tree.settle()
        yield TAB_MEMORY, product.tree.mebibytes()
        assets = {each.url: each.body() for each in responses if each.request.resource_type in ("script", "stylesheet")}
        yield ASSETS, sum(len(gzip.compress(body)) for body in assets.values()) / 1000
        before = tree.cpu_seconds()
        ask(product, session, LONG_ANSWER)
        tree.settle(3)
        yield TAB_CPU, tree.cpu_seconds() - before
        tab.get_by_text("Make the bow line fast").nth(5).wait_for(state="attached")
        browser.close()


def crowd(product: Product) -> Samples:
    with product.running(), ThreadPoolExecutor(CROWD) as threads:
        sessions = [warmed(product), *(product.session() for _ in range(CROWD - 1))]
        tree, answers = product.tree, product.model.answers
        tree.settle()
        before = tree.cpu_seconds()
        with tree.sampling_memory() as samples:
            list(threads.map(lambda session: session.ask(prompt(steps=3, deltas=200, gap_ms=10)), sessions))
        if product.model.answers != answers + CROWD:
            raise RuntimeError(f"{product.name} did not finish every task.")
        tree.settle()
        yield CROWD_MEMORY, max(samples)
        yield CROWD_CPU, tree.cpu_seconds() - before


def children(product: Product) -> Samples:
    """Moorage's sub-agents do the work that the peers' sessions do in `crowd`."""
    if not isinstance(product, Moorage):
        yield from ((CHILDREN_MEMORY, value) for row, value in crowd(product) if row is CROWD_MEMORY)
        return
    with product.running():
        session, model, tree = warmed(product), product.model, product.tree
        for _ in range(9):
            ask(product, session, delegation(1, prompt()))
            parents, childs, _ = model.arrivals[-3:]
            yield CHILD_START, (childs - parents) * 1000
        for row, work in (
            (CHILD_MEMORY, prompt(deltas=200, gap_ms=20)),
            (CHILDREN_MEMORY, prompt(steps=3, deltas=200, gap_ms=10)),
        ):
            tree.settle()
            before, answers = tree.mebibytes(), model.answers
            with tree.sampling_memory() as samples:
                session.ask(delegation(CROWD, work))
            if model.answers != answers + CROWD:
                raise RuntimeError("Not every child finished its task.")
            yield row, (max(samples) - before) / CROWD if row is CHILD_MEMORY else max(samples)


GROUPS: dict[str, Callable[[Product], Samples]] = {
    each.__name__: each for each in (start, memory, turns, stream, words, page, crowd, children)
}
SLOW_GROUPS = ("stream", "words", "page", "crowd", "children")


def report(row: Row, samples: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(values) for name, values in samples.items()}
    figures = [figure(medians[name], row.unit) if name in medians else "" for name in PRODUCTS]
    ours, ratio, target = medians.get(Moorage.name), "", ""
    if ours is not None and row.peer in medians:
        ratio = f"{ours / medians[row.peer]:.2f} × {row.peer}"
        target = f"{row.target} ×, {verdict(ours <= row.target * medians[row.peer])}" if row.target else ""
    elif ours is not None and row.target and not row.peer:
        target = f"{figure(row.target, row.unit)}, {verdict(ours <= row.target)}"
    print_row(row.label, *figures, ratio, target)


def main() -> None:
    parser = parser_with_rows(__doc__, GROUPS)
    parser.add_argument("--rounds", type=int, help=f"by default 3, and 1 for {', '.join(SLOW_GROUPS)}")
    parser.add_argument("--products", nargs="+", choices=PRODUCTS, default=list(PRODUCTS))
    options = parser.parse_args()
    if options.products != [Moorage.name]:
        install_peers()
    print_machine()
    print_head("Work", *PRODUCTS, "Ratio", "Target")
    with tempfile.TemporaryDirectory() as root, ExitStack() as stack:
        products = [stack.enter_context(prepared(PRODUCTS[name], Path(root))) for name in set(options.products)]
        for product in products:
            list(start(product))  # The very first start makes a home and fills caches.
        for group in options.only:
            samples: dict[Row, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
            # In turns, so that the machine's mood is the same for all.
            for product in products * (options.rounds or (1 if group in SLOW_GROUPS else 3)):
                for row, value in GROUPS[group](product):
                    samples[row][product.name].append(value)
            for row, values in samples.items():
                report(row, values)


if __name__ == "__main__":
    main()
