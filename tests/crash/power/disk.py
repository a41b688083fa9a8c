"""Remembers what has been synced in some folders, and can throw the rest away.

It promises as little as POSIX does: syncing a file keeps its content but not its name, and syncing a folder keeps the
names in it, but neither their contents nor the folder's own name.
"""

import os
import shutil
import stat
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Inode:
    """A file or folder under whatever name, and what of it is on the disk."""

    descriptor: int  # While it is open, no other file gets this one's number.
    content: bytes = b""
    stamp: tuple | None = None
    names: dict = field(default_factory=dict)

    @property
    def path(self):
        return Path(f"/proc/self/fd/{self.descriptor}")

    @property
    def mode(self):
        return os.fstat(self.descriptor).st_mode

    def current_stamp(self):
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Disk:
    def __init__(self, folders):
        """What the folders hold now counts as synced."""
        self._inodes, self._written_out = {}, {}
        self._tops = {folder: self._inode(folder) for folder in folders}
        self.sync_all()

    def close(self):
        self._keep_only(set())

    def sync(self, path):
        self._sync(self._inode(path))
        for inode, content in self._written_out.items():
            inode.content, inode.stamp = content, None
        self._written_out.clear()

    def write_out(self, path):
        """Sends a file's content to the disk's own cache, which the next sync of anything empties. Git does this."""
        inode = self._inode(path)
        self._written_out[inode] = inode.path.read_bytes()

    def sync_all(self):
        """Returns all that has a name."""
        self._written_out.clear()
        found = list(self._tops.values())
        for inode in found:
            self._sync(inode)
            found += inode.names.values()
        return set(found)

    def lose_unsynced(self, keeps_names=lambda: False, keeps_content=lambda: False):
        """Leaves the folders as a power cut would, and counts the losses. Nothing may write to them meanwhile.

        A system also writes unasked. The two functions say whether it did, for each folder and each file.
        """
        found, losses = list(self._tops.values()), Counter()
        for inode in found:
            if stat.S_ISDIR(inode.mode):
                names = self._names_in(inode)
                found += names.values()
                if names != inode.names and keeps_names():
                    inode.names = names
            elif inode.stamp != inode.current_stamp() and keeps_content():
                self._sync(inode)
        for folder, inode in self._tops.items():
            self._put_back(folder, inode, inode, losses)
        self._keep_only(self.sync_all())
        return losses

    def _put_back(self, path, wanted, present, losses):
        """Turns what is `present` at a path into the synced state of `wanted`."""
        is_changed = present is wanted and stat.S_ISREG(wanted.mode) and wanted.stamp != wanted.current_stamp()
        if present is not wanted or (is_changed and path.read_bytes() != wanted.content):
            losses["contents_lost" if present is wanted else "names_lost"] += 1
            if present:
                (shutil.rmtree if stat.S_ISDIR(present.mode) else os.unlink)(path)
            if wanted:
                _make(path, wanted)
        if wanted and stat.S_ISDIR(wanted.mode):
            names = self._names_in(self._inode(path))
            for name in {*names, *wanted.names}:
                self._put_back(path / name, wanted.names.get(name), names.get(name), losses)

    def _sync(self, inode):
        if stat.S_ISDIR(mode := inode.mode):
            inode.names = self._names_in(inode)
        elif stat.S_ISREG(mode):
            inode.stamp, inode.content = inode.current_stamp(), inode.path.read_bytes()
            self._written_out.pop(inode, None)

    def _names_in(self, folder):
        names = {}
        for name in os.listdir(folder.path):
            with suppress(FileNotFoundError):
                names[name] = self._inode(name, os.O_NOFOLLOW, folder.descriptor)
        return names

    def _inode(self, path, flags=0, dir_fd=None):
        descriptor = os.open(path, os.O_PATH | flags, dir_fd=dir_fd)
        status = os.fstat(descriptor)
        inode = self._inodes.setdefault((status.st_dev, status.st_ino), Inode(descriptor))
        if inode.descriptor != descriptor:
            os.close(descriptor)
        return inode

    def _keep_only(self, kept):
        for key in [key for key, inode in self._inodes.items() if inode not in kept]:
            os.close(self._inodes.pop(key).descriptor)


def _make(path, inode):
    if stat.S_ISDIR(mode := inode.mode):
        path.mkdir(stat.S_IMODE(mode))
    elif stat.S_ISLNK(mode):
        path.symlink_to(os.readlink("", dir_fd=inode.descriptor))
    elif stat.S_ISREG(mode):
        path.write_bytes(inode.content)
        path.chmod(stat.S_IMODE(mode))
    else:
        os.mknod(path, mode)
