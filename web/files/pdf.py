"""A PDF's pages as pictures, which show on a phone too.

PDFium is not thread-safe, and a bad file can crash it or keep it busy, so each question gets a process of its own.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

from broker.errors import Refusal

WORKER = Path(__file__).with_name("pdf_worker.py")
SECONDS = 20
DAMAGED = "This PDF could not be read. It may be damaged, or still being written."
LOCKED = "This PDF needs a password."

_workers = asyncio.Semaphore(2)


async def sizes(file: BinaryIO) -> list[list[int]]:
    """Each page's width and height. Raises Refusal."""
    found: list[list[int]] = json.loads(await _ask(file))
    return found


async def picture(file: BinaryIO, page: int) -> bytes:
    """A page, counted from 1, as WebP. Raises Refusal."""
    return await _ask(file, str(page))


async def _ask(file: BinaryIO, *arguments: str) -> bytes:
    def run() -> bytes:
        command = [sys.executable, "-I", str(WORKER), *arguments]
        try:
            return subprocess.run(command, stdin=file, capture_output=True, env={}, timeout=SECONDS, check=True).stdout
        except subprocess.TimeoutExpired:
            raise Refusal("bad_pdf", "This PDF takes too long to draw.") from None
        except subprocess.CalledProcessError as failure:
            raise Refusal("bad_pdf", LOCKED if b"Incorrect password" in failure.stderr else DAMAGED) from None

    async with _workers:
        return await asyncio.to_thread(run)
