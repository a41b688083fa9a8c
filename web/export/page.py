"""Exports a conversation as one HTML file that runs nothing and loads nothing.

The page's own renderer draws the rows. What needs the server is then taken out of them, or put into them.
"""

import asyncio
import base64
import os
from collections.abc import AsyncIterator, Sequence
from urllib.parse import unquote_to_bytes

from markupsafe import Markup

from broker.errors import RequestError
from broker.protocol import events as e
from broker.workspaces.files.reader import FileReader
from web.conversation.lookups import LogLookup, calls_in
from web.conversation.rows import RowRenderer, Rows
from web.export import static_rows
from web.export.chunks import chunks_of
from web.files import pictures
from web.links import CONVERTED, SessionLinks
from web.site import STATIC_FOLDER, Site
from web.templating import macro

TEMPLATE = "transfer/export.html"
STYLES = ("base", "conversation", "code", "export")


async def write(history: LogLookup, site: Site, reader: FileReader) -> AsyncIterator[str]:
    state = history.state
    links = SessionLinks("", state.id, state.workspace)
    model = await history.model_name(state.model)
    yield await asyncio.to_thread(lambda: macro(TEMPLATE, "start")(state.session, model, _styles()))

    def draw(renderers: Sequence[RowRenderer]) -> list[str]:
        return static_rows.pieces(renderer() for renderer in renderers)

    async for entries in chunks_of(history.queries, state):
        calls, renderers = calls_in(entries), []
        for entry in entries:
            # A row that a search leads to is drawn whole, with nothing left to fetch.
            end = await history.job_end(entry.event.job, entry.seq) if isinstance(entry.event, e.JobStarted) else None
            if renderer := await Rows(history, links, match=(end or entry).seq).plan(entry, calls):
                renderers.append(renderer)
        # One picture at a time, since a row may name any number.
        for index, piece in enumerate(await asyncio.to_thread(draw, renderers)):
            yield await _picture(static_rows.attributes(piece), links, reader) if index % 2 else piece
    yield macro(TEMPLATE, "end")(site)


def _styles() -> Markup:
    return Markup("\n".join((STATIC_FOLDER / "css" / f"{name}.css").read_text("utf-8") for name in STYLES))


async def _picture(attributes: dict[str, str], links: SessionLinks, reader: FileReader) -> str:
    """Returns an `<img>` with its picture embedded, or else the reason why there is none."""
    label = Markup(attributes.get("alt") or "Picture")
    route, _, name = attributes["src"].removeprefix(f"{links.api}/").removesuffix(CONVERTED).partition("/")
    path = (reader.artifacts if route == "artifacts" else reader.workspace) / os.fsdecode(unquote_to_bytes(name))
    try:
        with await reader.read(path) as file:
            picture = await pictures.for_embedding(file)
    except RequestError as error:
        return macro(TEMPLATE, "no_picture")(label, error.message)
    return macro(TEMPLATE, "picture")(label, picture.media_type, base64.b64encode(picture.data).decode())
