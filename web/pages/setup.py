"""Arranges a session's set-up for its page."""

from dataclasses import dataclass
from pathlib import PurePath

from broker.protocol.events import Session
from broker.protocol.setup import SetupItem, SetupKind
from web.pages.sidebar import abbreviate

HEADINGS: dict[SetupKind, str] = {
    "instructions": "Instructions",
    "memory": "Memory",
    "command": "Commands",
    "skill": "Skills",
    "agent": "Agents",
    "hook": "Hooks",
    "mcp": "MCP servers",
    "secret": "Secrets",
    "setting": "Settings",
    "file": "Files",
}


@dataclass(frozen=True)
class SetupView:
    session: Session
    items: list[SetupItem]

    def groups(self, *, is_used: bool) -> dict[str, list[SetupItem]]:
        """Returns the used or the unused items, under their headings."""
        chosen = [item for item in self.items if item.is_used == is_used]
        groups = {heading: [item for item in chosen if item.kind == kind] for kind, heading in HEADINGS.items()}
        return {heading: items for heading, items in groups.items() if items}

    def place(self, item: SetupItem) -> str:
        path, workspace = PurePath(item.source), self.session.workspace
        return str(path.relative_to(workspace)) if path.is_relative_to(workspace) else abbreviate(item.source)
