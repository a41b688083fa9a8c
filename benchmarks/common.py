"""What the benchmarks share: a workspace, words, the choice of rows, and Markdown tables."""

import argparse
import os
import platform
import random
import time
from collections.abc import Callable, Collection
from pathlib import Path

import psutil

FILES_IN_A_FOLDER = 20


def make_workspace(root: Path, files: int) -> None:
    """Files of 4 KB that compress about as well as source code, two folders deep."""
    chance = random.Random(1)
    for number in range(files):
        folder = root / f"package{number // FILES_IN_A_FOLDER**2}" / f"module{number // FILES_IN_A_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text("".join(f"value = '{chance.getrandbits(64):x}'\n" for _ in range(150)))


class Words:
    """Words that seldom repeat, which is the hard case for the search index."""

    def __init__(self) -> None:
        self._chance = random.Random(1)
        self.vocabulary = ["".join(self._chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(20_000)]

    def __call__(self, count: int) -> str:
        return " ".join(self._chance.choices(self.vocabulary, k=count))


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def parser_with_rows(about: str | None, rows: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=rows, default=list(rows), help="the groups of rows to run")
    return parser


def print_machine() -> None:
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, {system}; load average {os.getloadavg()[0]:.1f}\n")


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def figure(value: float, unit: str) -> str:
    digits = 0 if value >= 100 or value == int(value) else 1 if value >= 10 else 2
    return f"{value:,.{digits}f} {unit}".strip()


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
