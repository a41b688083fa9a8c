"""Reads the front matter of a file in `.claude/rules`, whose `paths` say for which files it holds."""

import re
from dataclasses import dataclass

from tools.errors import ToolError
from tools.files.globs import GlobSet
from tools.skills.front_matter import FrontMatter

COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{}]{0,1000}\})")
UNQUOTED_STAR = re.compile(r"^([ \t]*-[ \t]+|paths:[ \t]+)([*{](?:[^\n\"]*[^ \t\n\"])?)[ \t]*$", re.MULTILINE)
MAX_GLOBS = 200


@dataclass(frozen=True)
class RuleScope:
    globs: tuple[str, ...] = ()
    """With none, the rule always holds."""
    note: str = ""

    @classmethod
    def parse(cls, text: str) -> "RuleScope":
        if not text.lstrip().startswith("---"):
            return cls()
        try:
            front = FrontMatter(UNQUOTED_STAR.sub(r'\1"\2"', text))  # YAML would take `**/*.ts` for an alias.
            value = front.value("paths") or []
            written = [str(each) for each in (value if isinstance(value, list) else [value])]
            globs = [glob.strip() for each in written for glob in COMMA_OUTSIDE_BRACES.split(each) if glob.strip()]
            if len(globs) > MAX_GLOBS:
                raise ToolError(f"It has over {MAX_GLOBS} paths.")
            for glob in globs:
                GlobSet(glob)
        except ToolError as error:
            return cls(note=f"{error} So it holds for all files.")
        ignored = ", ".join(field for field in front.fields if field not in ("paths", "description"))
        return cls(tuple(globs), f"Of its front matter only `paths` has an effect, not: {ignored}." if ignored else "")

    def matches(self, parts: tuple[str, ...]) -> bool:
        """Says whether it holds for a path. As in .gitignore, a folder stands for all in it, and the last glob wins."""
        starts = [parts[:length] for length in range(1, len(parts) + 1)]
        for glob in reversed(self.globs):
            pattern = GlobSet(glob.removeprefix("!"))
            if any(pattern.matches(start, start != parts) for start in starts):
                return not glob.startswith("!")
        return False
