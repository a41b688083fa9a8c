"""Reads command files, fills in their arguments, and finds the shell lines of a command or a skill."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from tools.common.text import one_line
from tools.skills import markdown
from tools.skills.arguments import WORD
from tools.skills.document import SkillDocument, error, parse

WHOLE = "$ARGUMENTS"
SHELL_SPAN = re.compile(r"(?<![^\s(*:>\"'=])!`([^`\n]+)`")
SINGLE_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*+"|('[^']*+')""", re.DOTALL)
MAX_SHELL_LINES = 16


def parse_command(content: str, name: str) -> SkillDocument:
    """Parses a command file, which is a skill that is named after its path and needs no front matter."""
    if not content.strip():
        return SkillDocument(name, problems=(error("It is empty."),))
    document = parse(content, "command", is_command=True)
    problems = list(document.problems)
    if re.search(r"\s", name) or not name.isprintable():
        problems.append(error("Its name has a space in it, so it cannot be typed after `/`. Rename it."))
    return replace(
        document,
        name=name,
        description=document.description or one_line(document.body.lstrip("# \n").partition("\n")[0], 200),
        model_invocable=document.model_invocable and bool(document.purpose),
        problems=tuple(problems),
    )


def filled_in(body: str, typed: str, words: Mapping[str, str], *, appends: bool = True) -> str:
    """Writes the arguments into a command. If it has no place for all of them, they also follow it."""
    values = {WHOLE: typed, **words}
    text = _placeholders(values).sub(lambda found: values[found[0]], body)
    is_complete = WHOLE in body.replace(f"{WHOLE}[", "") or len(words) >= len(WORD.findall(typed))
    return text if is_complete or not (typed and appends) else f"{text}\n\nArguments: {typed}"


def shell_lines(body: str) -> list[str]:
    """Returns each !`command`, and each block that opens with ```!."""
    lines: list[str] = []
    for info, piece in markdown.pieces(body):
        lines += SHELL_SPAN.findall(piece) if info is None else [piece] if info == "!" else []
    return list(dict.fromkeys(line.strip() for line in lines if line.strip()))


def with_arguments(line: str, typed: str, words: Mapping[str, str]) -> str:
    """Gives a shell line its arguments as variables, so that nothing in them is ever run."""
    values = {WHOLE: typed, **words}
    variables: dict[str, str] = {}

    def variable(found: re.Match[str]) -> str:
        name = "ARGUMENTS" if found[0] == WHOLE else "ARGUMENT_" + re.sub(r"\W|ARGUMENTS", "", found[0])
        variables[name] = values[found[0]]
        return f"${{{name}}}"

    # Between single quotes a `$1` belongs to a program such as awk, and only $ARGUMENTS is filled in.
    pieces, at = [], 0
    for quoted in (each for each in SINGLE_QUOTED.finditer(line) if each[1]):
        pieces.append(_placeholders(values).sub(variable, line[at : quoted.start()]))
        pieces.append(_placeholders({WHOLE: typed}).sub(lambda found: f"'\"{variable(found)}\"'", quoted[1]))
        at = quoted.end()
    pieces.append(_placeholders(values).sub(variable, line[at:]))
    project = 'CLAUDE_PROJECT_DIR="$PWD"; ' if "CLAUDE_PROJECT_DIR" in line else ""
    return "".join([project, *(f"{name}={shlex.quote(value)}; " for name, value in variables.items()), *pieces])


def _placeholders(values: Mapping[str, str]) -> re.Pattern[str]:
    """Matches the placeholders, but not the start of `$10`, `$1.50` or `$ARGUMENTS[7]`."""
    names = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.compile(rf"(?:{names})(?:(?<=\])|(?![A-Za-z0-9]|\[\d|(?<=\d)[.,]\d))")
