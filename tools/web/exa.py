"""Reads from Exa's cache and searches with Exa.

It uses plain HTTP, since Exa's own client reads answers of any size.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from tools.common.text import KIB
from tools.errors import ToolError
from tools.web import http
from tools.web.result import Content, ReadResult
from tools.web.search import EXCERPT_CHARACTERS, SearchHit

MAX_CHARACTERS = 10_000
MAX_RESPONSE_BYTES = 256 * KIB
CACHE_ONLY = {"maxAgeHours": -1}
CACHE_MISS_TAGS = ("CONTENT_NOT_CACHED", "CRAWL_NOT_FOUND", "NO_CONTENT_FOUND")
STATUS_MESSAGES = {
    401: "did not accept the key in EXA_API_KEY",
    402: "says that the account's credits or budget are used up",
    403: "does not allow this request",
    429: "is limiting the rate of requests",
}


class NotCachedError(ToolError):
    def __init__(self) -> None:
        super().__init__("Exa's cache does not have this page; the site was not contacted. Mode render opens it.")


class ExaTag(BaseModel, defer_build=True):
    tag: str | None = None


class ExaStatus(ExaTag):
    """The outcome for one page. A page's failure comes inside an HTTP 200."""

    status: str
    error: ExaTag | None = None


class ExaPage(BaseModel, defer_build=True):
    url: str
    title: str | None = None
    text: str | None = None
    highlights: list[str] | None = None
    publishedDate: str | None = None


class ExaResponse(BaseModel, defer_build=True):
    results: list[ExaPage]
    statuses: list[ExaStatus] | None = None


@dataclass(frozen=True)
class Exa:
    url: str
    key: str = field(repr=False)
    name = "Exa"

    async def read(self, address: str) -> ReadResult:
        wanted = {"urls": [address.partition("#")[0]], "text": {"maxCharacters": MAX_CHARACTERS}}
        answer = await self._post("contents", wanted | CACHE_ONLY)
        if failure := next((each for each in answer.statuses or () if each.status != "success"), None):
            tag = (failure.error or failure).tag
            raise (
                NotCachedError
                if tag in CACHE_MISS_TAGS
                else ToolError(f"Exa could not give this page{_tag_suffix(tag)}.")
            )
        if not answer.results or not (text := answer.results[0].text):
            raise ToolError("Exa answered with no text, and did not say why.")
        page = answer.results[0]
        notes = [f"It gives the first {MAX_CHARACTERS:,} characters; mode render gives all."] * (
            len(text) >= MAX_CHARACTERS
        )
        return ReadResult("exa", page.url, Content(text[:MAX_CHARACTERS], page.title or "", tuple(notes)))

    async def search(self, query: str, count: int) -> list[SearchHit]:
        contents = {"highlights": {"maxCharacters": EXCERPT_CHARACTERS}, **CACHE_ONLY}
        answer = await self._post("search", {"query": query, "numResults": count, "contents": contents})
        return [
            SearchHit(page.url, page.title, " … ".join(page.highlights or ()), page.publishedDate)
            for page in answer.results
        ]

    async def _post(self, path: str, request: dict[str, Any]) -> ExaResponse:
        headers = {"x-api-key": self.key}
        status, body = await http.request(
            "Exa", "POST", f"{self.url}/{path}", MAX_RESPONSE_BYTES, json=request, headers=headers
        )
        if status != 200:
            tag = None
            with suppress(ValidationError):
                tag = ExaTag.model_validate_json(body).tag
            if path == "contents" and tag in CACHE_MISS_TAGS:
                raise NotCachedError
            raise ToolError(f"Exa {STATUS_MESSAGES.get(status, 'failed')}: HTTP {status}{_tag_suffix(tag)}.")
        try:
            return ExaResponse.model_validate_json(body)
        except ValidationError:
            raise ToolError("Exa's answer could not be read. Check EXA_BASE_URL, if it is set.") from None


def _tag_suffix(tag: str | None) -> str:
    """Formats an error's tag. Exa's messages are never quoted: they may repeat the key, or a page's text."""
    return f" ({tag})" if tag and re.fullmatch(r"[A-Z_]{1,40}", tag) else ""
