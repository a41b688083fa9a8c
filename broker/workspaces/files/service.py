"""Gives routes the person's files: reading, changing, uploading, previewing HTML pages and completing paths."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import BinaryIO

from broker.protocol.events import Session
from broker.state.folder import sessions_in
from broker.workspaces.checkpoints.tracker import Tracker
from broker.workspaces.files import completion, uploads
from broker.workspaces.files.access import FileAccess
from broker.workspaces.files.editor import FileEditor
from broker.workspaces.files.previews import PreviewGrant, PreviewGrants
from broker.workspaces.files.reader import FileReader


class FileService:
    def __init__(
        self, home: Path, default_workspace: Path, roots: Sequence[Path], pi_dir: Path, tracker: Tracker
    ) -> None:
        self.default_workspace = default_workspace
        self.previews = PreviewGrants()
        self._home = home
        self._roots = roots
        self._pi_dir = pi_dir
        self._tracker = tracker
        self._saving = asyncio.Lock()

    async def reader(self, session: Session) -> FileReader:
        """Returns a reader for the files that the person may reach in this session."""
        workspace = Path(session.workspace)
        return FileReader(
            await asyncio.to_thread(FileAccess, session.id, workspace, self._roots, self._home, self._pi_dir)
        )

    def editor(self, reader: FileReader) -> FileEditor:
        """Returns an editor for the files that the reader reaches."""
        return FileEditor(reader.access, self._tracker, self._saving)

    async def upload(
        self, reader: FileReader, path: str, body: AbstractAsyncContextManager[BinaryIO], if_exists: uploads.IfExists
    ) -> Path:
        """Saves an upload and returns its real path. The body is received only once the path has been checked."""
        folder = await asyncio.to_thread(uploads.check, reader.access, path, if_exists)
        # An upload is the person's change, also while a session works in that folder.
        async with body as content, self._tracker.known_write([str(folder)]) as written:
            return await asyncio.to_thread(uploads.save, reader.access, path, content, if_exists, written.add)

    async def grant_preview(self, session: str, reader: FileReader, page: Path, *, runs_scripts: bool) -> PreviewGrant:
        """Returns the grant with which a frame loads the HTML page at this real path."""
        root = reader.access.root_of(page).path
        return await asyncio.to_thread(self.previews.issue, session, root, page, runs_scripts=runs_scripts)

    async def read_for_preview(self, session: Session, grant: PreviewGrant, path: str) -> tuple[BinaryIO, str]:
        """Opens a file that a previewed page asks for, and returns it with its media type. Raises RequestError."""
        access = (await self.reader(session)).access

        def read() -> tuple[BinaryIO, str]:
            real = access.resolve(grant.root / path / "index.html" if path[-1:] in "/" else grant.root / path)
            media_type = grant.authorize(real)
            return access.read(real), media_type

        return await asyncio.to_thread(read)

    async def complete_path(self, workspace: str, typed: str) -> list[str]:
        """Returns the paths in a workspace that match the typed text best."""
        folder = await self.real_folder(workspace)
        return await asyncio.to_thread(completion.paths, Path(folder), typed) if folder else []

    async def real_folder(self, typed: str) -> str | None:
        """Returns the real path of a workspace as it was typed, if that is a folder."""

        def find() -> str | None:
            folder = self.default_workspace / os.path.expanduser(typed)
            return os.path.realpath(folder) if os.path.isdir(folder) else None

        return await asyncio.to_thread(find)

    async def complete_folder(self, typed: str) -> list[str]:
        """Returns the folders whose path starts with the typed text."""
        return await asyncio.to_thread(completion.folders, self.default_workspace, typed)

    async def usable_workspaces(self, paths: Iterable[str]) -> list[str]:
        """Returns those of the paths that are still folders, and that are no session's scratch folder."""

        def usable() -> list[str]:
            sessions = sessions_in(self._home).resolve()
            return [path for path in paths if os.path.isdir(path) and not Path(path).is_relative_to(sessions)]

        return await asyncio.to_thread(usable)
