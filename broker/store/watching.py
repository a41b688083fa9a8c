"""Lists the parts that keep records in memory, so that they can load them again when another machine has written."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

Load = Callable[[], Awaitable[object]]


class RecordWatchers:
    def __init__(self) -> None:
        self.loads: defaultdict[str, list[Load]] = defaultdict(list)
        """By the kind of record."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when this machine has written a kind that is watched, or has begun to watch one."""

    def add(self, kinds: Iterable[str], load: Load) -> None:
        for kind in kinds:
            self.loads[kind].append(load)
        self.on_change()

    def note_write(self, kind: str) -> None:
        if kind in self.loads:
            self.on_change()
