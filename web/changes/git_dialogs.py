"""Renders the forms that confirm a commit, a merge, a push and a pull request."""

from contextlib import suppress
from typing import Literal

from markupsafe import Markup

from broker.errors import ConflictError
from broker.sessions.git.differences import MAX_DETAILED
from broker.sessions.git.queries import GitQueries
from broker.state.session import State
from broker.workspaces.git.merge import MergePlan
from tools.common.text import one_line, some_of, valid
from web.templating import macro

TEMPLATE = "git/dialogs.html"
CONFLICTS_NAMED = 30

Action = Literal["commit", "merge", "push", "pull-request"]


async def render(git: GitQueries, state: State, action: Action, into: str | None) -> Markup:
    if action == "commit":
        return macro(TEMPLATE, "commit")(state, await git.preview_commit(state), MAX_DETAILED)
    if action == "merge":
        return await _merge(git, state, into)
    status = await git.status(state)
    to = await git.destination(state, status)
    if action == "push":
        return macro(TEMPLATE, "push")(status, to)
    project = await git.github_project(state, status)
    if not (project and status.base):
        raise ConflictError("no_github", "gh is not signed in to the remote's host. Run `gh auth login`.")
    messages = [each.partition("\n") for each in reversed(await git.messages(state, status, status.base.ref))]
    title, body = state.session.title, "\n".join(f"- {subject}" for subject, _, _ in messages)
    if len(messages) == 1:
        title, _, body = messages[0]
    return macro(TEMPLATE, "pull_request")(status, to, project, one_line(title, 200), body.strip())


async def _merge(git: GitQueries, state: State, into: str | None) -> Markup:
    preview = await git.preview_commit(state)
    status, plan, problem = preview.status, None, None
    try:
        plan = await git.plan_merge(state, status, into)
    except ConflictError as error:
        problem = error.message
    targets = [valid(name) for name in status.branches if name != status.branch]
    trial = plan
    if plan and not plan.obstacle and preview.files and not preview.obstacle:
        with suppress(ConflictError):  # Other ticks may do, and if not, the merge itself says why.
            trial = await git.preview_merge(state, status, into)
    resolve = _resolve_prompt(trial) if trial and trial.conflicts and not preview.is_outside else None
    return macro(TEMPLATE, "merge")(state, preview, MAX_DETAILED, targets, plan, trial, problem, resolve)


def _resolve_prompt(plan: MergePlan) -> str:
    return valid(
        f"This branch conflicts with {plan.target} in: {some_of(plan.conflicts, CONFLICTS_NAMED)}.\n"
        f"Commit any work in progress, merge {plan.target} into {plan.branch} here, and resolve the conflicts so "
        f"that what both sides meant is kept. Check the result and commit it. Leave {plan.target} itself as it is."
    )
