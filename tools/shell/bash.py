"""The `bash` tool."""

from typing import Annotated, Any

from pydantic import Field

from tools.base.context import Paths
from tools.base.result import RESULT_BYTES, Result
from tools.base.tool import Arguments, tool
from tools.base.traits import Proposal, Traits
from tools.shell.context import Processes
from tools.shell.hints import HINT, LAST_CHARACTERS, wanted_a_terminal
from tools.shell.output import coloured, plain
from tools.shell.process import Exit, Process

DEFAULT_TIMEOUT = 300
OUTPUT_BYTES = RESULT_BYTES - 500  # The rest is for the summary.


async def command_result(process: Process, summary: str | None, *, is_error: bool, **details: Any) -> Result:
    """Returns a result with a command's output so far, followed by what became of it."""
    return output_result(await process.raw_output(OUTPUT_BYTES), summary, is_error=is_error, **details)


def output_result(raw: str, summary: str | None, *, is_error: bool, **details: Any) -> Result:
    if ansi := coloured(raw):
        details["ansi"] = ansi.rstrip("\n")
    text = plain(raw).rstrip("\n") or "(no output)"
    details = {key: value for key, value in details.items() if value is not None}
    return Result(f"{text}\n\n[{summary}]" if summary else text, is_error, details)


def describe_exit(ended: Exit, timeout: float) -> str | None:
    """Says how a command ended, in words for the model. Returns None for a success."""
    return {
        "exited": f"Exit status {ended.code}." if ended.failed else None,
        "timeout": f"Timed out after {timeout:g} s and was ended. Give a longer timeout, or use background.",
        "stopped": "The command was stopped.",
        "rebooted": "The machine rebooted before the command finished. Check what it did before running it again.",
        "lost": "The command was lost, and its outcome is unknown. Check what it did before running it again.",
    }[ended.reason]


async def abort(context: Processes) -> Result:
    """Ends the command of a call that the person has stopped."""
    process = context.process(context.call)
    await process.stop()
    return await command_result(process, "The command was aborted.", is_error=True, outcome="aborted")


def propose(context: Paths, arguments: Arguments) -> Proposal:
    title = "Run a command in the background" if arguments["background"] else "Run a command"
    return Proposal(title, "command", arguments["command"])


@tool(
    Traits("write", is_sandboxed=True, runs_command=True, reattaches=True, shows_output=True),
    on_abort=abort,
    propose=propose,
)
async def bash(
    context: Processes,
    command: Annotated[str, Field(min_length=1)],
    timeout: Annotated[float, Field(gt=0, description=f"Seconds; default {DEFAULT_TIMEOUT}")] | None = None,
    background: bool = False,
    secrets: list[str] | None = None,
) -> Result:
    """Run a command in a new bash in the workspace, with no stdin. For servers and long work set background: it
    returns a job id at once, has no default timeout, and you are told when it ends."""
    if background:
        job = await context.start_job(command, timeout, secrets or ())
        return Result(
            f"Started job {job.id}. You will be told when it ends; the jobs tool shows its output or stops it.",
            details={"outcome": "in the background", "job": job.id},
        )
    timeout = timeout or DEFAULT_TIMEOUT
    process = await context.start_process(command, timeout, secrets or ())
    ended = await process.wait(context.progress)
    summary = describe_exit(ended, timeout)
    if wanted_a_terminal(command, await process.output(2 * LAST_CHARACTERS), has_failed=ended.failed):
        summary = f"{summary or ''} {HINT}".lstrip()
    return await command_result(
        process, summary, is_error=ended.failed, outcome=ended.outcome, code=ended.code, seconds=ended.seconds
    )
