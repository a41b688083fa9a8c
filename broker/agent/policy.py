"""The gate: the one place that decides what a call, or a step inside one, may do."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from broker.errors import Refusal
from broker.events import Mode, Sandbox
from broker.state import State
from tools.context import Access
from tools.result import ToolError
from tools.tool import Tool


def require_supported(mode: Mode | None, sandbox: Sandbox | None) -> None:
    """A protection that is asked for and not given must never pass in silence."""
    if mode not in (None, "full"):
        raise Refusal("unsupported", f"The mode {mode} is not available in this version; only full is.")
    if sandbox not in (None, "off"):
        raise Refusal("unsupported", f"The sandbox {sandbox} is not available in this version; only off is.")


def check_call(state: State, tool: Tool, arguments: Mapping[str, Any]) -> None:
    """Raises ToolError if the call may not run."""
    _check_access(state, tool.access_for(arguments))


def check_path(state: State, path: str, access: Access) -> Path:
    _check_access(state, access)
    return Path(os.path.realpath(os.path.join(state.workspace, os.path.expanduser(path))))


def _check_access(state: State, access: Access) -> None:
    if access == "write" and (state.mode, state.sandbox) != ("full", "off"):
        raise ToolError("Refused: this session's mode and sandbox allow no changes.")
