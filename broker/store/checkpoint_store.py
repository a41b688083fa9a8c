"""The store's calls about workspaces' checkpoints and sessions' changes to files."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from broker.protocol.file_change import FileChange
from broker.store import checkpoints, records
from broker.store.checkpoints import WorkspaceRecord
from broker.store.database.reader import DatabaseReader
from broker.store.database.writer import DatabaseWriter


@dataclass(frozen=True)
class CheckpointStore:
    reader: DatabaseReader
    writer: DatabaseWriter

    async def workspace_record(self, workspace: str) -> WorkspaceRecord | None:
        return await self.reader.read(lambda connection: checkpoints.get(connection, workspace))

    async def add_workspace_record(self, workspace: str, project: str) -> WorkspaceRecord:
        """Adds a workspace's record unless it has one, and returns the one that is stored."""
        record = WorkspaceRecord(workspace, project)
        await self.writer.write(lambda connection: checkpoints.add_unless_known(connection, record))
        return await self.workspace_record(workspace) or record

    async def save_checkpoint(self, record: WorkspaceRecord, changes: Sequence[tuple[str, FileChange]]) -> None:
        """Commits a workspace's new checkpoint together with the sessions' changes since its last."""
        await self.writer.write(lambda connection: checkpoints.save(connection, record, changes))

    async def workspace_records_with_writers(self) -> list[WorkspaceRecord]:
        return await self.reader.read(checkpoints.with_writers)

    async def mask_writers_commands(self, mask: Callable[[str], str]) -> None:
        await self.writer.write(lambda connection: checkpoints.mask_commands(connection, mask))

    async def delete_unused_workspace_records(self, project: str) -> None:
        """Deletes the records of the project's workspaces in which no session is left."""
        await self.writer.write(lambda connection: checkpoints.delete_unused(connection, project))

    async def workspace_records_of(self, project: str) -> list[WorkspaceRecord]:
        return await self.reader.read(lambda connection: checkpoints.of_project(connection, project))

    async def unused_projects(self) -> list[str]:
        return await self.reader.read(checkpoints.unused_projects)

    async def add_file_changes(self, session: str, changes: Sequence[FileChange]) -> None:
        await self.writer.write(lambda connection: checkpoints.add_changes(connection, session, changes))

    async def begin_write(self, id: str, note: str, session: str, changes: Sequence[FileChange]) -> None:
        """Commits changes that are about to be made, together with a note in JSON that says so."""
        await self.writer.write(lambda connection: checkpoints.begin_write(connection, id, note, session, changes))

    async def end_write(self, id: str, session: str, changes: Sequence[FileChange]) -> None:
        """Removes a write's note and adds the changes. Without that note, it does nothing."""
        await self.writer.write(lambda connection: checkpoints.end_write(connection, id, session, changes))

    async def pending_writes(self) -> list[dict[str, Any]]:
        """Returns the notes of this machine's writes that have not been ended."""
        return await self.reader.read(lambda connection: [*records.of_kind(connection, records.PENDING_WRITE).values()])

    async def count_changes_for_parent(self, child: str, seq: int) -> None:
        """From now on, records a child's changes for its parent too, in the turn that began at `seq`."""
        await self.writer.write(lambda connection: records.put(connection, records.PARENT_TURN, child, str(seq)))

    async def file_changes(self, session: str, *, since: int, limit: int | None = None) -> list[FileChange]:
        """Returns a session's changes from a seq on, in the order in which they were made."""
        return await self.reader.read(lambda connection: checkpoints.changes_of(connection, session, since, limit))

    async def needed_blobs(self, project: str, without: Collection[str] = ()) -> dict[str, str]:
        return await self.reader.read(lambda connection: checkpoints.needed_blobs(connection, project, without))
