"""Reads a run's input: its words, what is piped to it, and the files to attach."""

import os
import select
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from broker.errors import RequestError
from broker.protocol.commands import MAX_ATTACHMENTS, MAX_TEXT_BYTES
from tools.common import text_file
from tools.common.text import human_size, valid

FIRST_BYTE_SECONDS = 3
MAX_PIPED_BYTES = 4 * MAX_TEXT_BYTES + 4
"""The longest prompt, in UTF-32."""
TOO_LONG = "The prompt is over 1 MB. Save it as a file, and give that with --file."
NOTHING_PIPED = (
    f"Nothing came on stdin in {FIRST_BYTE_SECONDS} seconds, so the run goes on without it. "
    "Add - to wait for it, or </dev/null not to."
)


def read_prompt(words: Sequence[str], deadline: float | None, note: Callable[[str], None]) -> str:
    """Joins the words and stdin, which stands in the place of a `-` or else at the end.

    Raises RequestError, or TimeoutError at the deadline.
    """
    is_piped = sys.stdin is not None and not os.isatty(0)
    if not (words or is_piped):
        raise RequestError("invalid", 'Give a prompt: moorage run "Why does the build fail?"')
    if is_piped and "-" not in words:
        if words and not _is_readable(min(time.monotonic() + FIRST_BYTE_SECONDS, deadline or float("inf"))):
            note(NOTHING_PIPED)
        else:
            words = [*words, "-"]
    parts = [f"\n\n{_read_stdin(deadline)}" if word == "-" else word for word in words]
    prompt = valid("".join(part if part.startswith("\n") else f" {part}" for part in parts)).strip()
    if len(prompt.encode()) > MAX_TEXT_BYTES:
        raise RequestError("invalid", TOO_LONG)
    if not prompt:
        raise RequestError("invalid", "The prompt is empty.")
    return prompt


def read_files(paths: Sequence[Path]) -> list[tuple[str, bytes]]:
    """Returns the name and the content of each file. Raises RequestError."""
    if len(paths) > MAX_ATTACHMENTS:
        raise RequestError("invalid", f"A prompt takes at most {MAX_ATTACHMENTS} files.")
    return [(valid(path.name), _read_file(path)) for path in paths]


def _read_file(path: Path) -> bytes:
    from server.files.uploads import MAX_UPLOAD_BYTES

    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise RequestError("invalid", f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_UPLOAD_BYTES:
        raise RequestError(
            "too_large", f"{path} is over {human_size(MAX_UPLOAD_BYTES)}. Name it in the prompt instead."
        )
    return content


def _read_stdin(deadline: float | None) -> str:
    data = bytearray()
    while sys.stdin is not None:
        if not _is_readable(deadline):
            raise TimeoutError
        try:
            piece = os.read(0, 65536)
        except OSError:  # nohup leaves a stdin that cannot be read.
            break
        if not piece:
            break
        data += piece
        if len(data) > MAX_PIPED_BYTES:
            raise RequestError("invalid", TOO_LONG)
    try:
        return text_file.decode(bytes(data), errors="replace")
    except UnicodeError:
        raise RequestError("invalid", "What came on stdin is not text. Give it with --file instead.") from None


def _is_readable(deadline: float | None) -> bool:
    return bool(select.select([0], [], [], None if deadline is None else max(0, deadline - time.monotonic()))[0])
