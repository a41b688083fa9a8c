"""Works out what the person has yet to learn about a session or an alert.

It is asked again before every attempt to send. So no text waits in a queue, where a purge, a deletion or a new secret
would miss it.
"""

from dataclasses import dataclass, replace

from broker.alerts import Alerts
from broker.errors import NotFoundError, UnreadableLogError
from broker.protocol import events as e
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from server.notifications.notification import Notification
from tools.common.text import one_line

ALERT = "alert:"
TITLE_CHARACTERS = 100
QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class News:
    queries: SessionQueries
    alerts: Alerts

    async def about(self, subject: str) -> Notification | None:
        """Returns the notification, masked and cut to length. None means nothing new, or that it was dealt with."""
        try:
            found = await (self._alert(subject) if subject.startswith(ALERT) else self._session(subject))
        except (NotFoundError, UnreadableLogError):
            return None
        mask = self.queries.masker.mask
        return found and replace(
            found,
            title=one_line(mask(found.title), TITLE_CHARACTERS),
            text=one_line(mask(found.text), QUOTED_CHARACTERS),
            excerpt=one_line(mask(found.excerpt), QUOTED_CHARACTERS),
        )

    async def _alert(self, subject: str) -> Notification | None:
        alert = await self.alerts.find(subject.removeprefix(ALERT))
        return Notification(subject, alert.at, alert.title, alert.text, alert.path) if alert else None

    async def _session(self, id: str) -> Notification | None:
        session = await self.queries.get(id)
        if not session.unread or session.archived:
            return None
        state = await self.queries.state(id)
        if state.turn:
            return await self._question(state) if state.turn.questions and not state.turn.aborting else None
        return None if state.parent else await self._end(state)

    async def _question(self, state: State) -> Notification | None:
        asked_at = await self._latest(state.id, e.Question)
        text, excerpt = self._describe(state.running_turn.questions[0])
        own = Notification(state.id, asked_at, state.session.title, text, f"/s/{state.id}", excerpt=excerpt)
        ancestors = state.profile.ancestors if state.profile else ()
        if not ancestors:
            return own
        # A sub-agent's question shows on the page of each session above it.
        if max([await self._latest(id, e.Seen) for id in ancestors]) >= asked_at:
            return None
        root = await self.queries.get(ancestors[-1])
        return replace(own, title=f"{own.title} · {root.title}", path="/inbox", root=root.id)

    def _describe(self, question: e.Question) -> tuple[str, str]:
        """Returns a question's text and excerpt. A command or a diff may hold a key, and is no use in part."""
        first_line = self.queries.masker.mask(question.text).partition("\n")[0]
        if question.secret:
            return f"Secret needed: {question.secret.name}", ""
        match question.kind:
            case "ask" | "takeover" | "spending":
                return f"Waiting for you: {question.text}", ""
            case "plan":
                return "A plan is ready.", question.text
            case "trust":
                return first_line, ""
        return f"Approval needed: {first_line}", ""

    async def _end(self, state: State) -> Notification | None:
        if state.last_end is None or state.has_news:
            return None
        ended_at = await self._latest(state.id, e.TurnEnded)
        end = Notification(state.id, ended_at, state.session.title, "Finished.", f"/s/{state.id}", "success")
        if state.last_end.reason == "error":
            return replace(end, text=f"Failed: {state.last_end.message or ''}", kind="failure")
        if state.last_end.reason != "done" or state.running_children:
            return None
        kinds = (e.TurnStarted, e.AssistantMessage)
        latest = await self.queries.live_entries(state, limit=1, types=kinds, newest=True)
        return replace(end, excerpt="".join(it.event.text for it in latest if isinstance(it.event, e.AssistantMessage)))

    async def _latest(self, id: str, kind: type[e.StoredEvent]) -> float:
        """Returns the time of a session's newest event of a kind, or 0."""
        entries = await self.queries.entries(id, limit=1, types=[kind], newest=True)
        return entries[0].at.timestamp() if entries else 0
