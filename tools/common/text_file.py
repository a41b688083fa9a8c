"""Decodes a text file that a person has written, whichever editor saved it."""

import codecs
import json
import re


def decode(data: bytes, *, is_whole: bool = True, errors: str = "strict") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, and gives LF endings and no byte order mark. Raises UnicodeError."""
    text = codecs.getincrementaldecoder(json.detect_encoding(data))(errors).decode(data, final=is_whole)
    if "\0" in text:
        raise UnicodeError("a binary file")
    return re.sub(r"\r(\r?\n)?", "\n", text.lstrip("\ufeff"))


def encoding_of(data: bytes) -> str:
    """Returns a codec that keeps the byte order and its mark."""
    found = json.detect_encoding(data).removesuffix("-sig")
    return found + ("-le" if data.startswith(b"\xff") else "-be") if found in ("utf-16", "utf-32") else found
