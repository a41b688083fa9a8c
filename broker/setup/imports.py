"""Finds the `@path` imports in an instruction file."""

import re

from tools.skills.markdown import without_fences

NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|(?<!`)(`{1,3})(?!`)[^\n]{1,1000}?\1", re.DOTALL)
MENTION = re.compile(r"""(?<![^\s(*_\[])@(?:"([^"\n]{1,500})"|((?:\\ |[^\s"`<>]){1,500}))""")
FILE_LIKE = re.compile(r"(~|\.\.?)/.+|[^()]+\.(md|mdc|mdx|markdown|txt|rst|json|ya?ml|toml)", re.IGNORECASE)


def mentions(text: str) -> list[str]:
    """Returns each path after an `@`, outside code and comments, without the punctuation of its sentence."""
    if "@" not in text:
        return []
    found = MENTION.findall(NOT_PROSE.sub(" ", without_fences(text)))
    paths = (quoted or re.split(r"#|\]\(", bare)[0].replace("\\ ", " ").rstrip(".,;:!?)]*_'") for quoted, bare in found)
    return [path for path in dict.fromkeys(paths) if path.strip("/")]


def names_a_file(mention: str) -> bool:
    """Says whether a mention that leads nowhere was meant as an import, unlike `@alice` or `@types/node`."""
    return bool(FILE_LIKE.fullmatch(mention))
