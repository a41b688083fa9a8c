"""Groups sessions with their sub-agents, which are measured and freed together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from broker.store.space import SessionRow


@dataclass(frozen=True)
class SessionFamily:
    members: Sequence[SessionRow]
    """The session that the person sees comes first."""

    @property
    def root(self) -> SessionRow:
        return self.members[0]

    @property
    def own_ids(self) -> list[str]:
        """The members whose files are on this machine."""
        return [it.id for it in self.members if it.is_own]

    @property
    def used_at(self) -> datetime:
        return max(it.used_at for it in self.members)

    @property
    def is_unfinished(self) -> bool:
        return any(it.unfinished for it in self.members)


def families_of(rows: Sequence[SessionRow]) -> list[SessionFamily]:
    """Returns the families of this machine's sessions."""
    children = defaultdict(list)
    for row in rows:
        children[row.parent].append(row)
    families = [[root] for root in children[None] if root.is_own]
    for members in families:
        for member in members:  # The list grows meanwhile.
            members += children[member.id]
    return [SessionFamily(members) for members in families]
