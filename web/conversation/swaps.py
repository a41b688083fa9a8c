"""The instructions that htmx carries out when a fragment arrives over the socket."""

from functools import lru_cache

from markupsafe import Markup, escape

DRAFT = "#thread > .draft"
"""The thread's last element is always the draft of the next answer, and mostly empty."""


def swap(target: str, style: str, html: str = "") -> Markup:
    return Markup(f"{_opening(target, style)}{escape(html)}</hx-partial>")


@lru_cache(maxsize=64)
def _opening(target: str, style: str) -> str:
    return f'<hx-partial hx-target="{escape(target)}" hx-swap="{escape(style)}">'
