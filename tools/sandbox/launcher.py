"""A script that becomes bubblewrap, after two things that bubblewrap's own options cannot do.

Every sandboxed command pays for its start, so like the keeper it imports only C modules.
"""

import _ctypes
import _signal as signal  # type: ignore[import-not-found]
import posix as os
import sys

CREATE_RULESET, RESTRICT_SELF = 444, 446  # Landlock's system calls have these numbers on every architecture.
SET_NO_NEW_PRIVILEGES = 38
SCOPE_ABSTRACT_SOCKETS = 1
NOT_STARTED = 126


def call(name: str, *arguments: int | bytes) -> int:
    function = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    return int(_ctypes.call_function(function, arguments))


def abstract_socket_ruleset() -> int | None:
    """None before Linux 6.12, or where Landlock is turned off."""
    attributes = bytes(16) + SCOPE_ABSTRACT_SOCKETS.to_bytes(8, sys.byteorder)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    return None if ruleset < 0 else ruleset


def shut_out_abstract_sockets() -> None:
    """They belong to the network and have no file to hide, and an X server or a bus may listen on one."""
    ruleset = abstract_socket_ruleset()
    if ruleset is not None and (
        call("prctl", SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or call("syscall", RESTRICT_SELF, ruleset, 0)
    ):
        raise OSError("Landlock refused its rules")


def hold(path: str, flags: int) -> str:
    """Mounts are made from descriptors, or a job could put a link in a folder's place after it was chosen."""
    descriptor = os.open(path, flags)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        raise OSError(f"{path} has been replaced by a link")
    os.set_inheritable(descriptor, True)
    return str(descriptor)


def main(line: list[str]) -> None:
    for at in range(line.index("--")):
        if line[at] in ("--bind-fd", "--ro-bind-fd"):
            line[at + 1] = hold(line[at + 1], os.O_PATH)
        elif line[at] == "--ro-bind-data":
            line[at + 1] = hold(line[at + 1], os.O_RDONLY)
    shut_out_abstract_sockets()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and a program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(line[0], line)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        print(f"The sandbox could not start: {error}", file=sys.stderr)
        sys.exit(NOT_STARTED)
