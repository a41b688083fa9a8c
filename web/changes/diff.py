"""Renders the change of one file, as highlighted lines or as two pictures."""

from pathlib import PurePath

from markupsafe import Markup

from broker.workspaces.files import media_types
from tools.common.text import MB, human_size
from tools.files.diff import describe_change
from tools.files.encoding import decode, is_binary
from web.conversation import code_lines, element_ids
from web.links import SessionLinks
from web.templating import macro
from web.text.highlight import language_of

TEMPLATE = "changes/diff.html"
COMPARED_BYTES = 2 * MB


Side = tuple[str | None, bytes | None]
"""The id of a content, and the content; None twice where there was no such file."""


def render(
    links: SessionLinks, path: str, old_side: Side, new_side: Side, *, is_link: bool, source: str = "changes"
) -> Markup:
    """Renders how a file has changed. `source` is the start of the route that serves the pictures."""
    (old, before), (new, after) = old_side, new_side
    if old == new:
        return macro(TEMPLATE, "remark")("Only its permissions or its kind changed.")
    sides = {
        label: (blob, content)
        for label, blob, content in (("Before", old, before), ("After", new, after))
        if content is not None
    }
    sizes = {label: human_size(len(content)) for label, (_, content) in sides.items()}
    is_text = not any(is_binary(content) for _, content in sides.values())
    if is_picture(path) and not is_link:
        pictures = [
            (
                label,
                links.base + element_ids.path(links, f"{source}/pictures/{blob}", name=path),
                sizes[label],
            )
            for label, (blob, _) in sides.items()
        ]
        return macro(TEMPLATE, "pictures")(path, pictures) + (_lines(path, before, after) if is_text else "")
    if not is_text:
        return macro(TEMPLATE, "remark")(f"A binary file: {' → '.join(sizes.values())}.")
    return (macro(TEMPLATE, "remark")("A symbolic link.") if is_link else Markup()) + _lines(path, before, after)


def is_picture(path: str) -> bool:
    return media_types.media_type(PurePath(path)).startswith("image/")


def _lines(path: str, before: bytes | None, after: bytes | None) -> Markup:
    remark = macro(TEMPLATE, "remark")
    if max(len(before or b""), len(after or b"")) > COMPARED_BYTES:
        return remark("Too large to compare here. The patch has it all.")
    if before and after and before.replace(b"\r\n", b"\n") == after.replace(b"\r\n", b"\n"):
        return remark("Only its line endings changed.")
    diff = describe_change("file", decode(before or b""), decode(after or b""))["diff"]
    if not diff:
        return remark("Only its byte order mark changed." if before or after else "An empty file.")
    return macro("conversation/calls.html", "listing")(code_lines.of_diff(diff, language_of(path)))
