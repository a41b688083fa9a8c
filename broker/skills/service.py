"""Lists, runs, edits, imports and exports skills for the person, doing the file work in threads."""

import asyncio
import errno
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError
from broker.skills import views
from tools.common.text import Text, valid
from tools.errors import ToolError
from tools.skills import active, archive, files
from tools.skills.active import ActiveSkill
from tools.skills.document import FILE_NAME, Fields, decode, is_name, parse
from tools.skills.editing.editor import SkillEditor
from tools.skills.errors import SkillChangedError, SkillError, SkillExistsError, SkillNotFoundError, SkillUnnamedError
from tools.skills.library import SkillLibrary
from tools.skills.scan import PathResolver, Skill, Source, read_bytes, real_path

T = TypeVar("T")


class SkillRef(BaseModel, frozen=True, defer_build=True):
    """Identifies a skill."""

    source: Source
    name: Text
    workspace: Text | None = Field(default=None, description="By default, the server's workspace.")
    folder: Text | None = Field(default=None, description="Only needed when one source has the name twice.")


class SkillService:
    """Manages skills. Every coroutine may raise RequestError."""

    def __init__(self, library: SkillLibrary, tools: Collection[str], workspace: Path) -> None:
        self._library = library
        self._editor = SkillEditor(library)
        self._tools = tools
        self._workspace = workspace

    async def invoked(self, workspace: str, text: str, readable: PathResolver) -> ActiveSkill | None:
        return await _run(lambda: active.from_message(self._library, Path(workspace), text, readable))

    def installed_as(self, skill: ActiveSkill, workspace: str, text: str | None = None) -> ActiveSkill | None:
        """Returns the installed skill that an imported one stands for, if their texts agree.

        It is the one that the message's `text` runs, or else the one of the same name. An import calls this from its
        own thread, so it is synchronous.
        """
        with suppress(ToolError, OSError):
            # No sandbox need be asked: a skill is kept only if the file holds its text already.
            if text is None and skill.arguments is not None:
                text = f"/{skill.name} {skill.arguments}"
            if text is not None:
                here = active.from_message(self._library, Path(workspace), text, real_path)
            else:
                found = self._library.index(Path(workspace)).by_name.get(skill.name)
                here = active.from_tool_call(self._library, found, real_path) if found else None
            return here.cut_like(skill) if here else None
        return None

    async def all(self, workspace: str | None = None) -> views.SkillList:
        def work() -> views.SkillList:
            index, tools = self._library.index(self._folder(workspace)), list(self._tools)
            return views.SkillList(
                skills=[views.summary(each, index, tools) for each in index.by_name.values()],
                shadowed=[views.summary(each, index, tools) for all in index.all_by_name.values() for each in all[1:]],
                notes=index.notes,
                tools=tools,
            )

        return await _run(work)

    async def get(self, at: SkillRef) -> views.SkillDetail:
        return await _run(lambda: self._detail(self._find(at), at.workspace))

    async def renamed(self, at: SkillRef) -> views.SkillDetail | None:
        """Returns the person's skill that used to have this name, if there is one."""

        def work() -> views.SkillDetail | None:
            skill = self._editor.renamed(at.name)
            return self._detail(skill, at.workspace) if skill else None

        return await self._locked(work)

    async def validate(self, content: str, fields: Fields | None = None, name: str = "unnamed") -> views.SkillDraft:
        """Checks a draft without saving it. `name` is used if the draft has none of its own."""

        def work() -> views.SkillDraft:
            drafted, document = self._editor.draft(content, fields, name)
            folder = str(self._library.user_dir / document.name)
            unsaved = Skill("user", f"{folder}/{FILE_NAME}", folder, len(drafted), document)
            problems = [*document.problems, *views.tool_problems(unsaved, list(self._tools))]
            return views.SkillDraft(content=drafted, fields=document.fields, problems=problems)

        return await _run(work)

    async def save(
        self,
        at: SkillRef,
        content: str | None = None,
        fields: Fields | None = None,
        *,
        version: str | None = None,
        rename: bool = False,
    ) -> views.SkillDetail:
        def work() -> Skill:
            old = self._editor.find(at.name, at.folder)
            return self._editor.save(at.name, old, content, fields, version=version, rename=rename)

        return await self._change(work, at.workspace)

    async def copy(self, at: SkillRef, name: str) -> views.SkillDetail:
        return await self._change(lambda: self._editor.add(name, files.contents(self._find(at))), at.workspace)

    async def set_disabled(self, at: SkillRef, disabled: bool) -> views.SkillDetail:
        def work() -> Skill:
            self._library.set_disabled(self._find(at), disabled)
            return self._find(at)

        return await self._change(work, at.workspace)

    async def delete(self, at: SkillRef) -> None:
        await self._locked(lambda: self._editor.delete(self._own(at)))

    async def read_file(self, at: SkillRef, path: str) -> bytes:
        def work() -> bytes:
            location = files.locate(self._find(at), path)
            if not location.is_file():
                raise SkillNotFoundError(f"The skill has no file {path[:200]!r}.")
            return read_bytes(location, files.MAX_BYTES)

        return await _run(work)

    async def write_file(self, at: SkillRef, path: str, data: bytes, version: str | None = None) -> None:
        await self._locked(lambda: self._editor.write_file(self._own(at), path, data, version))

    async def delete_file(self, at: SkillRef, path: str) -> None:
        await self._locked(lambda: self._editor.delete_file(self._own(at), path))

    async def export(self, at: SkillRef) -> bytes:
        return await _run(lambda: archive.pack(at.name, files.contents(self._find(at))))

    async def import_zip(self, file: BinaryIO, name: str | None = None, *, replace: bool = False) -> views.SkillDetail:
        def work() -> Skill:
            top, contents = archive.unpack(file)
            content = decode(contents[FILE_NAME].data)
            found = name or parse(content, top).name
            if not (name or is_name(found)):
                problem = parse(content, "any").error
                raise (
                    SkillError(problem)
                    if problem
                    else SkillUnnamedError("The skill in the zip has no valid name. Give it one.")
                )
            return self._editor.add(found, contents, replace=replace)

        return await self._change(work)

    async def versions(self, name: str | None = None) -> list[views.SkillVersion]:
        return await self._locked(lambda: list(map(views.skill_version, self._editor.history(name))))

    async def read_version(self, id: str) -> bytes:
        def work() -> bytes:
            version = self._editor.versions.find(id)
            return read_bytes(version.folder / version.file, files.MAX_BYTES)

        return await self._locked(work)

    async def restore(self, id: str) -> views.SkillDetail:
        return await self._change(lambda: self._editor.restore(id))

    async def _change(self, work: Callable[[], Skill], workspace: str | None = None) -> views.SkillDetail:
        return await self._locked(lambda: self._detail(work(), workspace))

    async def _locked(self, work: Callable[[], T]) -> T:
        def locked() -> T:
            with self._library.lock:
                return work()

        return await _run(locked)

    def _folder(self, workspace: str | None) -> Path:
        return Path(os.path.realpath(self._workspace / os.path.expanduser(workspace or ".")))

    def _find(self, at: SkillRef) -> Skill:
        return self._library.index(self._folder(at.workspace)).find(at.source, at.name, at.folder)

    def _own(self, at: SkillRef) -> Skill:
        return self._library.editable().find(at.source, at.name, at.folder)

    def _detail(self, skill: Skill, workspace: str | None) -> views.SkillDetail:
        index = self._library.index(self._folder(workspace))
        return views.detail(skill, index, list(self._tools), self._library.size_limit(skill))


async def _run(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except SkillNotFoundError as error:
        raise NotFoundError(valid(str(error))) from None
    except (SkillExistsError, SkillChangedError) as error:
        raise ConflictError(error.code, valid(str(error))) from None
    except ToolError as error:
        raise RequestError(getattr(error, "code", SkillError.code), valid(str(error))) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RequestError("bad_file", valid(f"{error.filename or 'A skill'}: {error.strerror or error}.")) from None
