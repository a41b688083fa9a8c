"""Finds a text in all that is stored, and removes it."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.errors import RequestError
from broker.purge.survey import PurgeReport
from broker.secrets.named import NamedSecrets
from server.dependencies import PurgeDep, SecretsDep

router = APIRouter()


class PurgeRequest(BaseModel, extra="forbid"):
    text: str | None = None
    secret: str | None = Field(default=None, description="The name of a secret, whose value is the text.")

    def resolve(self, secrets: NamedSecrets) -> str:
        if (self.text is None) == (self.secret is None):
            raise RequestError("invalid", "Give either `text` or `secret`.")
        return self.text or "" if self.secret is None else secrets.value(self.secret)


@router.post("/api/purge/preview")
async def preview_purge(purges: PurgeDep, secrets: SecretsDep, request: PurgeRequest) -> PurgeReport:
    """Says where a text is and which providers were sent it. It changes nothing."""
    return await purges.preview(request.resolve(secrets))


@router.post("/api/purge")
async def purge(purges: PurgeDep, secrets: SecretsDep, request: PurgeRequest) -> PurgeReport:
    """Removes a text for good, and says where it was."""
    return await purges.purge(request.resolve(secrets))
