"""Signs and sends deliveries as GitHub does."""

import hashlib
import hmac
import json

from broker.triggers.webhooks.definitions import WebhookSettings
from tests.support.harness import Session


def signed(secret, body, id="d1", event=None):
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"x-hub-signature-256": signature, "x-github-delivery": id} | ({"x-github-event": event} if event else {})


def deliver(http, webhook, body, id="d1", event=None, **headers):
    headers = signed(webhook["secret"], body, id, event) | {"content-type": "application/json"} | headers
    return http.post(f"/hooks/{webhook['id']}", content=body, headers=headers)


class Hook:
    """A webhook of the harness's broker."""

    def __init__(self, harness, id, secret):
        self.harness, self.id, self.secret = harness, id, secret

    @classmethod
    async def add(cls, harness, prompt="Triage", **fields):
        if not harness.broker:
            await harness.start()
        webhook, secret = await harness.broker.webhooks.definitions.add(WebhookSettings(prompt=prompt, **fields))
        return cls(harness, webhook.id, secret)

    async def receive(self, headers, body):
        async def read():
            return body

        session = await self.harness.broker.webhooks.receive(self.id, headers, read)
        return session and Session(self.harness, session)

    async def deliver(self, body=b"{}", id="d1", event=None):
        return await self.receive(signed(self.secret, body, id, event), body)

    async def outcomes(self):
        return [each.outcome for each in await self.harness.broker.webhooks.deliveries.of(self.id)]


def pull_request(head="0" * 40, base="1" * 40, body="Fixes the gate.", action="opened"):
    """The main fields of GitHub's `pull_request` event."""
    api = "https://api.github.com/repos/harbour/gate"
    user = {"login": "harbour", "id": 1, "node_id": "U_1", "avatar_url": "https://avatars.githubusercontent.com/u/1"}
    repository = {"id": 2, "full_name": "harbour/gate", "owner": user, "private": False, "default_branch": "main"}
    repository |= {f"{name}_url": f"{api}/{name}{{/number}}" for name in ("issues", "pulls", "milestones")}
    pull = {
        "url": f"{api}/pulls/7",
        "html_url": "https://github.com/harbour/gate/pull/7",
        "number": 7,
        "state": "open",
        "title": "Oil the gate",
        "user": user,
        "body": body,
        "draft": False,
        "head": {"label": "harbour:oil", "ref": "oil", "sha": head, "user": user, "repo": repository},
        "base": {"label": "harbour:main", "ref": "main", "sha": base, "user": user, "repo": repository},
        "_links": {"self": {"href": f"{api}/pulls/7"}},
    }
    event = {"action": action, "number": 7, "pull_request": pull, "repository": repository, "sender": user}
    return json.dumps(event).encode()
