"""Finds what finished commands have left running, such as `server &`. No log knows of it, but its keeper stays."""

from contextlib import suppress
from pathlib import Path

from tools.shell.process import KEEPER


def leftovers(root: Path) -> list[tuple[Path, str]]:
    """Blocks. The folder of each such command below `root`, with the command line of what still runs."""
    import psutil

    found = []
    for process in psutil.process_iter(["cmdline"]):
        line = process.info["cmdline"] or []
        if len(line) > len(KEEPER) and tuple(line[1 : len(KEEPER)]) == KEEPER[1:]:
            folder = Path(line[len(KEEPER)])
            with suppress(psutil.Error, OSError):
                if folder.is_relative_to(root) and (folder / "status").exists():
                    found += [(folder, " ".join(child.cmdline())) for child in process.children()]
    return found
