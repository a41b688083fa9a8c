"""A conversation as one HTML file that runs nothing and loads nothing.

The page's own renderer draws the rows. What needs the server is then taken out of them, or put into them.
"""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from markupsafe import Markup

from broker import events as e
from broker.agent import pictures
from broker.broker import Broker
from broker.state import State
from broker.transfer.files import is_portable, open_regular
from tools.text import MB
from web.conversation.history import History, calls_in
from web.conversation.rows import Drawing, Rows
from web.export.stretches import stretches
from web.files import kinds
from web.links import Links
from web.markdown import REMOTE
from web.site import STATIC_FOLDER, Site
from web.templating import macro

TEMPLATE = "transfer/export.html"
STYLES = ("base", "conversation", "code", "export")
SHOWN_AS_THEY_ARE = ("image/png", "image/jpeg", "image/gif", "image/webp")
PICTURE_BYTES = 2 * MB

# Text and attributes are escaped, so every `<` and `>` in a row belongs to one of the renderer's own tags.
CONTROL = re.compile(r"<(button|form)\b.*?</\1>", re.DOTALL)
TAG = re.compile(r"<(a|img|details|div|article)\b([^>]*)>")
ATTRIBUTE = re.compile(r"""([\w-]+)(?:=("[^"]*"|'[^']*'))?""")
KEPT_ATTRIBUTES = ("class", "dir", "alt", "title", "rel", "aria-label", "tabindex", "data-tool")


async def write(broker: Broker, site: Site, state: State) -> AsyncIterator[str]:
    history, links = History(broker, state), Links("", state.id, state.workspace)
    model = await history.model_name(state.model)
    yield await asyncio.to_thread(lambda: macro(TEMPLATE, "start")(state.session, model, _styles()))

    def draw(drawings: Sequence[Drawing]) -> str:
        return "".join(_standing_alone(drawing(), links, broker.folder(state.id).artifacts) for drawing in drawings)

    async for entries in stretches(broker.store, state):
        calls, drawings = calls_in(entries), []
        for entry in entries:
            # A row that a search leads to is drawn whole, with nothing left to fetch.
            end = await history.job_end(entry.event.job, entry.seq) if isinstance(entry.event, e.JobStarted) else None
            if drawing := await Rows(history, links, match=(end or entry).seq).plan(entry, calls):
                drawings.append(drawing)
        yield await asyncio.to_thread(draw, drawings)
    yield macro(TEMPLATE, "end")(site)


def _styles() -> Markup:
    return Markup("\n".join((STATIC_FOLDER / "css" / f"{name}.css").read_text("utf-8") for name in STYLES))


def _standing_alone(html: str, links: Links, artifacts: Path) -> str:
    def rewrite(tag: re.Match[str]) -> str:
        given = {name: value[1:-1] for name, value in ATTRIBUTE.findall(tag[2])}
        kept = {name: value for name, value in given.items() if name in KEPT_ATTRIBUTES}
        if "class" in kept:
            kept["class"] = " ".join(name for name in kept["class"].split() if name != "match")
        if REMOTE.match(given.get("href", "")):
            kept["href"] = given["href"]
        if tag[1] == "img":
            address = given.get("src", "")
            name = unquote(address.removeprefix(links.artifact("")))
            if not (is_portable(f"artifacts/{name}") and (data := _embedded(artifacts / name))):
                return f'<span class="chip">{kept.get("alt") or "Picture"}</span>'
            kept["src"] = data
        return f"<{tag[1]}" + "".join(f' {name}="{value}"' for name, value in kept.items()) + ">"

    return TAG.sub(rewrite, CONTROL.sub("", html))


def _embedded(path: Path) -> str | None:
    """A large picture is scaled down."""
    if not (file := open_regular(path)):
        return None
    with file:
        data, media_type = file.read(PICTURE_BYTES + 1), kinds.media_type(path)
    if len(data) > PICTURE_BYTES or media_type not in SHOWN_AS_THEY_ARE:
        data = pictures.fit(path)
        media_type = "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}" if data else None
