"""Exports a conversation as Markdown. Thinking and calls are folded into `<details>`, unless it is for a terminal."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from html import escape

from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from broker.sessions.transfer.source import text_of_note
from tools.base.result import Artifact
from web.conversation.calls import failure_kind
from web.conversation.lookups import LogLookup, calls_in
from web.conversation.messages import ENDINGS
from web.conversation.presenter import ShownCall, line
from web.conversation.tools import presenter
from web.export.chunks import chunks_of
from web.formatting import date_and_time
from web.text.markdown import inert

FENCE = re.compile(r"^( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
MARKUP = re.compile(r"[\\`*_\[\]<>#|&~]")

Fold = Callable[..., str]


async def write(history: LogLookup, *, is_plain: bool = False) -> AsyncIterator[str]:
    state, session = history.state, history.state.session
    facts = [date_and_time(session.created_at), await history.model_name(state.model)]
    folder = session.project_folder.rpartition("/")[2] or "/"
    yield f"# {_plain(session.title)}\n\n{_plain(' · '.join([*facts, folder]))}\n"
    writer = _Writer(_titled if is_plain else _folded)
    async for entries in chunks_of(history.queries, state):
        yield await asyncio.to_thread(writer.chunk, entries)


class _Writer:
    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self._speaker: str | None = None
        self._jobs: dict[str, e.JobStarted] = {}

    def chunk(self, entries: Sequence[e.LogEntry]) -> str:
        calls = calls_in(entries)
        return "".join(f"\n{block}\n" for entry in entries for block in self._blocks(entry.event, calls) if block)

    def _blocks(self, event: e.StoredEvent, calls: Mapping[str, ShownCall]) -> Iterator[str]:
        match event:
            case e.UserMessage():
                yield self._heading("You")
                yield "\n".join(f"> {each}".rstrip() for each in _prose(event.text).split("\n"))
                yield _files(event.attachments)
            case e.AssistantMessage():
                yield self._heading(event.model_name or "Agent")
                for block in event.blocks:
                    if isinstance(block, ToolCall):
                        yield _call(calls[block.id], self._fold)
                    elif text := _prose(block.text):
                        yield text if isinstance(block, TextBlock) else self._fold("Thinking", text)
                yield f"*{ENDINGS[event.stop]}*" if event.stop in ENDINGS else ""
            case e.JobStarted():
                self._jobs[event.job] = event
            case e.JobEnded() if start := self._jobs.pop(event.job, None):
                summary = (
                    f"{'You ran' if start.by == 'person' else 'Job ended'}: {line(start.command)} · {event.outcome}"
                )
                yield self._fold(summary, _code(start.command, "bash"), _code(event.output))
            case e.Notice(label=str(label)):
                yield self._fold(label, _prose(text_of_note(event)))
            case e.Compacted():
                yield self._fold("Compacted: the model now gets this summary of older messages", _prose(event.text))
            case e.GitAction():
                yield f"*{_plain(_git_action(event))}*"
            case e.TurnEnded(reason="aborted"):
                yield "*Stopped*"
            case e.TurnEnded(reason="error"):
                yield f"**The turn failed.** {_plain(event.message or '')}"

    def _heading(self, speaker: str) -> str:
        is_new, self._speaker = speaker != self._speaker, speaker
        return f"## {_plain(speaker)}" if is_new else ""


def _call(call: ShownCall, fold: Fold) -> str:
    summary, result = presenter(call).summary(call), call.result
    ending = failure_kind(call)
    heading = " · ".join(filter(None, [f"{summary.label} {line(summary.path) or summary.subject}".strip(), ending]))
    if call.block.name == "bash" and (command := call.argument("command")):
        given = _code(command, "bash")
    else:
        given = _code(call.block.malformed or json.dumps(call.block.arguments, ensure_ascii=False, indent=2), "json")
    return fold(heading, given, *([_code(result.text), _files(result.pictures)] if result else []))


def _git_action(event: e.GitAction) -> str:
    return {
        "commit": f"You committed {event.commit[:7]}: {event.subject}",
        "merge": f"You merged {event.branch} into {event.target}",
        "push": f"You pushed {event.branch} to {event.target}",
        "pull_request": f"Pull request for {event.branch}: {event.url}",
    }[event.action]


def _folded(summary: str, *blocks: str) -> str:
    return "\n\n".join(
        [f"<details><summary>{escape(summary, quote=False)}</summary>", *filter(None, blocks), "</details>"]
    )


def _titled(summary: str, *blocks: str) -> str:
    return "\n\n".join([f"### {summary}", *filter(None, blocks)])


def _files(files: Sequence[Artifact]) -> str:
    names = ", ".join(_plain(file.name.partition("-")[2] or file.name) for file in files)
    return f"*Attached: {names}*" if files else ""


def _code(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}" if text.strip() else ""


def _prose(text: str) -> str:
    return inert(_closed(text.strip()))


def _closed(markdown: str) -> str:
    """Closes a fence that an answer has left open, which would otherwise swallow all that follows."""
    indent = opened = ""
    for its_indent, marks, rest in FENCE.findall(markdown):
        if not opened:
            indent, opened = its_indent, marks
        elif marks.startswith(opened) and not rest.strip():
            opened = ""
    return f"{markdown}\n{indent}{opened}" if opened else markdown


def _plain(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
