"""Orders modes and sandboxes by how much they allow."""

from typing import get_args

from broker.protocol.events import Mode, Sandbox


def narrower(one: Mode, other: Mode) -> Mode:
    """Returns the mode that allows less."""
    return max(one, other, key=get_args(Mode).index)


def narrower_sandbox(one: Sandbox, other: Sandbox) -> Sandbox:
    """Returns the sandbox that allows less."""
    return max(one, other, key=get_args(Sandbox).index)
