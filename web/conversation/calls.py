"""Renders a tool call as one line that can be unfolded."""

from markupsafe import Markup

from web import formatting
from web.conversation import element_ids
from web.conversation.presenter import TEMPLATE, ShownCall, line
from web.conversation.tools import presenter
from web.links import SessionLinks
from web.templating import macro

INLINE_CHARACTERS = 1500


def row(links: SessionLinks, call: ShownCall, *, is_match: bool = False, is_open: bool = False) -> Markup:
    summary, result = presenter(call).summary(call), call.result
    facts = [line(fact) for fact in summary.facts if fact]
    if (ending := failure_kind(call)) and (ending != "failed" or not facts):
        facts = [line(call.detail("outcome", str) or ending)]
    is_open = is_open or is_match
    is_small = _characters(call) <= INLINE_CHARACTERS
    index = call.answer.blocks.index(call.block)
    return macro(TEMPLATE, "call")(
        links,
        key=element_ids.key(call.block.id),
        summary=summary,
        file=links.file(summary.path),
        facts=facts,
        progress=_progress(call),
        since=None if result else call.started_at,
        artifacts=(*(result.pictures if result else ()), *summary.files),
        answer=(call.detail("answer", str) or "")[:INLINE_CHARACTERS],
        body=body(links, call) if is_small or is_open else None,
        source=None if is_small else element_ids.path(links, f"parts/{call.asked_in}/{index}", result=call.result_seq),
        is_match=is_match,
        is_open=is_open,
    )


def body(links: SessionLinks, call: ShownCall) -> Markup:
    """Renders a call's input and result, and the cost of the answer that made it, which may show nowhere else."""
    facts = [call.answer.model_name, *formatting.charge(call.answer)]
    shown = list(presenter(call).body(call))
    return macro(TEMPLATE, "sections")(shown, facts, call.asked_in, links.whole_output(call.result))


def failure_kind(call: ShownCall) -> str | None:
    """Returns `failed`, `denied` by the person, `refused` by the mode or `skipped` by Stop. None means no error."""
    if not (call.result and call.result.is_error):
        return None
    if outcome := call.detail("outcome", str):
        return {"denied": "denied", "not run": "skipped"}.get(outcome, "failed")
    return "refused" if call.result.text.startswith("Refused") else "failed"


def _progress(call: ShownCall) -> str:
    if call.result:
        return failure_kind(call) or "done"
    if not call.answer.whole:
        return "failed"
    return "running" if call.started_at else "queued"


def _characters(call: ShownCall) -> int:
    result = len(call.result.text) + len(str(call.result.details)) if call.result else 0
    return len(str(call.block.arguments)) + len(call.block.malformed or "") + result
