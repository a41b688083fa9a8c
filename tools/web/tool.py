"""The `web` tool. It never changes mode or tries again by itself."""

from typing import Annotated, Literal

from pydantic import Field

from tools.base.result import Result
from tools.base.tool import Arguments, Tool, tool
from tools.base.traits import Traits
from tools.browser.page.markdown import DOM_CHARACTERS, scrape
from tools.browser.page.secrets import SecretFields
from tools.common.addresses import parse
from tools.common.text import binary_size
from tools.errors import ToolError
from tools.web import fetch, screenshot
from tools.web.body import NOT_CONVERTED, Body, content_of
from tools.web.context import PageProvider, WebCall
from tools.web.exa import Exa, NotCachedError
from tools.web.headers import headers_for
from tools.web.options import WebOptions
from tools.web.private_addresses import is_private
from tools.web.result import Content, ReadResult, build_result
from tools.web.search import search_tool
from tools.web.searxng import Searxng
from tools.web.visit import open_visit


def _opens_chromium(arguments: Arguments) -> bool:
    return bool(arguments.get("mode", "fetch") != "fetch")


def web_tools(options: WebOptions, browser: PageProvider) -> tuple[Tool, ...]:
    """Returns `web`, and `web_search` too if a search engine is set up."""
    exa = Exa(options.exa_url, options.exa_key) if options.exa_key else None
    engine = Searxng(options.searxng_url) if options.searxng_url else exa

    @tool(Traits("read", uses_network=True, uses="browser", uses_only_if=_opens_chromium))
    async def web(
        context: WebCall,
        url: Annotated[str, Field(min_length=1)],
        mode: Literal["fetch", "render", "screenshot"] = "fetch",
        headers: str = "",
    ) -> Result:
        """Read a web page or PDF. fetch (default): quick, no scripts, maybe cached. render: live in Chromium, with
        its sign-ins. screenshot: a picture, also of file:///path; #page=N for a PDF."""
        if headers.strip() and mode != "fetch":
            raise ToolError("Only mode fetch sends headers.")
        if (parsed := parse(url)) and parsed.scheme == "file":
            if mode != "screenshot":
                raise ToolError("Only mode screenshot opens a file. For its text, use the read tool.")
            return await screenshot.of_file(context, browser, url)
        if context.secrets.masker.names_in(url):
            raise ToolError("A secret goes only into `headers`, as `Authorization: Bearer [secret:NAME]`.")
        address = await browser.addresses.check(url)
        if mode == "screenshot":
            return await screenshot.of_site(context, browser, address)
        if mode == "render":
            return await build_result(context, await _render(browser, address))
        given = headers_for(context.secrets, headers, address)
        if given or exa is None or await is_private(address):
            return await build_result(context, await fetch.get(browser.addresses, address, given))
        try:
            return await build_result(context, await exa.read(address))
        except NotCachedError as miss:
            return Result(str(miss), is_error=True, details={"outcome": "not cached"})

    return (web, search_tool(engine)) if engine else (web,)


async def _render(browser: PageProvider, address: str) -> ReadResult:
    async with open_visit(browser) as visit:
        if (document := await visit.open(address)) is None:
            secrets = SecretFields()
            page = await scrape(visit.page, secrets=secrets)
            notes = [f"Only the first {binary_size(DOM_CHARACTERS)} of its DOM were read."] * page.is_cut
            notes += [NOT_CONVERTED] * page.is_html
            content = Content(page.text, secrets.mask(await visit.page.title()), tuple(notes))
            return ReadResult("chromium", secrets.mask(visit.page.url), content, visit.status)
    return ReadResult("chromium", visit.address, await content_of(Body(document), address), visit.status)
