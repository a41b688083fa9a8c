"""What a tool declares about its calls. The permission policy and the agent loop read this, never a tool's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tools.base.context import Access


@dataclass(frozen=True)
class Traits:
    access: Access
    """A `read` call changes nothing: it needs no approval, runs beside other reads, and is repeated after a crash."""
    uses_network: bool = False
    """It reaches the network from outside the sandbox, so an offline session refuses it."""
    uses: Literal["memory", "browser", "schedules"] | None = None
    """What it uses of the person's. A webhook's run gets that only if it is allowed."""
    uses_only_if: Callable[[Mapping[str, Any]], bool] | None = None
    """Says by a call's arguments whether `uses` holds for it."""
    reads_path: bool = False
    """It reads what lies at its argument `path`."""
    changes_files: Literal["any", "declared", "none"] = "any"
    """What a `write` call does to the workspace. For `any`, undo compares the files before and after the call.
    For `declared`, the tool reports each change through `FileChanges.undoable`."""
    is_sandboxed: bool = False
    """All that it does happens inside the sandbox, so a read-only session can let it run."""
    runs_command: bool = False
    """It runs its argument `command` in a shell, and nothing else. Rules are matched against each part of that."""
    leaves_sandbox: bool = False
    """Its effect reaches outside the sandbox, so a sandboxed session asks the person first."""
    places_work: bool = False
    """Its arguments `machine` and `workspace`, or an earlier child's, can lead beyond the session's own folder."""
    instructs_others: bool = False
    """Later sessions follow what it writes, so the person is asked whenever a stranger's text may be behind it."""
    instructs_only_its_project: bool = False
    instruction: str = ""
    """The words that it gives those sessions, or takes from them."""
    only_takes_steps: bool = False
    """It does nothing but call `Steps.step`, so its steps are checked in its place."""
    runs_alone: bool = False
    """It changes what later calls may do, so they are checked only after it has run."""
    asks_person: bool = False
    """It shows a question and is suspended. Such calls start one by one, so that their questions keep their order."""
    ignores_scope: bool = False
    """It only describes other tools or the work, so an active skill's list of tools does not apply to it."""
    reattaches: bool = False
    """Running it again after a restart picks up the first run instead of repeating its effect."""
    shows_output: bool = False
    """Its result holds what a program printed. If that says "address in use", the model is told who has the port."""
    secrets: tuple[str, ...] = ()
    """The secrets that its command gets, from the argument `secrets`. The person allows each once for a project."""
    screen: str | None = None
    """The screen that it works on. The call waits while the person has taken that screen over."""


@dataclass(frozen=True)
class Proposal:
    """What a call would do, as the person sees it when asked to approve the call."""

    title: str
    form: Literal["command", "diff", "arguments"]
    body: str
    limit: str | None = None
    """What goes into the brackets of the rule that is offered with it, as in `bash(git status)`."""
    path: str | None = None
    """The file that a diff would change."""
