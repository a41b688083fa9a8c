"""Lists a workspace's skills and command files for its set-up, with whatever of them has no effect."""

from collections.abc import Callable, Collection, Iterator, Sequence

from broker.protocol.events import PrefixSet, TrustItem
from broker.protocol.setup import SetupItem
from broker.skills import views
from tools.skills import active, commands, listing
from tools.skills.library import SkillIndex, SkillLibrary
from tools.skills.scan import PathResolver, Skill

VERDICTS = {
    None: "You are asked for trust before its shell lines or `allowed-tools` first apply.",
    False: "You chose to go on without its shell lines and `allowed-tools`.",
    True: "",
}


def trust_item(name: str, shell_lines: Sequence[str], approves: Sequence[str]) -> TrustItem:
    """Returns what the person has to trust before a repository's `/name` runs or approves anything."""
    approved = [f"Lets the agent call these without asking: {', '.join(approves)}"] if approves else []
    return TrustItem.of("Command", f"/{name}", "\n".join([*shell_lines, *approved]))


def items(
    library: SkillLibrary,
    index: SkillIndex,
    tools: Collection[str],
    prefix: PrefixSet | None,
    readable: PathResolver,
    verdict: Callable[[TrustItem], bool | None],
) -> Iterator[SetupItem]:
    """Yields an item for each skill and command, and for each limit that the search reached. It blocks."""
    for found in index.all:
        winner, skill = index.by_name[found.name], library.read(found, readable)
        problems = views.summary(skill, index, tools).problems
        reason = skill.document.error or (skill.disabled and "It is disabled in Skills.")
        reason = reason or (winner is not found and f"{winner.path} has its name, and is used instead.")
        notes = [reason] if reason else [*(each.message for each in problems), *_notes(skill, prefix, verdict)]
        yield SetupItem(
            kind="command" if skill.is_command else "skill",
            name=f"/{found.name}" if skill.is_command else found.name,
            source="" if skill.source == "builtin" else skill.path,
            is_used=not reason,
            note=" ".join(filter(None, notes)),
        )
    yield from (SetupItem(kind="skill", name="Some skills", is_used=False, note=note) for note in index.notes)


def _notes(skill: Skill, prefix: PrefixSet | None, verdict: Callable[[TrustItem], bool | None]) -> Iterator[str]:
    document = skill.document
    if document.ignored_fields:
        yield f"No effect: {', '.join(f'`{field}`' for field in document.ignored_fields)}."
    if prefix and skill.name in prefix.skills and not listing.is_whole_in(prefix.system, skill):
        is_listed = f"- {skill.name}: " in prefix.system
        yield (
            "The model gets only the start of its description." if is_listed else "The model's list has no room for it."
        )
    if document.allowed_tools is not None and not skill.is_command:
        yield f"Its `allowed-tools` limit the turn of /{skill.name}, and approve nothing."
    lines = commands.shell_lines(skill.with_folder(document.body))
    approves = (active.valid_patterns(skill) or ()) if skill.is_command else ()
    if len(lines) > commands.MAX_SHELL_LINES:
        yield f"Only its first {commands.MAX_SHELL_LINES} shell lines are run."
    if skill.source == "workspace" and (lines or approves):
        yield VERDICTS[verdict(trust_item(skill.name, lines, approves))]
