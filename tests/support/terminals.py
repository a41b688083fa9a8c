"""Calls of the terminal tool, and a viewer on a terminal's socket."""

import time

from tests.support.folders import live_contents
from tests.support.provider import Call

ASKS_FOR_A_PASSWORD = "read -sp 'Password: ' word </dev/tty; echo; echo length ${#word}, it was $word; exec cat"


def terminal(action, name="t", **arguments):
    return Call("terminal", action=action, name=name, **arguments)


def view(session, query="", name="t", **options):
    return session.app.tab(query, path=f"{session.path}/terminals/{name}", **options).socket


def shows(socket, text):
    """All output up to that text."""
    seen, deadline = b"", time.monotonic() + 30
    while text not in seen:
        frame = socket.recv(max(0, deadline - time.monotonic()))
        seen += frame if isinstance(frame, bytes) else b""
    return seen


def files_with(root, text):
    forms = (text.encode(), text.encode().hex().encode())
    return [path for path, data in live_contents(root).items() if any(form in data for form in forms)]
