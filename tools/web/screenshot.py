"""Takes a picture of a page, of a PDF's page, or of a file."""

import asyncio
import html
import re
from typing import BinaryIO

from tools.base.result import Result
from tools.browser.connections.base import VIEWPORT
from tools.browser.page.secrets import hiding_secrets
from tools.common.addresses import parse
from tools.common.text import KIB
from tools.common.untrusted import fence
from tools.documents import pdf
from tools.errors import ToolError
from tools.web import local_files
from tools.web.body import Body
from tools.web.context import PageProvider, WebCall
from tools.web.result import header, status_notes
from tools.web.visit import Visit, open_visit

WIDTH, HEIGHT = VIEWPORT["width"], VIEWPORT["height"]
START_BYTES = 64 * KIB
"""More text than a picture holds."""


async def of_site(context: WebCall, browser: PageProvider, address: str) -> Result:
    async with open_visit(browser) as visit:
        if (document := await visit.open(address)) is None:
            return await _of_page(context, visit, visit.page.url)
    return await _of_pdf(context, document, address)


async def of_file(context: WebCall, browser: PageProvider, address: str) -> Result:
    limit = local_files.MAX_RENDERED_BYTES if local_files.is_renderable(address) else local_files.MAX_FILE_BYTES
    with await local_files.open_file(context, address, limit) as file:
        start = Body(await asyncio.to_thread(file.read, START_BYTES), "text/plain")
        if start.is_pdf:
            return await _of_pdf(context, file, address)
    if start.is_binary and not local_files.is_renderable(address):
        raise ToolError("Only HTML, SVG, PDF, pictures and text can be shown. Convert this file to one of them first.")
    async with open_visit(browser) as visit:
        if local_files.is_renderable(address):
            await local_files.serve_files(context, visit.page)
            await visit.open(str(parse(address)))
        else:
            await visit.page.set_content(f'<pre style="white-space: pre-wrap">\n{html.escape(start.decode())}</pre>')
        return await _of_page(context, visit, visit.page.url if local_files.is_renderable(address) else address)


async def _of_page(context: WebCall, visit: Visit, address: str) -> Result:
    async with hiding_secrets(visit.page, context.secrets.masker):
        png = await visit.page.screenshot(scale="css", timeout=0)
    return await _save(context, png, header(address, await visit.page.title()), status=visit.status)


async def _of_pdf(context: WebCall, document: BinaryIO | bytes, address: str) -> Result:
    asked = re.search(r"(?:^|&)page=([^&]*)", address.partition("#")[2])
    if asked and not re.fullmatch(r"[0-9]{1,9}", asked[1]):
        raise ToolError("A PDF's page is given by its number, such as #page=2.")
    page = int(asked[1]) if asked else 1
    png, count = await pdf.render_centered(document, page, WIDTH, HEIGHT)
    return await _save(context, png, header(address), f"It shows page {page} of {count}.")


async def _save(context: WebCall, png: bytes, about: str, *notes: str, status: int = 200) -> Result:
    picture = await context.save_artifact("screenshot.png", png, "image/png")
    lines = [*status_notes(status), *notes, f"The picture, of {WIDTH}×{HEIGHT}, is in {context.locate(picture)}"]
    text = f"{' '.join(lines)}\n{fence('page', about)}"
    return Result(text, details={"status": status}, pictures=(picture,))
