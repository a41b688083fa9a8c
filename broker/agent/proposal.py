"""Writes the text of an approval, which shows the person exactly what a call would do."""

import json
import unicodedata
from pathlib import Path

from broker.permissions import commands
from broker.permissions.paths import PathPolicy
from broker.permissions.policy import is_admitted, leaves_the_sandbox
from broker.protocol.events import Approval
from tools.base.tool import Arguments, Tool
from tools.base.traits import Proposal
from tools.common.text import valid
from tools.errors import ToolError
from tools.skills.call_patterns import CallPattern

SHOWN_CHARACTERS = 500_000
TOO_LONG = f"Not run: the person has to allow this, and it is over {SHOWN_CHARACTERS:,} characters to read. Split it."
UNSEEN = ("Cc", "Cf", "Zl", "Zp", "Zs")
BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


def describe(paths: PathPolicy, tool: Tool, arguments: Arguments) -> tuple[str, Approval]:
    """Returns the question's text and its details. Raises ToolError if the call would fail. It reads the disk."""
    proposal = tool.propose(paths, arguments) if tool.propose else _show_arguments(paths, tool, arguments)
    if len(proposal.body) > SHOWN_CHARACTERS:
        raise ToolError(TOO_LONG)
    rule = _rule_to_offer(paths.workspace, tool, arguments, proposal)
    approval = Approval(tool=tool.name, form=proposal.form, path=proposal.path, rule=rule)
    return visible(f"{proposal.title}\n{proposal.body}"), approval


def _rule_to_offer(workspace: Path, tool: Tool, arguments: Arguments, proposal: Proposal) -> str | None:
    """Returns rules that cover the call when they are read back from the card's one line, if there are any."""
    if tool.traits_of(arguments).runs_command:
        offers = commands.rules_to_offer(tool.name, arguments["command"], workspace)
    else:  # A rule without a limit would admit every file.
        offers = [str(CallPattern(tool.name, proposal.limit))] if proposal.limit or proposal.form == "arguments" else []
    printable = filter(str.isprintable, offers)
    return next((it for it in printable if is_admitted(CallPattern.parse_all(it), tool, arguments, workspace)), None)


def _show_arguments(paths: PathPolicy, tool: Tool, arguments: Arguments) -> Proposal:
    action = None if tool.is_extension else arguments.get("action")
    is_outside = leaves_the_sandbox(paths.state, tool.traits_of(arguments))
    title = f"Use {tool.name}{f': {action}' if action else ''}{', outside the sandbox' if is_outside else ''}"
    given = {name: value for name, value in arguments.items() if value is not None}
    return Proposal(title, "arguments", json.dumps(given, ensure_ascii=False, indent=2, default=dict), action)


def visible(text: str) -> str:
    """Spells out invisible characters, which could make a command read otherwise than it runs.

    After a no-break space, for instance, a `#` starts no comment.
    """
    unseen = (
        each for each in set(text) - set(" \n\t") if unicodedata.category(each) in UNSEEN or each in BLANK_LETTERS
    )
    return valid(text.translate({ord(each): f"⟨U+{ord(each):04X}⟩" for each in unseen}))
