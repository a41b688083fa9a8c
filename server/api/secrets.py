"""Stores, lists and removes named secrets. No route returns a value."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, Field

from broker.secrets.named import SecretInfo
from server.dependencies import SecretAnswersDep, SecretsDep
from tools.common.text import Text

router = APIRouter()


def _as_list(hosts: Any) -> Any:
    """Takes hosts as a form has them, too: in one text."""
    return (hosts or "").replace(",", " ").split() if isinstance(hosts, str | None) else hosts


class SecretList(BaseModel):
    secrets: list[SecretInfo]


class NewSecret(BaseModel, extra="forbid"):
    value: str | None = Field(default=None, repr=False, description="Left out, a stored value stays.")
    hosts: Annotated[list[Text], BeforeValidator(_as_list)] = Field([], description="Left out, they stay.")

    @property
    def given_hosts(self) -> list[str] | None:
        return self.hosts if "hosts" in self.model_fields_set else None


@router.get("/api/secrets")
async def list_secrets(secrets: SecretsDep) -> SecretList:
    return SecretList(secrets=secrets.all())


@router.put("/api/secrets/{name}")
async def put_secret(secrets: SecretsDep, name: str, secret: NewSecret) -> SecretInfo:
    """Adds or replaces a secret. The projects that may use it stay, unless it gets hosts."""
    return await secrets.put(name, secret.value, secret.given_hosts)


@router.delete("/api/secrets/{name}", status_code=204)
async def remove_secret(secrets: SecretsDep, name: str) -> None:
    await secrets.remove(name)


@router.delete("/api/secrets/{name}/projects", status_code=204)
async def revoke_secret(secrets: SecretsDep, name: str, folder: Text) -> None:
    """Makes a project's commands ask again before they get the secret."""
    await secrets.revoke(name, folder)


@router.post("/api/sessions/{id}/questions/{question}/secret", status_code=204)
async def give_secret(answers: SecretAnswersDep, id: str, question: str, secret: NewSecret) -> None:
    """Answers a question of the kind `secret`. Without hosts, the session's project may use the secret."""
    await answers.give(id, question, secret.value or "", secret.given_hosts)
