"""Runs a cell of the `browser` or `desktop` tool, and records its steps and its output."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tools.base.context import Steps
from tools.base.result import Artifact, Result
from tools.cells.limits import CellLimits
from tools.common import importing, json_text
from tools.common.text import clip, shorten, valid, valid_json
from tools.common.untrusted import fence, unfence
from tools.errors import ToolError

CELL_ACTION = "exec"
SHOWN_CHARACTERS = 40_000
SHOWN_PICTURES = 6
STEP_CHARACTERS = 300


@dataclass(frozen=True)
class CellStep:
    action: str
    arguments: dict[str, Any]
    """The arguments as the cell gave them."""
    result: Result

    @property
    def call(self) -> str:
        return as_call(self.action, self.arguments)


@dataclass
class Cell:
    tool: str
    steps: list[CellStep] = field(default_factory=list)
    output: str = ""
    """What the cell printed, and the value of its last line. It is not fenced yet."""
    failure: str | None = None
    """Why the cell stopped, ready for the model."""
    note: str | None = None

    @property
    def pictures(self) -> tuple[Artifact, ...]:
        return tuple(picture for step in self.steps for picture in step.result.pictures)[-SHOWN_PICTURES:]

    def result(self, *pictures: Artifact) -> Result:
        """Returns the tool's result. All output is fenced, since any of it may have come from a page or a program."""
        done = sum(not step.result.is_error for step in self.steps)
        output = self.output.strip("\n") and fence(self.tool, shorten(self.output.strip("\n"), SHOWN_CHARACTERS))
        parts = [self.note, f"{done} step{'' if done == 1 else 's'} done.", output, self.failure]
        steps = [{"call": step.call, "failed": step.result.is_error} for step in self.steps]
        return Result(
            "\n".join(filter(None, parts)),
            is_error=self.failure is not None,
            details={"steps": steps},
            pictures=self.pictures + pictures,
        )


def as_call(action: str, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return clip(f"{action}({listed}", STEP_CHARACTERS) + ")"


async def run_cell(
    context: Steps,
    tool: str,
    actions: Collection[str],
    code: str,
    fixed: Mapping[str, Any] | None = None,
    limits: CellLimits | None = None,
) -> Cell:
    """Runs code in which each of a tool's actions is a function. Every step gets the `fixed` arguments.

    A function returns its result's text without the fence, or `details["value"]` where the action gives one.
    The action that calls this must be write-class, so that a restart never runs a cell twice.
    """
    cell, limits, given = Cell(tool), limits or CellLimits(), dict(fixed or {})
    functions = [action for action in actions if action != CELL_ACTION]

    async def take_step(action: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if action not in functions:
            raise ToolError("That is not an action that a cell can take.")
        if positional:
            raise ToolError(f"{action}() takes keyword arguments only.")
        if len(cell.steps) >= limits.steps:
            raise ToolError(f"A cell takes at most {limits.steps} steps. Go on in another cell.")
        arguments = _as_json(keywords)
        for name, value in {**given, "action": action}.items():
            if arguments.get(name, value) != value:
                raise ToolError(f"A step cannot set `{name}`: only the call that runs the cell can.")
        context.progress(f"{as_call(action, arguments)}\n")
        result = await context.step(tool, {**arguments, **given, "action": action})
        cell.steps.append(CellStep(action, arguments, result))
        if result.is_error:
            raise ToolError(f"{action}() failed. {result.text}")
        return result.details.get("value", unfence(result.text))

    await importing.load("tools.cells.sandbox")
    from tools.cells.sandbox import CellSandbox

    run = await CellSandbox(context.folder / "cells" / tool, functions, take_step, limits).run(code)
    cell.output, cell.note = valid(run.output), run.note
    # The cell's own exception may quote a page.
    if reason := run.step_error or (run.exception and fence(tool, shorten(valid(run.exception), 2000))):
        cell.failure = f"The cell stopped{f' at line {run.line}' if run.line else ''}:\n{reason}"
    return cell


def _as_json(keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(valid_json(json_text.parse(json.dumps(keywords))))
    except json_text.JsonTooComplexError as excess:
        raise ToolError(f"The JSON of a step's arguments {excess}.") from None
    except (TypeError, ValueError, RecursionError):
        raise ToolError("A step's arguments must be text, numbers, booleans, lists or dicts.") from None
