"""Lists and revokes what the person has trusted or refused in repositories."""

from fastapi import APIRouter
from pydantic import BaseModel

from broker.permissions.trust import ProjectTrust
from server.dependencies import McpDep, TrustDep

router = APIRouter()


class TrustOverview(BaseModel):
    projects: list[ProjectTrust]


@router.get("/api/trust")
async def list_trust(trust: TrustDep) -> TrustOverview:
    return TrustOverview(projects=trust.projects)


@router.delete("/api/trust/{id}", status_code=204)
async def revoke_trust(trust: TrustDep, mcp: McpDep, id: str, digest: str | None = None) -> None:
    """Forgets a project's decisions, or with `digest` those about one item. Its next turn asks again."""
    await trust.revoke(id, digest)
    mcp.running.stop_forbidden()
