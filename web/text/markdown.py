"""Renders a model's Markdown as HTML that runs nothing and loads nothing from elsewhere."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from markupsafe import Markup, escape

from web.links import IN_PROSE, FileLink, SessionLinks
from web.templating import macro
from web.text import parse_budget
from web.text.highlight import highlight

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

TEMPLATE = "conversation/markdown.html"
REMOTE = re.compile(r"https?://|mailto:|//", re.IGNORECASE)
ACTIVE = re.compile(r"(?P<kept>\\.|(?P<ticks>`++)[^\n]{1,1000}?(?<!`)(?P=ticks)(?!`)|`+)|<(?!https?://)|!(?=\[)")
SESSION = re.compile(r"/s/[a-z0-9]{16}(\?at=[0-9]{1,9})?")
NOT_A_FILE = re.compile(r"#|(?![\w.-]+:\d+$)[a-z][a-z0-9+.-]*:", re.IGNORECASE)


@dataclass(frozen=True)
class MarkdownBlock:
    """A top-level block, which is always exactly one element."""

    html: Markup
    first_line: int
    end_line: int
    fence: str | None
    """The code, if it is a fence."""
    is_closed: bool


def render(source: str, links: SessionLinks, *, is_file: bool = False) -> Markup:
    return Markup().join(block.html for block in blocks(source, links, is_file=is_file))


def inline(source: str) -> Markup:
    """Renders one line with its emphasis and its code. A link or a picture becomes its words."""
    with suppress(parse_budget.ParseBudgetError):
        [line] = _parser(breaks=False).parseInline(source, parse_budget.parse_environment(source))
        return Markup().join(map(_inline_part, line.children or ()))
    return escape(source)


def _inline_part(token: "Token") -> Markup:
    if token.tag in ("strong", "em", "s"):
        return Markup("<{}>" if token.nesting > 0 else "</{}>").format(token.tag)
    return Markup("<code>{}</code>" if token.type == "code_inline" else "{}").format(token.content)


def blocks(source: str, links: SessionLinks, *, is_growing: bool = False, is_file: bool = False) -> list[MarkdownBlock]:
    """Renders each top-level block. In a growing text an open fence stays plain, and in a file wrapped lines join."""
    parser = _parser(breaks=not is_file)
    try:
        parsed = parser.parse(source, parse_budget.parse_environment(source))
    except parse_budget.ParseBudgetError:
        return [MarkdownBlock(macro(TEMPLATE, "code")(source, ""), 0, source.count("\n") + 1, None, False)]
    found = []
    for tokens in _top_level(parsed):
        for token in tokens:
            _adapt(token, links, is_growing)
        first = tokens[0]
        html = Markup(parser.renderer.render(tokens, parser.options, {}).strip())
        start, end = first.map or (0, 0)
        is_fence = first.type == "fence"
        found.append(
            MarkdownBlock(html, start, end, first.content if is_fence else None, is_fence and _is_closed(first))
        )
    return found


def inert(source: str) -> str:
    """Returns the Markdown for another renderer, with its tags as text and its pictures as links."""
    lines, pieces, done = re.split(r"\r\n?|\n", source), [], 0
    parser, tokens = _parser(breaks=True), list["Token"]()
    with suppress(parse_budget.ParseBudgetError):  # The rest is taken for prose, which only escapes more.
        parser.block.parse("\n".join(lines), parser, {"budget": parse_budget.ParseBudget()}, tokens)
    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            pieces += [_inert_prose(lines[done:start]), "".join(f"{line}\n" for line in lines[start:end])]
            done = end
    return "".join([*pieces, _inert_prose(lines[done:])]).removesuffix("\n")


def _inert_prose(lines: list[str]) -> str:
    return ACTIVE.sub(lambda found: found["kept"] or f"\\{found[0]}", "".join(f"{line}\n" for line in lines))


@cache
def _parser(*, breaks: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.gfm_autolink import gfm_autolink_plugin

    parser = MarkdownIt("js-default", {"breaks": breaks, "tasklists": True, "maxNesting": 30})
    parser.use(gfm_autolink_plugin).use(parse_budget.plugin)
    parser.add_render_rule("ready", _ready)
    for kind in ("fence", "code_block", "list_item_open", "table_open", "table_close"):
        parser.add_render_rule(kind, _ready)
    return parser


def _ready(_renderer: object, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    return str(tokens[index].meta["html"])


def _top_level(tokens: list["Token"]) -> Iterator[list["Token"]]:
    start = 0
    for end, token in enumerate(tokens, 1):
        if token.level == 0 and token.nesting <= 0:
            yield tokens[start:end]
            start = end


def _is_closed(fence: "Token") -> bool:
    start, end = fence.map or (0, 0)
    lines = fence.content.count("\n") + bool(fence.content and not fence.content.endswith("\n"))
    return end - start == lines + 2


def _adapt(token: "Token", links: SessionLinks, is_growing: bool) -> None:
    match token.type:
        case "inline":
            _adapt_inline(token.children or [], links)
        case "fence" | "code_block":
            language = next(iter(token.info.split()), "")[:40]
            code = token.content if is_growing and not _is_closed(token) else highlight(token.content, language)
            token.meta["html"] = macro(TEMPLATE, "code")(code, language)
        case "list_item_open":
            token.meta["html"] = macro(TEMPLATE, "item")(token.meta.get("checked"))
        case "table_open":
            token.meta["html"] = '<div class="table" tabindex="0"><table>'
        case "table_close":
            token.meta["html"] = "</table></div>"
        case "th_open" | "td_open" if token.attrs:  # The content security policy allows no style attribute.
            token.attrs = {"class": str(token.attrs["style"]).replace("text-align:", "to-")}


def _adapt_inline(tokens: list["Token"], links: SessionLinks) -> None:
    closers: list[str] = []
    for token in tokens:
        html: str
        match token.type:
            case "link_open":
                html = "" if any(closers) else _link(str(token.attrs["href"]), links)
                closers.append("</a>" if html else "")
            case "link_close":
                html = closers.pop()
            case "image":
                html = _image(token, links, is_in_link=any(closers))
            case "code_inline" if not any(closers) and (file := links.mentioned(token.content)):
                html = Markup("{}<code>{}</code></a>").format(macro(TEMPLATE, "file_link")(file), token.content)
            case "code_inline" if not any(closers) and (preview := links.preview(token.content)):
                html = Markup("{}<code>{}</code></a>").format(macro(TEMPLATE, "remote_link")(preview), token.content)
            case "text" if not any(closers) and IN_PROSE.search(token.content):
                html = _with_paths(token.content, links)
            case _:
                continue
        token.type, token.meta = "ready", {"html": html}


def _with_paths(text: str, links: SessionLinks) -> str:
    pieces = IN_PROSE.split(text)
    for index in range(1, len(pieces), 2):
        if file := links.file(pieces[index]):
            pieces[index] = Markup("{}{}</a>").format(macro(TEMPLATE, "file_link")(file), pieces[index])
    return Markup().join(pieces)


def _link(address: str, links: SessionLinks) -> str:
    """Returns the opening tag, or nothing for an address that leads neither to the web nor to a file."""
    if REMOTE.match(address):
        return macro(TEMPLATE, "remote_link")(links.preview(address) or address)
    if SESSION.fullmatch(address):
        return macro(TEMPLATE, "remote_link")(links.base + address)
    file = _file(address, links)
    return macro(TEMPLATE, "file_link")(file) if file else ""


def _file(address: str, links: SessionLinks) -> FileLink | None:
    if REMOTE.match(address) or NOT_A_FILE.match(address):
        return None
    return links.file(unquote(re.sub(r"#(?!L\d).*", "", address)))


def _image(token: "Token", links: SessionLinks, *, is_in_link: bool) -> str:
    address, text = str(token.attrs["src"]), token.content
    if is_in_link:
        return escape(text or "Picture")
    if REMOTE.match(address):
        return macro(TEMPLATE, "remote_picture")(address, text)
    file = _file(address, links)
    return macro(TEMPLATE, "picture")(file, text) if file else escape(text)
