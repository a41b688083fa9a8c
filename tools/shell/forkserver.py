"""A small process that forks a supervisor for each request on its stdin, which is a socket.

The forks share its memory, so a running command costs about 1 MB, where a Python of its own would cost 3 or
more. For the same reason it avoids the modules that `supervisor.py` names.

A request is one byte with four descriptors. Three become the supervisor's stdin, stdout and stderr. The fourth is a
file that holds the marshalled arguments of `supervisor.main`, followed by the script.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from tools.shell import supervisor
from tools.shell.output_writer import OUTPUT, write_error

DESCRIPTORS = 4


def main() -> None:
    """Serves requests until the socket is closed, and then waits for its supervisors."""
    supervisor.set_process_name()
    signal.signal(signal.SIGCHLD, lambda *_: reap(os.WNOHANG))
    requests = _socket.socket(fileno=0)
    while descriptors := receive_descriptors(requests):
        try:
            if not os.fork():
                become_supervisor(*descriptors)
        except OSError as error:
            write_error(descriptors[OUTPUT], f"No process could be started: {error.strerror}")
        for descriptor in descriptors:
            os.close(descriptor)
    reap(0)


def receive_descriptors(requests: _socket.socket) -> list[int]:
    """Waits for a request. Returns nothing once the socket is closed."""
    _, ancillary, _, _ = requests.recvmsg(1, _socket.CMSG_SPACE(DESCRIPTORS * 4))
    return [descriptor for _, _, data in ancillary for descriptor in memoryview(data).cast("i")]


def become_supervisor(*descriptors: int) -> None:
    """Runs one command in the forked process, and never returns."""
    try:
        *streams, script = descriptors
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.setsid()
        with open(script, "rb", buffering=0, closefd=False) as file:  # A buffer would take the script's start.
            arguments = marshal.load(file)
            os.pwrite(script, bytes(file.tell()), 0)  # The command gets this file, but not the secrets to mask.
        supervisor.main(script, **arguments)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)


def reap(options: int) -> None:
    """Collects the supervisors that have ended."""
    try:
        while os.waitpid(-1, options)[0]:
            pass
    except ChildProcessError:
        return
