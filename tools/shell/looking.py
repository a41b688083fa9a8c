"""Recognises the commands that only look: known programs, without the options that write or run code."""

import re
from collections.abc import Callable, Sequence

from tools.common.shell_parts import Part, parts_of
from tools.common.shell_words import STAR

Check = Callable[[Sequence[str]], bool]

ANY_ARGUMENTS = re.compile(
    r"basename|cat|cd|cmp|column|comm|cut|df|diff|dirname|du|echo|[ef]?grep|false|fold|head|jq|ls|md5sum|nl|nproc|od"
    r"|paste|pwd|readlink|realpath|rev|sha(1|256|512)sum|stat|tac|tail|tr|true|type|uname|wc|which|whoami"
)
ANY_GIT_ARGUMENTS = re.compile(
    r"blame|cat-file|check-ignore|count-objects|diff|diff-tree|for-each-ref|grep|log|ls-files|ls-tree|merge-base"
    r"|name-rev|rev-list|rev-parse|shortlog|show|show-ref|status"
)
GIT_FILTER = r"--((no-)?(contains|merged)|points-at|sort|format)[=\0][^\0]*|--(no-)?(contains|merged)\Z"
"""Options that leave `git branch` and `git tag` listing. Each takes the next word, even one that is like an option."""
GIT_LISTING = rf"(\0(-[arv]+|--(all|remotes|verbose|show-current|no-color)|{GIT_FILTER}))*"
GIT_FORMS = {
    "branch": rf"{GIT_LISTING}(\0(-l|--list){GIT_LISTING}(\0[^-\0][^\0]*)*)?",
    "tag": rf"(\0-n\d*|\0({GIT_FILTER}))*(\0(-l|--list)(\0(--sort=|[^-\0])[^\0]*)*)?",
    "config": r"(\0--(global|local|show-origin))*\0(-l|--list|--get(-all|-regexp)?\0[^-\0][^\0]*|\w+\.[\w.-]+)",
    "describe": r"(\0(--(tags|all|always|long|abbrev=\d+)|[^-\0][^\0]*))*",
    "reflog": r"(\0show(\0.*)?|\0-.*)?",
    "remote": r"(\0-v|\0get-url\0[^\0]*)?",
    "stash": r"\0(list|show)(\0.*)?",
    "worktree": r"\0list(\0(-v|--porcelain))*",
}
"""The arguments with which these only look. Each is preceded by NUL."""
SED_ADDRESS = r"(\d+|\$|/[^/\\\[\n\0]*/)"
SED_PRINT = rf"{SED_ADDRESS}(,({SED_ADDRESS}|\+\d+))?[pq]"
SEEN_OTHERWISE = re.compile(r"/(proc(?!/(cpu|mem)info$)|dev(?!/null$))(/|$)")
"""A sandbox has its own processes and devices, so it would give a wrong answer."""


def only_looks(command: str) -> bool:
    """Says whether every part of a command only looks."""
    parts = parts_of(command)
    return parts is not None and all(map(looks, parts))


def looks(part: Part) -> bool:
    program, *arguments = part.words
    if any(map(SEEN_OTHERWISE.match, arguments)):
        return False
    if ANY_ARGUMENTS.fullmatch(program):
        return True
    return program in CHECKS and CHECKS[program](arguments) and _expands_safely(part)


def folders_entered(part: Part) -> Sequence[str]:
    """Returns the folder that `cd` or `git -C` goes to, if the part is one of those."""
    match part.words:
        case ["cd", *folders]:
            return folders or ["~"]
        case ["git", "-C", folder, *_]:
            return [folder]
    return []


def _expands_safely(part: Part) -> bool:
    """Says whether the checks hold for whatever files the part's patterns find, even one named like an option."""
    if any(word.startswith(("-", STAR, "?", "[", "{")) for word in part.patterns):
        return False
    match part.words:
        case ["git", "--no-pager", action, *_] | ["git", action, *_] if ANY_GIT_ARGUMENTS.fullmatch(action):
            return True
        case ["file" | "find" | "rg" | "sort" | "tree", *_]:
            return True
    return not part.patterns  # For the others, the number of words matters.


def _without(letters: str, *names: str) -> Check:
    """Makes a check that refuses these options, also in a cluster such as `-uo`, or shortened as `--out`."""

    def is_refused(word: str) -> bool:
        if word.startswith("--"):
            given = word[2:].partition("=")[0]
            return bool(given) and any(name.startswith(given) for name in names)
        return word.startswith("-") and any(letter in word for letter in letters)

    return lambda arguments: not any(map(is_refused, arguments))


def _form(pattern: str) -> Check:
    """Makes a check of all the arguments, each of which is preceded by NUL."""
    return lambda arguments: bool(re.fullmatch(pattern, "".join(f"\0{word}" for word in arguments), re.DOTALL))


def _git(arguments: Sequence[str]) -> bool:
    words = list(arguments[2:] if arguments and arguments[0] == "-C" else arguments)
    if words[:1] == ["--no-pager"]:
        del words[0]
    if not words:
        return False
    action, *rest = words
    # `git log --help` starts a viewer.
    refused = ("output", "ext-diff", "textconv", "filters", "open-files-in-pager", "show-signature", "help")
    if not _without("O" if action == "grep" else "", *refused)(rest):
        return False
    return bool(ANY_GIT_ARGUMENTS.fullmatch(action)) or (action in GIT_FORMS and _form(GIT_FORMS[action])(rest))


def _find(arguments: Sequence[str]) -> bool:
    return not any(word.startswith(("-exec", "-ok", "-delete", "-fprint", "-fls")) for word in arguments)


FILES = r"(\0[^-\0][^\0]*)*"
CHECKS: dict[str, Check] = {
    "date": _form(r"(\0-u)?(\0\+[^\0]*)?"),
    "file": _without("CpzZ", "compile", "preserve-date", "uncompress"),
    "find": _find,
    "git": _git,
    "printf": _form(r"\0(?!-)([^%\0]|%[sd%])*(\0.*)?"),  # `-v` and `%n` set variables, such as PATH.
    "rg": _without("z", "pre", "hostname-bin", "search-zip"),
    "sed": _form(rf"(\0-n)?\0{SED_PRINT}(; ?{SED_PRINT})*{FILES}"),
    "sort": _without("oT", "output", "compress-program", "temporary-directory"),
    "test": _form(r"\0-[defrswxL]\0[^\0]*"),
    "tree": _without("oR"),
    "uniq": _form(r"(\0-[cdiu]+)*(\0[^-\0][^\0]*)?"),  # A second file would be written.
}
