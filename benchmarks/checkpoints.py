"""What checkpoints add to a turn that changes one file of many, on a real server.

Run it from the checkout: `.venv/bin/python -m benchmarks.checkpoints [--files N] [--turns N] [--model-ms N]`.
"""

import argparse
import os
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common import make_workspace
from tests.support.provider import Call, Hold, Provider
from tests.support.server import Moorage, Tab

TARGET_MS = 150


def turn_ms(provider: Provider, tab: Tab, model_ms: int = 0) -> float:
    answer = threading.Event()
    provider.script([Hold(answer), Call("write", path="notes.txt", content=str(time.time()))])
    threading.Timer(model_ms / 1000, answer.set).start()
    began = time.perf_counter()
    tab.send("prompt", text="Change a file.")
    assert tab.until("turn_ended")["data"]["reason"] == "done"
    return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--model-ms", type=int, default=0, help="from the prompt until the model's call")
    options = parser.parse_args()
    with ExitStack() as stack:
        provider = stack.enter_context(Provider())
        workspace = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        make_workspace(workspace, options.files)
        os.sync()  # Or the first syncs of the servers would wait for these files.
        sessions = []
        for is_on in (False, True):
            app = stack.enter_context(Moorage(Path(stack.enter_context(tempfile.TemporaryDirectory())), provider))
            app.env["MOORAGE_CHECKPOINTS"] = str(is_on)
            turn_ms(provider, app.start().session().tab())  # Loads the model's SDK.
            sessions.append(app.session(workspace=str(workspace)))
        without, with_them = (session.tab() for session in sessions)
        # In turns, so that the machine's mood is the same for both.
        turn = partial(turn_ms, provider, model_ms=options.model_ms)
        first, *pairs = [(turn(without), turn(with_them)) for _ in range(options.turns + 1)]
        changes = app.get(f"{sessions[-1].path}/changes")
        assert len(changes["turns"]) == options.turns + 1, changes["note"]
        next_first = turn(app.session(workspace=str(workspace)).tab())
    added = [on - off for off, on in pairs]
    print(f"{options.files:,} files, {options.turns} turns")
    plain = statistics.median(off for off, _ in pairs)
    print(f"  a turn without checkpoints: median {plain:.0f} ms")
    print(f"  added by checkpoints: median {statistics.median(added):.0f} ms, worst {max(added):.0f} ms")
    print(f"  added to the first turn in a folder, which reads all of it: {first[1] - first[0]:.0f} ms")
    print(f"  added to the first turn of another session there: {next_first - plain:.0f} ms")
    print(f"The target for 10,000 files is {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
