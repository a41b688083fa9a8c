"""The command line that runs a program inside a layout, and whether this machine can run it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tools.common.text import one_line
from tools.errors import ToolError
from tools.sandbox import places
from tools.sandbox.layout import KERNEL, ROOT, TMP, Layout, Right

LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")))
# Not `--die-with-parent`: a command outlives the server, and what it leaves running outlives the command.
ISOLATION = ("--unshare-pid", "--unshare-ipc", "--new-session", "--cap-drop", "ALL")
NEW_KERNEL_FOLDERS = ("--dev", "/dev", "--proc", "/proc")
TRIAL_SECONDS = 20

NOT_LINUX = "The sandbox needs Linux. Elsewhere, run Moorage in a virtual machine."
NOT_INSTALLED = "The sandbox needs bubblewrap, and bwrap is not on the PATH. Install the package bubblewrap."
TOO_OLD = "The sandbox needs a bubblewrap that knows --bind-fd. Upgrade the package bubblewrap."
NOT_ALLOWED = (
    "Bubblewrap needs user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows them; "
    "in a container, see docs/reference/permissions.md."
)

# These lead to the person's own desktop, keys and databases.
DROPPED_NAMES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "DOCKER_HOST")
DROPPED_PREFIXES = ("PG", "DBUS_", "AT_SPI_")
CREDENTIAL = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|CREDENTIALS|(API|ACCESS|PRIVATE)_?KEY)(_|$)", re.IGNORECASE)
# Package managers fail when they cannot write to their cache.
WRITABLE_FOLDERS = {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache", "npm_config_cache": "/tmp/.cache/npm"}


def problem() -> str | None:
    """Starts a trial sandbox. Returns why it cannot run here and how to fix that, or None if it can."""
    try:
        line = [*LAUNCHER, _find_bwrap(), *ISOLATION, "--unshare-net", "--ro-bind-fd", "/", "/", *NEW_KERNEL_FOLDERS]
        trial = subprocess.run(
            [*line, "--", "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True, timeout=TRIAL_SECONDS
        )
    except ToolError as error:
        return str(error)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The sandbox could not be tried: {type(error).__name__}. Check that bwrap runs."
    if trial.returncode == 0:
        return None
    message = one_line(trial.stderr.decode(errors="replace"), 300).rstrip(".")
    return TOO_OLD if "Unknown option" in message else f"The sandbox cannot start here ({message}). {NOT_ALLOWED}"


def wrapper(layout: Layout, *, has_network: bool, guard: Sequence[str] = ()) -> list[str]:
    """Returns the words that go before a command to run it in a layout. `guard` goes to the launcher.

    Raises ToolError if there is no bubblewrap.
    """
    start = [*LAUNCHER, *guard, _find_bwrap(layout), *ISOLATION, *([] if has_network else ["--unshare-net"])]
    return [*start, *_mounts(layout), "--chdir", str(layout.workspace), "--"]


def ending_with_parent(words: Sequence[str]) -> list[str]:
    """Changes a wrapper for a program that must end, with all that it started, when its first process is killed."""
    return [*words[:-1], "--die-with-parent", words[-1]]


def environment(outside: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables for a sandboxed program, without credentials or the way to the person's desktop."""
    return without_credentials(outside) | WRITABLE_FOLDERS


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not _is_dropped(name)}


def _is_dropped(name: str) -> bool:
    return name in DROPPED_NAMES or name.startswith(DROPPED_PREFIXES) or bool(CREDENTIAL.search(name))


def _find_bwrap(layout: Layout | None = None) -> str:
    """Finds bubblewrap on the PATH, but never where the agent could have put one."""
    if sys.platform != "linux":
        raise ToolError(NOT_LINUX)
    for folder in filter(os.path.isabs, os.get_exec_path()):
        if found := shutil.which("bwrap", path=folder):
            real = Path(os.path.realpath(found))
            if layout is None or not _is_writable(layout, real, Path(os.path.realpath(folder)), Path(folder)):
                return str(real)
    raise ToolError(NOT_INSTALLED)


def _is_writable(layout: Layout, *paths: Path) -> bool:
    return any(layout.right(path) == "write" for path in paths)


def _mounts(layout: Layout) -> Iterator[str]:
    """Yields bubblewrap's options for a layout's mounts."""
    emptied, points = [], _mount_points(layout)
    for place, right in sorted(points.items()):  # A folder comes before what is in it.
        if place == layout.workspace or place in layout.git_dirs:
            yield from _pin_folders(layout, place, points)
        if right == "hidden" and os.path.isdir(place):
            emptied.append(str(place))
            yield from ("--tmpfs", str(place))
        elif right == "hidden":
            yield from ("--ro-bind-data", os.devnull, str(place))
        else:
            source = layout.temporary if right == "temporary" else place
            yield from ("--ro-bind-fd" if right == "read" else "--bind-fd", str(source), str(place))
        if place == ROOT:
            yield from NEW_KERNEL_FOLDERS
    for folder in emptied:
        yield from ("--remount-ro", folder)


def _mount_points(layout: Layout) -> dict[Path, Right]:
    points: dict[Path, Right] = {place: layout.rights[place] for place in (ROOT, TMP, layout.workspace)}
    sockets: dict[Path, Right] = dict.fromkeys(_foreign_sockets(layout), "hidden")
    for place, right in (layout.rights | sockets).items():
        around = layout.right(place.parent)
        if place not in KERNEL and right != around and os.path.exists(place):
            points[place] = right
    return points


def _pin_folders(layout: Layout, root: Path, points: Mapping[Path, Right]) -> Iterator[str]:
    """Yields mounts that keep the folders above a mount point from being renamed, which would move it too.

    The mount of `root` then covers them. They still hold, and a file can be renamed into such a folder.
    """
    above = {folder for place in points for folder in place.parents if folder.is_relative_to(root)}
    for folder in sorted(folder for folder in above if layout.right(folder) == "write"):
        yield from ("--bind-fd", str(folder), str(folder))


def _foreign_sockets(layout: Layout) -> list[Path]:
    """Returns the sockets to hide. A workspace keeps its own, unless it is read-only or holds the home folder."""
    is_project = layout.right(layout.workspace) == "write" and not places.holds_home(layout.workspace)
    own = [*layout.service_paths, *([layout.workspace] if is_project else [])]
    return [
        socket
        for socket in places.sockets()
        if layout.right(socket) in ("read", "write") and not any(map(socket.is_relative_to, (*own, layout.temporary)))
    ]
