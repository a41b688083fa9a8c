"""What a sandbox shows of the disk. Programs get it as mounts, and the file tools ask it about paths."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from tools.base.context import Access
from tools.errors import ToolError
from tools.files.names import printable
from tools.sandbox.links import follow

Right = Literal["hidden", "read", "write", "temporary"]

ROOT, TMP = Path("/"), Path("/tmp")
KERNEL = (Path("/proc"), Path("/dev"))
"""Programs get new ones. Those of the server are hidden from the file tools."""
OF_OTHER_CHECKOUTS = ("HEAD", "index", "worktrees", "modules")


class Layout:
    """Real paths with a right each. The nearest one above a path decides for it."""

    def __init__(self, workspace: Path, temporary: Path, *, is_writable: bool) -> None:
        self.workspace = workspace
        self.temporary = temporary
        """The folder that stands in for /tmp."""
        self.git_dirs: list[Path] = []
        """Those outside the workspace that programs may write, since the workspace is their worktree."""
        self.service_paths: list[Path] = []
        """Where the sockets are that stay in reach."""
        self.rights: dict[Path, Right] = {ROOT: "read", TMP: "temporary", **dict.fromkeys(KERNEL, "hidden")}
        self._grant(workspace, "write" if is_writable else "read")
        self._grant(temporary, "write")

    @classmethod
    def of_whole_disk(cls, workspace: Path, temporary: Path) -> "Layout":
        """Returns a layout that hides no file and keeps the real /tmp. Only `temporary` can be written."""
        layout = cls(workspace, temporary, is_writable=False)
        layout.rights = {**dict.fromkeys((ROOT, TMP, workspace), "read"), **dict.fromkeys(KERNEL, "hidden")}
        layout.rights[temporary] = "write"
        return layout

    def show(self, places: Iterable[Path]) -> None:
        """Makes paths readable even inside what is hidden, and read-only even inside the workspace."""
        for place in map(self._stable_path, places):
            self._grant(place, "read")

    def connect(self, places: Iterable[Path], folders: Iterable[Path] = ()) -> None:
        """Shows paths, and leaves their sockets open. In `folders`, programs may make more."""
        self.service_paths += map(self._stable_path, places)
        self.show(self.service_paths)
        for folder in map(self._stable_path, folders):
            self.service_paths.append(folder)
            self._grant(folder, "write")

    def add_repository(self, top: Path, common_dir: Path, git_dir: Path, *, is_writable: bool) -> None:
        """Shows the repository of the linked worktree at `top`. What other checkouts keep in it stays read-only."""
        if top != self.workspace:
            self._grant(top, "read")
        self._grant(common_dir, "write" if is_writable else "read")
        if is_writable:
            self.git_dirs += [common_dir, git_dir]
            self.freeze(filter(os.path.lexists, (common_dir / name for name in OF_OTHER_CHECKOUTS)))
            self.thaw([git_dir])

    def hide(self, places: Iterable[Path]) -> None:
        """Hides paths. Raises ToolError if the workspace lies in one."""
        for place in map(self._stable_path, places):
            self._grant(place, "hidden")
        if self.right(self.workspace) == "hidden":
            raise ToolError(f"The sandbox hides {self.workspace}, so it cannot be the workspace.")

    def freeze(self, places: Iterable[Path]) -> None:
        """Makes writable paths read-only."""
        for place in places:
            if self.right(place) == "write":
                self._grant(place, "read")

    def thaw(self, folders: Iterable[Path]) -> None:
        """Makes folders writable again that lie inside a frozen one."""
        for folder in folders:
            self._grant(folder, "write")

    def reserve(self, folders: Iterable[Path]) -> None:
        """Creates the folders that the agent could otherwise create and fill. Only what exists can be mounted over."""
        for folder in map(self._stable_path, folders):
            if self.right(folder) == "write" and not folder.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def right(self, path: Path) -> Right:
        """Returns what may be done with a real path."""
        while path not in self.rights:
            path = path.parent
        return self.rights[path]

    def locate(self, path: str) -> Path:
        """Returns where on the server's disk a path leads for a sandboxed program, with no link left in it."""
        return self._on_disk(follow(self.workspace / os.path.expanduser(path), self._on_disk)[0])

    def require(self, location: Path, access: Access) -> None:
        """Raises ToolError unless a real path allows this access."""
        right = self.right(location)
        if right == "hidden":
            raise ToolError(f"Refused: the sandbox hides {printable(str(location))}.")
        if access == "write" and right != "write":
            raise ToolError(
                f"Refused: {printable(str(location))} is read-only in the sandbox. Write in the workspace or in /tmp."
            )

    def _on_disk(self, path: Path) -> Path:
        return self.temporary / path.relative_to(TMP) if self.right(path) == "temporary" else path

    def _grant(self, place: Path, right: Right) -> None:
        self.rights[place] = right
        # The way to it is no part of the private folder, where a program could put a link.
        if TMP in place.parents and self.rights[TMP] == "temporary":
            self.rights.setdefault(TMP / place.parts[2], "hidden")

    def _stable_path(self, place: Path) -> Path:
        """Returns a real path, and refuses one behind a link that the agent could replace: no mount holds a link."""
        real, links = follow(place)
        for link in links:
            if self.right(link.parent) == "write":
                raise ToolError(
                    f"The sandbox cannot protect {place}, because the link {link} lies in the workspace. "
                    "Choose a workspace that does not hold it."
                )
        return real
