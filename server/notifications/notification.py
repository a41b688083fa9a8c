"""Defines a notification, and what every kind of recipient has in common."""

import hashlib
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Notification:
    subject: str
    """A session's id, or an alert's key behind `alert:`. A newer notification replaces one with the same subject."""
    at: float
    """When it happened. That tells it from the others of its subject."""
    title: str
    text: str
    path: str
    kind: Literal["success", "warning", "failure"] = "warning"
    excerpt: str = ""
    """The start of the answer or the plan, for the recipients that may see it."""
    root: str | None = None
    """The top session, if a sub-agent asks."""

    def body(self, *, with_excerpt: bool) -> str:
        return f"{self.text} {self.excerpt}" if with_excerpt and self.excerpt else self.text


def tag_of(subject: str) -> str:
    """Returns a short name for a subject that tells a push service nothing."""
    return hashlib.sha256(subject.encode()).hexdigest()[:12]


class DeliveryError(Exception):
    """A service did not take a notification. The message says why, and holds nothing of its address."""

    def __init__(self, reason: str, *, is_final: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.is_final = is_final
        self.retry_after = retry_after


class SubscriptionEndedError(DeliveryError):
    """The push service no longer knows the browser."""

    def __init__(self) -> None:
        super().__init__("its subscription has ended, until Moorage is opened there", is_final=True)
