"""Strict stand-ins for Exa and SearXNG, and PDFs with text in them."""

import json
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, Field, HttpUrl, ValidationError

from tests.support.loopback import Loopback

EXA_KEY = "exa-key-7f3a9c1e5b2d8046"


class Strict(BaseModel, extra="forbid", strict=True):
    pass


class Extent(Strict):
    maxCharacters: int = Field(ge=1, le=10_000)


class Wanted(Strict):
    text: Extent | None = None
    highlights: Extent | None = None
    maxAgeHours: Literal[-1]  # With any other value Exa may go to the site.


class Contents(Wanted):
    urls: list[HttpUrl] = Field(min_length=1, max_length=1)


class Search(Strict):
    query: str = Field(min_length=1)
    numResults: int = Field(ge=1, le=100)
    contents: Wanted


class Service(Loopback):
    """`requests` has the path and the fields of each. `instead` is a status and a body for the next one alone."""

    def __init__(self):
        super().__init__()
        self.requests, self.instead = [], None

    def answer(self, request):
        url = urlsplit(request.path)
        self.requests.append((url.path, json.loads(request.body) if request.body else dict(parse_qsl(url.query))))
        (status, body), self.instead = self.instead or self.reply(request), None
        return status, body if isinstance(body, bytes) else json.dumps(body).encode(), {}


class Exa(Service):
    def __init__(self):
        super().__init__()
        self.cache = {}
        """A title and a text by address."""

    def reply(self, request):
        if request.headers.get("x-api-key") != EXA_KEY:
            return 401, {"error": f"Invalid API key {request.headers.get('x-api-key')}", "tag": "INVALID_API_KEY"}
        route = {"/contents": self._contents, "/search": self._search}.get(request.path)
        if not route or request.command != "POST" or request.headers["content-type"] != "application/json":
            return 404, {"error": "Not found"}
        try:
            return 200, {"requestId": "r1", **route(request.body)}
        except ValidationError as error:
            return 400, {"error": str(error), "tag": "INVALID_REQUEST_BODY"}

    def _contents(self, sent):
        asked = Contents.model_validate_json(sent)
        if (url := str(asked.urls[0])) not in self.cache:
            error = {"tag": "CONTENT_NOT_CACHED", "httpStatusCode": 404}
            return {"results": [], "statuses": [{"id": url, "status": "error", "error": error}]}
        title, text = self.cache[url]
        page = {"id": url, "url": url, "title": title, "author": None, "text": text[: asked.text.maxCharacters]}
        return {"results": [page], "statuses": [{"id": url, "status": "success", "source": "cached"}]}

    def _search(self, sent):
        asked = Search.model_validate_json(sent)
        length = asked.contents.highlights.maxCharacters
        found = [
            {"id": url, "url": url, "title": title, "highlights": [text[:length]], "publishedDate": "2024-03-01T00:00Z"}
            for url, (title, text) in self.cache.items()
            if asked.query in text
        ]
        return {"results": found[: asked.numResults]}


class Searxng(Service):
    def __init__(self):
        super().__init__()
        self.results, self.silent = [], []

    def reply(self, request):
        path, fields = self.requests[-1]
        if path != "/search":
            return 404, b"<h1>Page not found</h1>"
        if fields.get("format") != "json":
            return 200, b"<!DOCTYPE html><title>SearXNG</title>"
        if not fields.get("q"):
            return 400, {"error": "No query"}
        return 200, {"query": fields["q"], "results": self.results, "unresponsive_engines": self.silent}


def text_pdf(*pages):
    """A line of text on each page, with a square below it: red on odd pages, blue on even ones."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    parts = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    for index, text in enumerate(pages):
        drawn = f"BT /F 24 Tf 50 700 Td ({text}) Tj ET {1 - index % 2} 0 {index % 2} rg 200 300 200 200 re f"
        parts.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {4 + 2 * index} 0 R>>")
        parts.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body, places = "%PDF-1.4\n", ""
    for number, part in enumerate(parts, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{part}\nendobj\n"
    table = f"xref\n0 {len(parts) + 1}\n0000000000 65535 f \n{places}"
    return f"{body}{table}trailer<</Size {len(parts) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode("cp1252")
