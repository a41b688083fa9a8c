"""Hands the sync calls of a process, and of all that it starts, to another process. See seccomp_unotify(2).

Unlike a preloaded library, this reaches programs that get an empty environment or run in a sandbox. It needs no rights.
"""

import ctypes
import fcntl
import os
import platform
import select
import struct
import subprocess
import sys
from contextlib import suppress
from functools import cache

SECCOMP = {"x86_64": 317, "aarch64": 277}
SYNCS = {
    "x86_64": {74: "fsync", 75: "fdatasync", 162: "sync", 277: "sync_file_range", 306: "syncfs"},
    "aarch64": {81: "sync", 82: "fsync", 83: "fdatasync", 84: "sync_file_range", 267: "syncfs"},
}.get(platform.machine(), {})
NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER = 38, 1, 8
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
RECEIVE, SEND = 0xC0502100, 0xC0182101
NOTIFICATION, RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def intercept():
    """From now on, each sync waits for an answer from whoever holds the returned descriptor."""
    steps = [
        (LOAD, 0, 0, 0),
        *((JUMP_IF_EQUAL, len(SYNCS) - index, 0, number) for index, number in enumerate(SYNCS)),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, program = ctypes.CDLL(None, use_errno=True), struct.pack("HP", len(steps), ctypes.addressof(code))
    libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if (listener := libc.syscall(SECCOMP[platform.machine()], SET_FILTER, NEW_LISTENER, program)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return listener


def serve(listener, on_sync):
    """Calls `on_sync(call, path)` in place of each sync until no process is left. It returns whether the call ends."""
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while poller.poll()[0][1] & select.POLLIN:
        with suppress(FileNotFoundError, ProcessLookupError, InterruptedError):  # The caller was killed or signalled.
            fcntl.ioctl(listener, RECEIVE, notification := bytearray(NOTIFICATION.size))
            id, pid, _, number, _, _, descriptor, *_ = NOTIFICATION.unpack(notification)
            if on_sync(SYNCS[number], f"/proc/{pid}/fd/{descriptor & 0xFFFFFFFF}"):
                fcntl.ioctl(listener, SEND, RESPONSE.pack(id, 0, 0, 0))
    os.close(listener)


@cache
def can_intercept():
    return sys.platform == "linux" and subprocess.run([sys.executable, "-I", "-S", __file__]).returncode == 0


if __name__ == "__main__":
    intercept()
