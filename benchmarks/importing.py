"""How long a Pi session takes to import into a real server, and what else waits meanwhile.

Run it from the checkout: `.venv/bin/python -m benchmarks.importing [--postgres] [--messages N]`.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.common import Words
from tests.support.pi import PiSession, call, text
from tests.support.postgres import shared_postgres
from tests.support.provider import Provider
from tests.support.server import Moorage
from tests.support.waiting import wait

TARGET_SECONDS = 2


def session_file(workspace: Path, messages: int, last_word: str) -> bytes:
    """3 KB a message."""
    words, pi = Words(), PiSession(workspace)
    for turn in range(messages // 4):
        pi.user(words(60))
        pi.answer(text(words(100)), call(f"call_{turn}", "bash", command=words(8)))
        pi.result(f"call_{turn}", "bash", text(words(1200)))
        pi.answer(text(words(250)))
    pi.user(last_word)
    return bytes(pi)


def measure(app: Moorage, content: bytes, last_word: str) -> dict[str, float]:
    other, renames = app.session(), [0.0]
    began = time.perf_counter()

    def send() -> float:
        app.http.post("/api/sessions/import", content=content, timeout=900).raise_for_status()
        return time.perf_counter() - began

    def is_searchable() -> bool:
        start = time.perf_counter()
        app.http.patch(other.path, json={"title": str(start)}).raise_for_status()
        renames.append(time.perf_counter() - start)
        time.sleep(0.1)
        return sending.done() and bool(sending.result() and app.get("/api/sessions", q=last_word)["sessions"])

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        wait(is_searchable, 3600)
    return {
        "import": sending.result(),
        "all of it searchable": time.perf_counter() - began,
        "slowest other write": max(renames),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="use a throw-away PostgreSQL")
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, Provider() as provider, Moorage(Path(root), provider) as app:
        if options.postgres:
            app.env["MOORAGE_DATABASE_URL"] = shared_postgres().new_database()
        app.start()
        runs = []
        for run in range(options.runs):
            content = session_file(app.workspace, options.messages, last_word := f"lastword{run}x")
            runs.append(measure(app, content, last_word))
        memory = psutil.Process(app.process.pid).memory_info().rss
    database = "PostgreSQL" if options.postgres else "SQLite"
    print(f"{len(content) / 1e6:.1f} MB and {options.messages:,} messages on {database}, {options.runs} runs")
    for name in runs[0]:
        seconds = [run[name] for run in runs]
        print(f"  {name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")
    print(f"  the server's memory afterwards: {memory / 2**20:.0f} MB")
    print(f"The target for importing 1,000 messages is {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
