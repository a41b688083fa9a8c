"""The `schedule` tool. Its schema names only the common arguments, and the skill `schedule` tells of the rest."""

import json
from typing import Any, Protocol

from tools.base.result import Result
from tools.base.tool import Arguments, Declaration, Tool
from tools.base.traits import Traits
from tools.errors import ToolError

ACTIONS = ["add", "list", "remove"]
DECLARATION = Declaration(
    "schedule",
    "Run a prompt later. Load its skill first.",
    {
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ACTIONS},
            **{name: {"type": "string"} for name in ("prompt", "cron", "at", "id", "options")},
        },
        "required": ["action"],
    },
)


class Scheduling(Protocol):
    async def schedule(self, arguments: Arguments) -> Result:
        """Carries out an action, once the person has confirmed it where that is needed."""


async def run(context: Scheduling, /, options: Any = None, **arguments: Any) -> Result:
    if arguments.get("action") not in ACTIONS:
        raise ToolError(f"Give `action`: {', '.join(ACTIONS)}.")
    given = _as_object(options or {}) | arguments
    return await context.schedule({name: value for name, value in given.items() if value not in (None, "")})


def _as_object(options: Any) -> dict[str, Any]:
    try:
        found = json.loads(options) if isinstance(options, str) else options
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ToolError('`options` is a JSON object, such as {"here": true}.')
    return found


# It asks the person itself, in every mode, and waits for them as `ask` does.
schedule = Tool(run, Traits("read", uses="schedules", reattaches=True, runs_alone=True), declared=DECLARATION)
