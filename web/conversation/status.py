"""Renders what follows the session's state and not its log: questions, activity, waiting messages and jobs."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from markupsafe import Markup

from broker.protocol import events as e
from broker.state.session import State
from tools.common.text import one_line
from web.conversation import approvals, element_ids, planning
from web.conversation.presenter import line
from web.links import SessionLinks
from web.site import Site
from web.templating import macro
from web.text import markdown

TEMPLATE = "conversation/status.html"
AWAY = "session/away.html"
SCREENS = "live/takeover.html"
PREVIEW_LENGTH = 300


def questions(links: SessionLinks, state: State) -> Markup:
    """Renders the cards of the open questions."""
    return Markup().join(_question(links, state, question) for question in (state.turn.questions if state.turn else ()))


def _question(links: SessionLinks, state: State, question: e.Question) -> Markup:
    key = element_ids.key(f"{state.id} {question.question}")  # The inbox may hold one question for two sessions.
    if question.approval:
        return approvals.card(question, question.approval)
    if question.kind == "trust":
        return macro("trust/card.html", "card")(key, question)
    if question.kind == "plan":
        return planning.card(links, state, question)
    if question.secret:
        return macro("secrets/card.html", "card")(key, question, state.id)
    if question.screen:
        return macro(SCREENS, "request")(key, question, question.screen in state.taken_screens)
    html = markdown.render(question.text, links) if question.kind == "ask" else None
    lacks_price = question.kind == "spending" and question.question.startswith("price-")
    query = urlencode({"price": state.active_model, "session": state.id})
    price_form = f"{links.base}/settings?{query}#models" if lacks_price else None
    return macro(TEMPLATE, "question")(key, question, html, price_form)


def activity(state: State, reported: e.Activity | None = None) -> Markup:
    kind, turn = _activity_kind(state, reported), state.turn
    if kind is None:
        return Markup()
    since = turn.started_at if turn else state.active_at if state.running_children else datetime.now(UTC)
    if turn and kind == "quota":
        return macro(TEMPLATE, "activity")(kind, turn.attempts.quota_wait, since)
    return macro(TEMPLATE, "activity")(kind, reported if reported and reported.kind == kind else None, since)


def dock(site: Site, state: State) -> Markup:
    """Renders what sits above the composer: skills, jobs, taken screens, the checklist and waiting messages."""
    links = SessionLinks(site.base, state.id, state.workspace)
    jobs = [
        macro(TEMPLATE, "job")(links, element_ids.key(it.start.job), line(it.start.command), it)
        for it in state.running_jobs
    ]
    waiting = [
        macro(TEMPLATE, "waiting")(
            element_ids.key(message.id),
            message,
            one_line(message.text, PREVIEW_LENGTH),
            # With the text's key in the address, an editor is fetched anew after an edit.
            element_ids.path(links, "editor", message=message.id, text=element_ids.key(message.text)),
        )
        for message in state.queue
    ]
    away = [macro(AWAY, "notice")(site, state, state.away)] if state.away else []
    waiting += [
        macro(AWAY, "waiting")(element_ids.key(it.id), it) for it in (state.away.messages if state.away else ())
    ]
    screens = [macro(SCREENS, "taken")(screen) for screen in state.taken_screens]
    return macro(TEMPLATE, "dock")(
        state.active_skills,
        [*away, *jobs, *screens, planning.pinned(site, state.agenda.todos)],
        waiting,
        sum(message.held for message in state.queue),
    )


def _activity_kind(state: State, reported: e.Activity | None) -> str | None:
    turn, reported_kind = state.turn, reported.kind if reported else None
    if reported_kind == "storage":
        return reported_kind
    if state.status == "idle" or (state.away and not state.away.is_online):
        return None
    if state.running_children and not (state.is_paused or (turn and (turn.aborting or turn.questions))):
        if state.status == "waiting":
            return "child_waiting"
        if turn is None or state.suspended_calls:
            return "children"
    if turn is None and state.is_paused:
        return "paused" if state.status == "waiting" else "pausing"
    if turn is None:
        return reported_kind or ("compacting" if state.compaction_requested else "working")
    if turn.aborting:
        return "stopping"
    if turn.questions:
        return "waiting"
    if turn.awaited_screens:
        return "taken_over"
    if turn.paused:
        return "paused" if state.status == "waiting" else "pausing"
    return "quota" if turn.attempts.quota_wait else reported_kind or "working"
