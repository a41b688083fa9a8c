"""What some processes use, together with all their descendants."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

SAMPLE_SECONDS = 0.1


class Tree:
    def __init__(self, *pids: int) -> None:
        self._roots = [psutil.Process(pid) for pid in pids]

    def processes(self) -> list[psutil.Process]:
        family: dict[int, list[psutil.Process]] = {}
        for process in psutil.process_iter(["ppid"]):
            family.setdefault(process.info["ppid"], []).append(process)
        found = list(self._roots)
        for process in found:
            found += family.pop(process.pid, [])
        return found

    def cpu_seconds(self) -> float:
        """User and system time. That of a process that has ended is counted with its parent."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def mebibytes(self) -> float:
        return self._sum(_resident_bytes) / 2**20

    def open_files(self) -> float:
        return self._sum(psutil.Process.num_fds)

    def settle(self, seconds: float = 15) -> None:
        """Waits until the work that follows a start or an answer is over."""
        deadline, used = time.monotonic() + seconds, -1.0
        while (now := self.cpu_seconds()) - used > 0.025 and time.monotonic() < deadline:
            used = now
            time.sleep(0.5)

    @contextmanager
    def sampling_memory(self) -> Iterator[list[float]]:
        samples, done = [self.mebibytes()], threading.Event()

        def sample() -> None:
            while not done.wait(SAMPLE_SECONDS):
                samples.append(self.mebibytes())

        threading.Thread(target=sample, daemon=True).start()
        try:
            yield samples
        finally:
            done.set()

    def kill(self) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self.processes():
            with suppress(psutil.Error):  # It has just ended.
                total += measure(process)
        return total


def _resident_bytes(process: psutil.Process) -> int:
    """Between `vfork` and `exec`, a child reports its parent's memory as its own."""
    parent = psutil.Process(process.ppid())
    is_borrowed = process.cmdline() == parent.cmdline() and process.memory_info().vms == parent.memory_info().vms
    return 0 if is_borrowed else process.memory_info().rss
