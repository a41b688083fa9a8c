"""Keeps one ChatGPT account's sign-in."""

from broker.models.exchange import ModelError
from broker.models.oauth import chatgpt
from broker.models.oauth.chatgpt import Registration
from broker.models.oauth.endpoint import OAuthError, Tokens
from broker.models.oauth.sign_in import OAuthSignIn, SavedSignIn, Status

RECORDS = "chatgpt_account"
PROBLEMS: dict[Status, str] = {
    "signed_out": "You have signed out. Sign in again in /settings.",
    "not_revoked": (
        "You are signed out here, but OpenAI did not confirm it. To be sure, disconnect Moorage in ChatGPT's settings."
    ),
    "ended": "The sign-in to ChatGPT has expired or was revoked. Sign in again in /settings.",
    "declined": "The use of your ChatGPT plan was not allowed. Sign in again in /settings and allow it, or add a key.",
    "restored": "A sign-in to ChatGPT does not come back with a backup. Sign in again in /settings.",
}

SavedAccount = SavedSignIn[Registration]


class Account(OAuthSignIn[Registration]):
    records = RECORDS
    name = "ChatGPT"

    @property
    def email(self) -> str:
        return self.saved.registration.email

    @property
    def problem(self) -> str | None:
        """Returns why it cannot be used, or None while it is signed in."""
        return PROBLEMS.get(self.saved.status)

    async def access_token(self, rejected: str | None = None) -> str | ModelError:
        """Returns a token to send, other than `rejected`, which the provider has just refused."""
        try:
            return await self.token(rejected) or ModelError("key", self.problem or PROBLEMS["ended"])
        except OAuthError as error:
            return ModelError("connection" if error.is_transient else "key", error.message)

    async def _renew(self, tokens: Tokens) -> Tokens | None:
        try:
            return await chatgpt.refresh(self.saved.registration, tokens)
        except OAuthError as error:
            if error.code in chatgpt.ENDED_CODES:
                return None
            raise

    async def _revoke(self, tokens: Tokens) -> bool:
        return await chatgpt.revoke(self.saved.registration, tokens)

    def _purpose(self, registration: Registration) -> str:
        return purpose_of(registration)


def purpose_of(registration: Registration) -> str:
    return f"ChatGPT client {registration.client_id} at {chatgpt.ISSUER}"
