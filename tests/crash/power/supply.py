"""Cuts a server's power: it dies with all that it ever started, and whatever was not synced is gone."""

import os
import resource
import secrets
import signal
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.crash.power import syscalls
from tests.crash.power.disk import Disk
from tests.support.waiting import wait
from tools.shell import process

# Linux ignores this limit, and every descendant inherits it. So its value marks the processes of one server.
RLIMIT_LOCKS = 10
OPEN_FILES = 65_536  # The disk keeps every file open.


class PowerSupply:
    """Serves the syncs of a warm server that has yet to start. What is not in `folders` outlives a cut."""

    def __init__(self, app, folders):
        self.app, self.prelude, self.cuts, self.counts = app, app.prelude, [], Counter()
        self._mark, self._lock, self._is_off = secrets.randbits(60), threading.Lock(), threading.Event()
        self._syncs_left = None
        self._file_limits = allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, OPEN_FILES)), most))
        self._disk = Disk(folders)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(_address(self._mark))
        threading.Thread(target=self._accept, daemon=True).start()
        self._boot()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._switch_off()
        self._socket.sendto(b".", _address(self._mark))
        self._disk.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)

    def cut(self, *, after_syncs=None, **luck):
        """Cuts now, or in the midst of the sync that follows so many. `luck` goes to `Disk.lose_unsynced`."""
        if after_syncs is not None:
            self._syncs_left = after_syncs
            self.counts["cuts_in_a_sync"] += self._is_off.wait(1)
        self._switch_off()
        self.counts.update(self._disk.lose_unsynced(**luck), cuts=1)
        self.cuts.append(time.time())
        self._boot()

    def _boot(self):
        arguments = f"{self._mark}, {time.time()}"
        self.app.prelude = f"from {__name__} import plug_in\nplug_in({arguments})\n{self.prelude}"
        self._syncs_left = None
        self._is_off.clear()

    def _switch_off(self):
        with self._lock:
            self._is_off.set()
        self._signal_all(signal.SIGSTOP)  # So that none sees another die.
        self.app.crash()
        wait(lambda: not self._signal_all(signal.SIGKILL), 60)

    def _signal_all(self, number):
        """Returns how many of the server's processes were left."""
        left = 0
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if resource.prlimit(pid, RLIMIT_LOCKS)[0] == self._mark:
                    found = psutil.Process(pid)
                    left += found.status() != psutil.STATUS_ZOMBIE or found.num_threads() > 1
                    found.send_signal(number)
        return left

    def _accept(self):
        with self._socket:
            while listeners := socket.recv_fds(self._socket, 1, 1)[1]:
                threading.Thread(target=syscalls.serve, args=(*listeners, self._on_sync), daemon=True).start()

    def _on_sync(self, call, path):
        with self._lock:
            if self._syncs_left == 0:
                self._is_off.set()
            if self._is_off.is_set():
                return False
            if self._syncs_left:
                self._syncs_left -= 1
            self.counts["syncs"] += 1
            if call in ("sync", "syncfs"):
                self._disk.sync_all()
            else:
                (self._disk.write_out if call == "sync_file_range" else self._disk.sync)(path)
            return True


def plug_in(mark, booted_at):
    """Runs in the server's process, before it starts."""
    resource.setrlimit(RLIMIT_LOCKS, (mark, mark))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supply:
        supply.connect(_address(mark))
        socket.send_fds(supply, [b"."], [listener := syscalls.intercept()])
    os.close(listener)
    process.boot_identity, psutil.boot_time = lambda: f"boot at {booted_at}", lambda: booted_at


def _address(mark):
    return f"\0moorage-power-{mark}"
