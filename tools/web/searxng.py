"""Searches with a SearXNG instance."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from tools.common.text import MIB
from tools.errors import ToolError
from tools.web import http
from tools.web.search import SearchHit

MAX_RESPONSE_BYTES = 2 * MIB
STATUS_MESSAGES = {
    401: "wants a password, which goes into MOORAGE_SEARXNG_URL",
    403: "gives no JSON; add `json` to `search.formats` in its settings.yml",
    429: "takes Moorage for a bot; set `server.limiter` to false in its settings.yml",
}


class SearxngResult(BaseModel, defer_build=True):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    publishedDate: str | None = None


class SearxngResponse(BaseModel, defer_build=True):
    results: list[SearxngResult]
    unresponsive_engines: list[Any] = []


@dataclass(frozen=True)
class Searxng:
    url: str = field(repr=False)
    name = "SearXNG"

    async def search(self, query: str, count: int) -> list[SearchHit]:
        url = f"{self.url.removesuffix('/search')}/search"
        status, body = await http.request(
            self.name, "GET", url, MAX_RESPONSE_BYTES, params={"q": query, "format": "json"}
        )
        if status != 200:
            raise ToolError(
                f"SearXNG {STATUS_MESSAGES.get(status, 'failed; check MOORAGE_SEARXNG_URL')}: HTTP {status}."
            )
        try:
            answer = SearxngResponse.model_validate_json(body)
        except ValidationError:
            raise ToolError("SearXNG's answer could not be read. Check MOORAGE_SEARXNG_URL.") from None
        if not answer.results and (silent := len(answer.unresponsive_engines)):
            raise ToolError(f"SearXNG found nothing, but {silent} of its engines did not answer.")
        return [
            SearchHit(each.url, each.title, each.content, each.publishedDate) for each in answer.results if each.url
        ]
