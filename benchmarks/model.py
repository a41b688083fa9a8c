"""The scripted model that every product gets. The prompt says what to do, so any number of sessions can share it."""

import itertools
import re
import time
from collections.abc import Callable, Iterator

from benchmarks.common import FILES_IN_A_FOLDER
from tests.support.provider import Call, Provider, Say
from tests.support.provider.server import Received

LAST_WORD = "Finis"
ONLY_READ = "Only read."
PARAGRAPH = (
    "The **harbour** master reads the tide table, checks each line and writes the result in `berths.py` before "
    "any boat comes in. Nothing is left to chance, and the log says who did what, and when, and why it was so.\n\n"
)
LIST = "- Check the depth at low water\n- Make the bow line fast\n- Tell the office\n\n"
CODE = "```python\ndef clearance(depth, draught):\n    return max(depth - draught, 0)\n```\n\n"
TOKENS = re.findall(r"\S{1,6}\s*", f"## Berths\n\n{PARAGRAPH * 3}{LIST}{PARAGRAPH}{CODE}")
WORDS = [f"{word} " for word in re.findall(r"\w+", PARAGRAPH)]


def prompt(*, steps: int = 0, deltas: int = 0, gap_ms: int = 0, stamped: bool = False, tool: str = "bash") -> str:
    """Asks for that many calls of `bash` or `read`, one after the other, and then for an answer in that many pieces."""
    text = f"Do {steps} steps, then send {deltas} {'stamps' if stamped else 'deltas'} {gap_ms} ms apart."
    return text if tool == "bash" else f"{text} {ONLY_READ}"


def plain_words(count: int, gap_ms: int) -> str:
    """Asks for one paragraph without markup, a word in each piece."""
    return f"Do 0 steps, then send {count} words {gap_ms} ms apart."


def delegation(children: int, text: str) -> str:
    """Asks for that many `task` calls in one answer, each with the text as its prompt."""
    return f"Start {children} children. {text}"


class Stamps(Say):
    """Each piece is the time at which it was sent, in milliseconds of the monotonic clock."""

    def pieces(self) -> Iterator[str]:
        for number, _ in enumerate(super().pieces(), 1):
            yield f"t{time.monotonic() * 1000:.0f}" + (" " if number % 60 else ".\n\n")


class Model(Provider):
    """It takes the peers' dialects as they come, and keeps no request but the first."""

    def __init__(self) -> None:
        super().__init__()
        self.arrivals: list[float] = []
        self.first_request_bytes = 0
        self.answers = 0
        self.on_request: Callable[[], object] = lambda: None

    def reply_to(self, request: Received) -> Say | Call | list[Call]:
        if not request.body.get("tools"):
            return Say("A title")
        self.arrivals.append(time.perf_counter())
        self.on_request()
        self.first_request_bytes = self.first_request_bytes or int(request.headers["content-length"])
        messages = request.body["messages"]
        asked = max(place for place, message in enumerate(messages) if message["role"] == "user")
        order = re.search(r"Do (\d+) steps, then send (\d+) (\w+) (\d+) ms", str(messages[asked]["content"]))
        results = [str(message["content"]) for message in messages[asked:] if message["role"] == "tool"]
        if order and (children := re.search(r"Start (\d+) children", str(messages[asked]["content"]))):
            if not results:
                return [Call("task", prompt=f"{order[0]} apart, part {n}.") for n in range(int(children[1]))]
            return Say(LAST_WORD if all(LAST_WORD in result for result in results) else "That went wrong.")
        only_reads = ONLY_READ in str(messages[asked]["content"])
        if not (order and all(("value = " if only_reads else "step 42") in result for result in results)):
            return Say("That went wrong.")
        if only_reads and len(results) < int(order[1]):
            line, file = divmod(len(results), FILES_IN_A_FOLDER)
            return Call("read", path=f"package0/module0/file{file}.py", offset=line + 1, limit=1)
        if len(results) < int(order[1]):
            # No two are the same, or a product would take the model to be stuck.
            return Call("bash", command=f"echo step $((6 * 7)) {len(self.arrivals)} | tee notes.txt")
        self.count("answers")
        tokens = WORDS if order[3] == "words" else TOKENS
        pieces = [*itertools.islice(itertools.cycle(tokens), max(int(order[2]) - 1, 0)), f"\n\n{LAST_WORD}"]
        return (Stamps if order[3] == "stamps" else Say)(pieces, int(order[4]) / 1000)
