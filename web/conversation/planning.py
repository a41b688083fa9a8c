"""Renders plans and the checklist."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from markupsafe import Markup
from pydantic import TypeAdapter, ValidationError

from broker.agent.plans import mode_after_approval
from broker.protocol import events as e
from broker.state.session import State
from tools.planning import MAX_PLAN_CHARACTERS, Todo, progress
from web.conversation import element_ids
from web.conversation.presenter import CallSummary, Presenter, ShownCall, input_text, line, output, plain_body
from web.links import SessionLinks
from web.site import Site, static_address
from web.templating import macro
from web.text import markdown

TEMPLATE = "modes/planning.html"


def card(links: SessionLinks, state: State, question: e.Question) -> Markup:
    html = markdown.render(question.text, links)
    mode = question.mode and mode_after_approval(state, question.mode)
    return macro(TEMPLATE, "card")(
        static_address(links.base), element_ids.key(question.question), question, html, MAX_PLAN_CHARACTERS, mode
    )


def review(links: SessionLinks, event: e.PlanReviewed, *, is_match: bool) -> Markup:
    return macro(TEMPLATE, "review")(event, _title(event.text), markdown.render(event.text, links), is_match)


def pinned(site: Site, todos: Sequence[Todo]) -> Markup:
    """Renders the checklist above the composer, for as long as something is left to do."""
    current = _current(todos)
    return macro(TEMPLATE, "pinned")(site.static, todos, progress(todos), line(current.text)) if current else Markup()


def _current(todos: Sequence[Todo]) -> Todo | None:
    return next((todo for status in ("active", "pending") for todo in todos if todo.status == status), None)


def _title(plan: str) -> str:
    return line(plan.strip().partition("\n")[0].lstrip("# ").replace("**", "").replace("`", ""))


def _todos(call: ShownCall) -> list[Todo]:
    with suppress(ValidationError):
        return TypeAdapter(list[Todo]).validate_python(call.block.arguments.get("items"))
    return []


def _todo_summary(call: ShownCall) -> CallSummary:
    todos = _todos(call)
    subject = line(current.text) if (current := _current(todos)) else ""
    return CallSummary("Todo", "checklist", subject, facts=(progress(todos) if todos else None,), is_code=False)


def _todo_body(call: ShownCall) -> Iterator[Markup]:
    todos = _todos(call)
    listed = "\n".join(f"- [{'x' if todo.status == 'done' else ' '}] {todo.text}" for todo in todos)
    yield from [input_text(listed, "markdown")] if todos and call.has_succeeded else plain_body(call)


def _plan_summary(call: ShownCall) -> CallSummary:
    return CallSummary("Propose", "book", _title(call.argument("text")), is_code=False, stands_out=True)


def _plan_body(call: ShownCall) -> Iterator[Markup]:
    yield input_text(call.argument("text"), "markdown")
    yield from output(call)


PLAN = Presenter(_plan_summary, _plan_body)
TODO = Presenter(_todo_summary, _todo_body)
