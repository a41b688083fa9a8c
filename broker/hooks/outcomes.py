"""Reads what a hook decided from its exit status and its output."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from broker.permissions import scripts
from tools.common import json_text
from tools.common.json_file import explain
from tools.common.text import shorten
from tools.shell.process import Exit

BLOCKING = 2
NOT_STARTED = 126
"""From this status on, the shell could not start the command, or a signal ended it."""
MAX_CHARACTERS = 10_000
NO_REASON = "It gave no reason."
PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
NOT_FOUND = re.compile(r"no such file|not found|can(no|')t (open|find)|could not (open|find)", re.IGNORECASE)
DID_NOT_LOAD = re.compile(
    r"^(ModuleNotFoundError|ImportError|SyntaxError|Error.*: Cannot find (module|package))", re.MULTILINE
)
UV_FAILED = re.compile(r"^error: (No interpreter found|.*\n\s+(cause|Caused by):)", re.MULTILINE)
IGNORED_FIELDS = ("updatedToolOutput", "updatedMCPToolOutput", "initialUserMessage")


class _Specific(BaseModel, alias_generator=to_camel, extra="allow", defer_build=True):
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None


class _Output(BaseModel, alias_generator=to_camel, defer_build=True):
    goes_on: bool = Field(default=True, alias="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


@dataclass(frozen=True)
class HookOutcome:
    refusal: str = ""
    doubt: str = ""
    """Why the hook wants the person to be asked."""
    context: str = ""
    message: str = ""
    halt: str = ""
    updated_input: dict[str, Any] | None = None
    failure: str = ""
    is_undecided: bool = False
    """Whether it failed so that nobody knows what it would have said."""

    @classmethod
    def undecided(cls, failure: str) -> "HookOutcome":
        return cls(failure=_short(failure), is_undecided=True)


def interpret(event: str, command: str, workspace: Path, ended: Exit, stdout: str, stderr: str) -> HookOutcome:
    """Returns the outcome of a hook's run. It may look at the disk."""
    if ended.reason != "exited" or ended.code is None:
        return HookOutcome.undecided("it timed out." if ended.reason == "timeout" else f"it was {ended.outcome}.")
    if not 0 <= ended.code < NOT_STARTED or (ended.code and _never_began(command, workspace, stderr)):
        return HookOutcome.undecided(f"it could not run (exit {ended.code}).\n{stderr}")
    outcome = _of_json(stdout)
    if ended.code == BLOCKING:
        outcome = outcome if outcome and not outcome.failure else HookOutcome()
        return replace(outcome, refusal=outcome.refusal or _short(stderr) or _short(stdout) or NO_REASON)
    if outcome:
        return outcome
    if ended.code and DID_NOT_LOAD.search(stderr):
        return HookOutcome.undecided(f"it could not be loaded.\n{stderr}")
    if ended.code:
        return HookOutcome(failure=_short(f"exit {ended.code}.\n{stderr or stdout}"))
    return HookOutcome(context=_short(stdout) if event in PRINTS_CONTEXT else "")


def _never_began(command: str, workspace: Path, stderr: str) -> bool:
    """Says whether a script is missing or does not parse. Python, uv and bash then exit with 2, as refusals do."""
    if UV_FAILED.search(stderr):
        return True
    named = scripts.named_in(command)
    for path in named:
        location = os.path.expanduser(path.replace("${HOME}", "~").replace("$HOME", "~"))
        is_said = os.path.basename(path) in stderr and NOT_FOUND.search(stderr)
        # A sandbox may hide a file that is there, so Python's own words count too.
        is_hidden = re.search(rf"can't open file '[^'\n]*{re.escape(os.path.basename(path))}'", stderr)
        if is_said and (is_hidden or not os.path.exists(workspace / location)):
            return True
    sources = "|".join(["bash: -c", *(re.escape(os.path.basename(path)) for path in named)])
    return bool(re.search(rf"({sources}): (line )?\d+: (syntax error|unexpected EOF)", stderr, re.IGNORECASE))


def _of_json(stdout: str) -> HookOutcome | None:
    if not stdout.startswith("{"):
        return None
    try:
        output = _Output.model_validate(json_text.parse(stdout))
    except ValidationError as error:
        return HookOutcome.undecided(f"its answer is not understood: {explain(error)}.")
    except ValueError:
        return None
    specific = output.hook_specific_output or _Specific()
    decision = specific.permission_decision or output.decision
    reason = _short(specific.permission_decision_reason or output.reason) or NO_REASON
    ignored = [name for name in IGNORED_FIELDS if name in (specific.model_extra or {})]
    return HookOutcome(
        refusal=reason if decision in ("deny", "block") else "",
        doubt=reason if decision in ("ask", "defer") else "",
        context=_short(specific.additional_context),
        message=_short(output.system_message),
        halt="" if output.goes_on else _short(output.stop_reason) or NO_REASON,
        updated_input=specific.updated_input,
        failure=f"Moorage does not apply {ignored[0]}." if ignored else "",
    )


def _short(text: str | None) -> str:
    return shorten((text or "").strip(), MAX_CHARACTERS)
