"""Scales and converts a picture so that any provider accepts it. It reads and writes files, so call it in a thread."""

import base64
import io
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from broker.models.exchange import Image
from broker.state.folder import SessionFolder
from tools.base.result import Artifact
from tools.common import durable

if TYPE_CHECKING:
    from PIL.Image import Image as Bitmap

LONGEST_SIDE = 1568
SHORTEST_SIDE = 16
MAX_BYTES = 700_000
MAX_PIXELS = 100_000_000
ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")
"""The last bytes of a whole PNG and JPEG."""


def for_model(folder: SessionFolder, picture: Artifact) -> Image | None:
    """Returns the picture for a request, or None if it is unreadable. It is cached, so requests get the same bytes."""
    fitted = folder.fitted / picture.name
    data = b""
    with suppress(OSError):
        data = fitted.read_bytes()
    if not data.endswith(ENDINGS):  # It is missing, or a power cut has damaged it.
        if not (data := fit(folder.artifacts / picture.name)):
            return None
        with suppress(OSError):
            durable.write(fitted, data)
    return Image("image/png" if data.startswith(b"\x89PNG") else "image/jpeg", base64.b64encode(data).decode())


def fit(source: Path | BinaryIO) -> bytes:
    """Returns the picture as a small PNG or JPEG, or nothing if it is unreadable."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        with Pillow.open(source, formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]) as original:
            if original.width * original.height > MAX_PIXELS:
                return b""
            shallow = _with_8_bits(original)
            shallow.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            upright = ImageOps.exif_transpose(shallow).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        return b""
    # Some providers refuse a sliver, and some show transparency as black.
    page = Pillow.new("RGB", (max(upright.width, SHORTEST_SIDE), max(upright.height, SHORTEST_SIDE)), "white")
    page.paste(upright, mask=upright)
    for format, quality in (("PNG", 100), ("JPEG", 85), ("JPEG", 60), ("JPEG", 25)):
        page.save(buffer := io.BytesIO(), format, quality=quality)
        if buffer.tell() <= MAX_BYTES:
            break
    return buffer.getvalue()


def _with_8_bits(picture: "Bitmap") -> "Bitmap":
    """Spreads the greys of a deeper picture from black to white. Pillow would show all above 255 as white."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    greys = picture.convert("F")
    darkest, brightest = cast(tuple[float, float], greys.getextrema())
    scale = 255 / ((brightest - darkest) or 1)
    return greys.point(lambda grey: (grey - darkest) * scale).convert("L")
