"""Builds the addresses of skills, and filters their list."""

from dataclasses import asdict, dataclass
from urllib.parse import quote, urlencode

from broker.skills.views import SkillList, SkillSummary, SkillVersion


@dataclass(frozen=True)
class SkillUrls:
    """Builds paths without the site's base. Each carries the workspace, which decides which skills there are."""

    workspace: str = ""
    machine: str = ""
    """The workspace's machine, where there are several."""
    session: str = ""
    """A session in the workspace, which leads to its machine too."""

    def query(self, folder: str = "") -> str:
        given = {name: value for name, value in (asdict(self) | {"folder": folder}).items() if value}
        return f"?{urlencode(given)}" if given else ""

    def page(self, source: str, name: str, folder: str = "") -> str:
        return f"/skills/{source}/{quote(name, safe='')}{self.query(folder)}"

    def of(self, skill: SkillSummary, below: str = "") -> str:
        """Returns a skill's path, which also holds under /api. Only a shadowed skill needs its folder named."""
        folder = skill.folder if skill.shadowed_by else ""
        return f"/skills/{skill.source}/{quote(skill.name, safe='')}{quote(below)}{self.query(folder)}"


def matching(listing: SkillList, typed: str, source: str) -> list[SkillSummary]:
    """Returns the skills that match a search, sorted by name, with a shadowed one after the one that hides it."""
    words = typed.casefold().split()
    return [
        skill
        for skill in sorted([*listing.skills, *listing.shadowed], key=lambda skill: skill.name)
        if source in ("", skill.source)
        and all(word in f"{skill.name} {skill.description}".casefold() for word in words)
    ]


def deleted(listing: SkillList, newest_first: list[SkillVersion]) -> list[SkillVersion]:
    """Returns the last version of each of the person's skills that is gone."""
    present = {skill.name for skill in listing.skills + listing.shadowed if skill.source == "user"}
    last = {version.name: version for version in reversed(newest_first) if version.name not in present}
    return sorted(last.values(), key=lambda version: version.at, reverse=True)
