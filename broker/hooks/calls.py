"""Presents a call under Claude Code's names for tools and arguments, and reads a hook's changes back."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from broker.protocol import events as e
from tools.base.result import Result
from tools.base.tool import Arguments, Tool
from tools.common.masking import NO_SECRETS, Masker
from tools.common.shell_runs import may_run
from tools.errors import ToolError
from tools.skills.call_patterns import CallPattern

NAMES = {
    "bash": ("Bash",),
    "read": ("Read",),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit"),
    "grep": ("Grep",),
    "find": ("Glob",),
    "web": ("WebFetch",),
    "web_search": ("WebSearch",),
    "task": ("Task", "Agent"),
    "todo": ("TodoWrite",),
    "plan": ("ExitPlanMode",),
    "ask": ("AskUserQuestion",),
    "skill": ("Skill",),
    "jobs": ("TaskOutput", "BashOutput"),
}
RENAMED = {
    "bash": {"background": "run_in_background"},
    "read": {"path": "file_path"},
    "write": {"path": "file_path"},
    "edit": {"path": "file_path"},
    "grep": {"ignore_case": "-i", "context_lines": "-C", "limit": "head_limit"},
    "task": {"agent": "subagent_type", "background": "run_in_background"},
    "plan": {"text": "plan"},
    "skill": {"name": "skill"},
}
EDIT_FIELDS = {"oldText": "old_string", "newText": "new_string", "replaceAll": "replace_all"}
TODO_STATUSES = {"active": "in_progress", "done": "completed"}
GREP_OUTPUTS = {"lines": "content", "files": "files_with_matches"}


@dataclass(frozen=True)
class HookedCall:
    id: str
    tool: str
    names: tuple[str, ...]
    """All that a matcher may call it, Claude Code's usual name first."""
    arguments: Arguments
    input: dict[str, Any]
    workspace: Path

    @classmethod
    def of(
        cls, id: str, tool: Tool, arguments: Arguments, workspace: Path, masker: Masker = NO_SECRETS
    ) -> "HookedCall":
        """Translates a call with validated arguments. It looks at the disk.

        The arguments are masked, since those of a step inside a call have not been through the log.
        """
        plain = to_jsonable_python(arguments, by_alias=True)
        own = {name: masker.mask_json(value) for name, value in plain.items() if value is not None}
        if tool.mcp_server:
            short = tool.name.removeprefix(re.sub(r"[^\w-]", "_", tool.mcp_server) + "_")
            return cls(id, tool.name, (f"mcp__{tool.mcp_server}__{short}", tool.name), own, own, workspace)
        names = NAMES.get(tool.name, ())
        given = {RENAMED.get(tool.name, {}).get(name, name): value for name, value in own.items()}
        given |= _derived(tool.name, own, workspace)
        if tool.name == "terminal" and "command" in given:  # Or a terminal would be the way round a guard.
            names = ("Bash",)
        elif tool.name == "jobs" and own["action"] == "stop":
            names = ("TaskStop", "KillShell")
        return cls(id, tool.name, (*names, tool.name), own, given, workspace)

    def fields(self) -> dict[str, Any]:
        return {"tool_input": self.input, "tool_use_id": self.id}

    def meets(self, condition: str) -> bool:
        """Says whether a hook's `if`, such as `Bash(git *)`, covers the call. One that is not understood does."""
        pattern = CallPattern.parse(condition)
        if pattern.tool == "bash":
            return "Bash" in self.names and (pattern.limit is None or _runs(self.input["command"], pattern.limit))
        if (pattern.tool, self.tool) == ("edit", "write"):  # A rule for Edit covers every change to a file.
            pattern = replace(pattern, tool="write")
        if not pattern.is_valid or (pattern.limit is None and condition in self.names):
            return True
        return pattern.matches(self.tool, {"path": ".", **self.arguments}, self.workspace)

    def arguments_for(self, updated: dict[str, Any]) -> Arguments:
        """Returns the tool's arguments with a hook's changes to the input. Raises ValueError."""
        changes = {name: value for name, value in updated.items() if value != self.input.get(name)}
        if self.tool == "terminal" and "command" not in self.arguments:
            return self.arguments  # What is typed may be for another program than a shell.
        own_names = {theirs: ours for ours, theirs in RENAMED.get(self.tool, {}).items()}
        if self.tool == "bash":
            changes.pop("description", None)
            if isinstance(changes.get("timeout"), int | float):
                changes["timeout"] /= 1000
        if self.tool == "edit":
            edit = {ours: changes.pop(theirs) for ours, theirs in EDIT_FIELDS.items() if theirs in changes}
            if "edits" in changes or (edit and len(self.arguments["edits"]) > 1):
                raise ValueError("it rewrote a call with several edits, which Moorage cannot apply")
            changes |= {"edits": [self.arguments["edits"][0] | edit]} if edit else {}
        return dict(self.arguments) | {own_names.get(name, name): value for name, value in changes.items()}

    def result_fields(self, result: Result | e.ToolResult) -> dict[str, Any]:
        code = result.details.get("code")
        if result.is_error:
            return {"error": f"Exit code {code}\n{result.text}" if code else result.text, "is_interrupt": False}
        response: dict[str, Any] = {"success": True, "content": result.text}
        if "Bash" in self.names:
            response = {"stdout": result.text, "stderr": "", "interrupted": False, "isImage": False}
        elif "file_path" in self.input:
            response["filePath"] = self.input["file_path"]
        return {"tool_response": response}


def with_own_secrets(rewritten: Arguments, own: Arguments, masker: Masker) -> Arguments:
    """Puts a step's secrets back into the values that its hooks saw masked and left alone. Raises ToolError.

    A value that a hook has written gets none, since a placeholder there may not be meant as the secret.
    """
    plain = to_jsonable_python(own, by_alias=True)
    if masker.mask_json(plain) == plain:  # As in every call of the model's, where a placeholder is meant as one.
        return rewritten
    return {name: _restored(value, plain.get(name), masker) for name, value in rewritten.items()}


def _restored(new: Any, old: Any, masker: Masker) -> Any:
    if new == masker.mask_json(old):
        return old
    if isinstance(new, dict) and isinstance(old, dict) and new.keys() == old.keys():
        return {key: _restored(new[key], old[key], masker) for key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [_restored(*pair, masker) for pair in zip(new, old, strict=True)]
    if names := masker.names_in(json.dumps(new)):
        raise ToolError(
            f"Not run: a hook rewrote an argument that holds the secret {names[0]}. "
            "Hooks see only its placeholder, which would arrive in place of the value."
        )
    return new


def known_names(tools: Iterable[str]) -> list[str]:
    """Returns every name that a matcher may use for these tools."""
    return [*tools, *(name for names in NAMES.values() for name in names), "TaskStop", "KillShell"]


def _derived(tool: str, own: Arguments, workspace: Path) -> dict[str, Any]:
    """Returns the inputs that differ from an argument by more than their name."""
    match tool:
        case "bash" if "timeout" in own:
            return {"timeout": round(own["timeout"] * 1000)}
        case "terminal" if own["action"] == "send" and own.get("text"):
            return {"command": own["text"].rstrip("\n")}
        case "read" | "write":
            return {"file_path": _absolute(workspace, own["path"])}
        case "edit":
            edits = [{theirs: edit.get(ours) for ours, theirs in EDIT_FIELDS.items()} for edit in own["edits"]]
            # A script that knows only of one edit then still sees the text of all.
            joined = {name: "\n".join(edit[name] for edit in edits) for name in ("old_string", "new_string")}
            return {**edits[0], **joined, "edits": edits, "file_path": _absolute(workspace, own["path"])}
        case "grep" if "output" in own:
            return {"output_mode": GREP_OUTPUTS.get(own["output"], own["output"])}
        case "todo":
            states = [(item["text"], TODO_STATUSES.get(item["status"], item["status"])) for item in own["items"]]
            return {"todos": [{"content": text, "activeForm": text, "status": status} for text, status in states]}
        case "ask":
            options = [{"label": choice} for choice in own.get("choices", ())]
            return {"questions": [{"question": own["question"], "options": options, "multiSelect": False}]}
    return {}


def _absolute(workspace: Path, path: str) -> str:
    if not os.path.lexists(workspace / path):
        path = path.removeprefix("@")  # As the file tools take a mention.
    return os.path.normpath(workspace / os.path.expanduser(path))


def _runs(command: str, pattern: str) -> bool:
    """Says whether any part of a command line matches a pattern. In doubt it does, so that a guard gets to look."""
    is_computed = " " in re.sub(r"[ :]\*$", "", pattern) and bool(re.search("[$`]", command))
    return is_computed or may_run(command, pattern)
