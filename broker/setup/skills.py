"""Lists a workspace's skills and command files for its set-up, with whatever of them has no effect."""

from collections.abc import Collection, Iterator, Sequence

from broker.permissions import scripts
from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol.events import PrefixSet, TrustItem
from broker.protocol.setup import SetupItem
from broker.setup.linked_commands import LinkedCommands
from broker.skills import views
from tools.skills import active, commands, listing
from tools.skills.library import SkillIndex, SkillLibrary
from tools.skills.scan import Skill

VERDICTS = {
    None: "You are asked for trust before its shell lines or `allowed-tools` first apply.",
    False: "You chose to go on without its shell lines and `allowed-tools`.",
    True: "",
}


def trust_item(paths: PathPolicy, name: str, shell_lines: Sequence[str], approves: Sequence[str]) -> TrustItem | None:
    """Returns what a repository's `/name` runs and approves, or None if it has too many scripts to show. It blocks."""
    approved = [f"Lets the agent call these without asking: {', '.join(approves)}"] if approves else []
    try:
        files = scripts.contents(paths.workspace, shell_lines, paths.readable, of_hooks=False)
    except ValueError:
        return None
    text = "\n".join([*shell_lines, *approved]).replace(f"{paths.workspace}/", "./")  # The same in every worktree.
    return TrustItem.of("Command", f"/{name}", text, files)


def items(
    library: SkillLibrary,
    index: SkillIndex,
    tools: Collection[str],
    prefix: PrefixSet | None,
    paths: PathPolicy,
    trust: Trust,
) -> Iterator[SetupItem]:
    """Yields an item for each skill and command, and for each limit that the search reached. It blocks."""
    for found in index.all:
        winner, skill = index.by_name[found.name], library.read(found, paths.readable)
        problems = views.summary(skill, index, tools).problems
        reason = skill.document.error or (skill.disabled and "It is disabled in Skills.")
        reason = reason or (winner is not found and f"{winner.path} has its name, and is used instead.")
        if not reason and skill.is_command and skill.source == "workspace":
            reason = LinkedCommands(library, trust).why_unused(paths.state, skill.path)
        notes = [reason] if reason else [*(each.message for each in problems), *_notes(skill, prefix, paths, trust)]
        yield SetupItem(
            kind="command" if skill.is_command else "skill",
            name=f"/{found.name}" if skill.is_command else found.name,
            source="" if skill.source == "builtin" else skill.path,
            is_used=not reason,
            note=" ".join(filter(None, notes)),
        )
    yield from (SetupItem(kind="skill", name="Some skills", is_used=False, note=note) for note in index.notes)


def _notes(skill: Skill, prefix: PrefixSet | None, paths: PathPolicy, trust: Trust) -> Iterator[str]:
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
        item = trust_item(paths, skill.name, lines, approves)
        yield (
            VERDICTS[trust.verdict(paths.state, item)]
            if item
            else "Its shell lines have too many scripts to be trusted."
        )
