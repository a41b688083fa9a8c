"""Makes the agent's changes to skills, within stricter limits than the person's."""

import json
import os
from collections.abc import Collection
from pathlib import Path

from tools.common.masking import NO_SECRETS, Masker
from tools.common.text import KB, MB, human_size
from tools.files.held_secrets import HeldSecrets
from tools.skills.call_patterns import CallPattern
from tools.skills.document import MAX_DESCRIPTION, Fields, SkillDocument, change, decode, parse, require_name
from tools.skills.editing.editor import SkillEditor
from tools.skills.errors import SkillError, SkillExistsError, SkillNotFoundError
from tools.skills.front_matter import FrontMatter
from tools.skills.library import SkillIndex, SkillLibrary
from tools.skills.scan import Skill, read_bytes, read_document

AUTHOR = "agent"
MAX_BODY_BYTES = 8 * KB
MAX_SCHEMA_BYTES = 2 * KB
MAX_TOTAL_BYTES = 1 * MB


class AgentSkillEditor:
    def __init__(self, library: SkillLibrary, workspace: Path, tools: Collection[str]) -> None:
        self._library = library
        self._editor = SkillEditor(library)
        self._workspace = workspace
        self._tools = tools

    def create(self, name: str, fields: Fields) -> Skill:
        with self._library.lock:
            index = self._index(name)
            if other := index.by_name.get(name):
                advice = "Update it, or pick another name." if other.source == "user" else "Pick another name."
                raise SkillExistsError(f"There is already a {other.source} skill named {name}. {advice}")
            if not (fields.description.strip() and fields.body.strip()):
                raise SkillError("A new skill needs a description and a body.")
            content = change(change("", Fields(name=name)), fields)
            return self._save(name, None, content, self._deleted(name), index)

    def update(self, name: str, fields: Fields, masker: Masker = NO_SECRETS) -> Skill:
        with self._library.lock:
            index = self._index(name)
            skill = self._editable(index, name)
            content = decode(read_bytes(Path(skill.path), self._library.limits.file_max_bytes))
            if fields.body and masker.mask(content) != content:  # The agent has seen placeholders there.
                secrets = HeldSecrets(masker, name, content, [fields.body], is_replaced=True)
                fields = fields.model_copy(update={"body": secrets.restore(secrets.hide(fields.body))})
            return self._save(name, skill, change(content, fields), parse(content, name), index)

    def delete(self, name: str) -> None:
        with self._library.lock:
            self._editor.delete(self._editable(self._index(name), name), "deleted_by_agent")

    def _index(self, name: str) -> SkillIndex:
        require_name(name)
        return self._library.index(self._workspace)

    def _editable(self, index: SkillIndex, name: str) -> Skill:
        skill = next((each for each in index.all if each.name == name), None)
        if skill is None:
            raise SkillNotFoundError(f"There is no skill named {name}.")
        is_inside = Path(os.path.realpath(skill.path)).is_relative_to(os.path.realpath(self._library.user_dir))
        if skill.source != "user" or not is_inside:
            raise SkillError(f"{name} lies outside the editable folder, so this tool cannot change it.")
        if skill.disabled:
            raise SkillError(f"The person has disabled {name}, so only they can change it.")
        return skill

    def _deleted(self, name: str) -> SkillDocument | None:
        """Returns the skill of that name that the agent last deleted. Recreating one counts as an update."""
        latest = self._editor.versions.newest_first(name)[:1]
        if latest and latest[0].kind == "deleted_by_agent":
            return read_document(latest[0].folder / latest[0].file, self._library.limits.file_max_bytes, name)
        return None

    def _save(
        self, name: str, old: Skill | None, content: str, before: SkillDocument | None, index: SkillIndex
    ) -> Skill:
        content = FrontMatter(content).with_field("author", AUTHOR).content
        document = parse(content, name)
        if document.error:
            raise SkillError(document.error)
        patterns = self._patterns(document)
        if before is not None:
            _require_no_wider(name, patterns, before)
        _require_small(document, before)
        if index.cut_short:
            raise SkillError("There are more skills than Moorage reads, so it cannot check this one against them all.")
        others = [each for each in index.all if each.source == "user" and each is not old]
        taken = sum(each.size for each in others if each.document.author == AUTHOR)
        if taken + len(content.encode()) > MAX_TOTAL_BYTES:
            raise SkillError(f"Your skills would take over {human_size(MAX_TOTAL_BYTES)} together. Delete some first.")
        return self._editor.save(name, old, content)

    def _patterns(self, document: SkillDocument) -> list[CallPattern]:
        if document.allowed_tools is None:
            raise SkillError(
                "Give tools: all the tools that the skill's work needs. Once it is loaded, every other call is refused "
                "until the turn ends, so an empty list turns them all off."
            )
        patterns = [CallPattern.parse(each) for each in document.allowed_tools]
        for written, pattern in zip(document.allowed_tools, patterns, strict=True):
            if pattern.tool == "skill":
                raise SkillError("The skill tool cannot be among a skill's tools.")
            if not pattern.is_valid:
                raise SkillError(f"{written[:200]!r} is not a tool, or a pattern such as bash(git status *).")
            if pattern.tool not in self._tools:
                names = ", ".join(name for name in self._tools if name != "skill")
                raise SkillError(f"There is no tool named {written[:200]!r}. Name each one of these in full: {names}.")
        return patterns


def _require_no_wider(name: str, patterns: list[CallPattern], before: SkillDocument) -> None:
    if before.error:
        raise SkillError(f"{name} has an error, so its tools are unknown. The person can mend it in /skills.")
    if before.allowed_tools is not None:
        allowed = [CallPattern.parse(each) for each in before.allowed_tools]
        if wider := [str(each) for each in patterns if not any(old.covers(each) for old in allowed)]:
            raise SkillError(f"{name} did not allow {', '.join(wider)}. Only the person can add tools, in /skills.")


def _require_small(document: SkillDocument, before: SkillDocument | None) -> None:
    if len(document.body.encode()) > MAX_BODY_BYTES:
        raise SkillError(f"The body is over {human_size(MAX_BODY_BYTES)}. Keep only what is needed to do it again.")
    if len(json.dumps(document.parameters, ensure_ascii=False, separators=(",", ":")).encode()) > MAX_SCHEMA_BYTES:
        raise SkillError(f"The schema of the parameters is over {human_size(MAX_SCHEMA_BYTES)}.")
    if len(document.description) > MAX_DESCRIPTION and not (before and before.description == document.description):
        raise SkillError(f"The description is over {MAX_DESCRIPTION:,} characters.")
