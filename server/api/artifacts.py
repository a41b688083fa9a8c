"""Receives the files that the person attaches to messages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from server.dependencies import OwnSessionDep, QueriesDep, SettingsDep
from server.files.uploads import RAW_BODY, received_file
from tools.base.result import Artifact
from tools.common.text import Text

router = APIRouter(prefix="/api/sessions/{id}/artifacts")


@router.post("", status_code=201, openapi_extra=RAW_BODY)
async def upload_artifact(
    request: Request,
    settings: SettingsDep,
    queries: QueriesDep,
    session: OwnSessionDep,
    name: Annotated[Text, Query(max_length=1000)] = "",
) -> Artifact:
    """Saves the body, of at most 50 MB, as an artifact. Put the returned name into a message's `attachments`."""
    folder = queries.folder(session.id)
    async with received_file(request, settings.home) as file:
        artifact = await folder.save(name, file)
    if await queries.find(session.id) is None:  # It was deleted while the file came in.
        await folder.remove()
    return await folder.artifact(artifact.name)
