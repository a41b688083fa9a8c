"""Turns a page that was read, from any source, into the tool's result."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from tools.base.result import Result
from tools.browser.page.secrets import SecretFields
from tools.common.text import KIB, head, one_line, valid
from tools.common.untrusted import fence
from tools.web.context import WebCall

SHOWN_BYTES = 50 * KIB
SHOWN_LINES = 2000
MAX_TITLE_LENGTH = 200
MAX_URL_LENGTH = 600

Source = Literal["exa", "get", "chromium"]
SOURCES: dict[Source, str] = {
    "exa": "From Exa's cache, which may be out of date; the site was not contacted.",
    "get": "From the site, by a plain GET; no script ran.",
    "chromium": "Rendered in Chromium.",
}


@dataclass(frozen=True)
class Content:
    """A page's text and title, which are untrusted, with Moorage's own notes."""

    text: str
    title: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadResult:
    source: Source
    address: str
    content: Content
    status: int = 200


async def build_result(context: WebCall, read: ReadResult) -> Result:
    text = valid(read.content.text).replace("\r\n", "\n").strip("\n")
    if masker := context.secrets.masker:  # Before it is cut or saved.
        text = await asyncio.to_thread(masker.mask, text)
    notes = [SOURCES[read.source], *status_notes(read.status), *read.content.notes]
    details: dict[str, Any] = {"source": read.source, "status": read.status, "bytes": len(text.encode())}
    shown = head("\n".join(text.split("\n", SHOWN_LINES)[:SHOWN_LINES]), SHOWN_BYTES)
    if shown != text:
        whole = await context.save_artifact("page.md", text.encode(), "text/markdown")
        details["artifact"] = whole.name
        line = shown.count("\n") + 1 + text.startswith("\n", len(shown))
        notes.append(f"Cut at line {line} of {text.count(chr(10)) + 1}.")
        notes.append(f"The whole text, as untrusted as this part, is in {context.locate(whole)}")
    elif not text.strip():
        notes.append("It has no text.")
    page = fence("page", f"{header(read.address, read.content.title)}\n\n{shown}".rstrip())
    return Result(f"{' '.join(notes)}\n{page}", is_error=read.status >= 400, details=details)


def status_notes(status: int) -> list[str]:
    return [f"The site answered HTTP {status}."] if status >= 400 else []


def header(address: str, title: str = "") -> str:
    """Returns the page's title and address, which the caller must fence."""
    title, address = one_line(title, MAX_TITLE_LENGTH), one_line(address, MAX_URL_LENGTH)
    return SecretFields().mask((f"Title: {title}\n" if title else "") + f"Address: {address}")
