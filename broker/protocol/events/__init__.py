"""Defines every event. Stored events make up a session's log; transient ones are only sent to clients."""

from broker.protocol.events.base import (
    END_OF_LOG,
    Charge,
    Delivery,
    EndReason,
    Event,
    LogEntry,
    Mode,
    RuleScope,
    Sandbox,
    Spending,
    Status,
    StoredEvent,
    TransientEvent,
)
from broker.protocol.events.compaction import Compacted, CompactionFailed, CompactionRequested
from broker.protocol.events.hooks import HookFeedback, HookReported, HookRun, HooksEnded, HooksStarted, MessageBlocked
from broker.protocol.events.jobs import JobEnded, JobStarted
from broker.protocol.events.memory import MemoryChanged, MemoryUndone
from broker.protocol.events.models import Corrected, FellBack, PicturesRefused, QuotaWaitEnded, QuotaWaitStarted
from broker.protocol.events.planning import Agenda, PlanReviewed, TodosSet
from broker.protocol.events.purge import Purged
from broker.protocol.events.queue import MessageEdited, MessageHeld, MessageQueued, MessageReleased, MessageWithdrawn
from broker.protocol.events.screens import ScreenAwaited, ScreenName, ScreenReturned, ScreenTaken
from broker.protocol.events.session import (
    UNANSWERED,
    Configured,
    Consulted,
    Filed,
    LeftOutTool,
    PrefixSet,
    PromptSection,
    Seen,
    SessionCreated,
    Titled,
)
from broker.protocol.events.setup import AddedFile, InstructionsAdded, SkillPrepared
from broker.protocol.events.transfer import Forked, Imported
from broker.protocol.events.transient import (
    Ack,
    Activity,
    Delta,
    Error,
    Heartbeat,
    Session,
    SessionDeleted,
    SessionsChanged,
    Synced,
    ToolOutput,
)
from broker.protocol.events.trust import TrustFile, TrustItem, TrustSkipped
from broker.protocol.events.turn import (
    AbortRequested,
    Answered,
    Approval,
    AssistantMessage,
    Notice,
    Paused,
    Question,
    Recovered,
    Resumed,
    SkillLoaded,
    Suspended,
    ToolResult,
    ToolStarted,
    TurnEnded,
    TurnStarted,
    UserMessage,
)
from broker.protocol.events.undo import Restored, Reverted, Rewound

__all__ = [
    "END_OF_LOG",
    "STORED",
    "TRANSIENT",
    "UNANSWERED",
    "AbortRequested",
    "Ack",
    "Activity",
    "AddedFile",
    "Agenda",
    "Answered",
    "Approval",
    "AssistantMessage",
    "Charge",
    "Compacted",
    "CompactionFailed",
    "CompactionRequested",
    "Configured",
    "Consulted",
    "Corrected",
    "Delivery",
    "Delta",
    "EndReason",
    "Error",
    "Event",
    "FellBack",
    "Filed",
    "Forked",
    "Heartbeat",
    "HookFeedback",
    "HookReported",
    "HookRun",
    "HooksEnded",
    "HooksStarted",
    "Imported",
    "InstructionsAdded",
    "JobEnded",
    "JobStarted",
    "LeftOutTool",
    "LogEntry",
    "MemoryChanged",
    "MemoryUndone",
    "MessageBlocked",
    "MessageEdited",
    "MessageHeld",
    "MessageQueued",
    "MessageReleased",
    "MessageWithdrawn",
    "Mode",
    "Notice",
    "Paused",
    "PicturesRefused",
    "PlanReviewed",
    "PrefixSet",
    "PromptSection",
    "Purged",
    "Question",
    "QuotaWaitEnded",
    "QuotaWaitStarted",
    "Recovered",
    "Restored",
    "Resumed",
    "Reverted",
    "Rewound",
    "RuleScope",
    "Sandbox",
    "ScreenAwaited",
    "ScreenName",
    "ScreenReturned",
    "ScreenTaken",
    "Seen",
    "Session",
    "SessionCreated",
    "SessionDeleted",
    "SessionsChanged",
    "SkillLoaded",
    "SkillPrepared",
    "Spending",
    "Status",
    "StoredEvent",
    "Suspended",
    "Synced",
    "Titled",
    "TodosSet",
    "ToolOutput",
    "ToolResult",
    "ToolStarted",
    "TransientEvent",
    "TrustFile",
    "TrustItem",
    "TrustSkipped",
    "TurnEnded",
    "TurnStarted",
    "UserMessage",
    "ends_the_draft",
]

STORED: dict[str, type[StoredEvent]] = {kind.type: kind for kind in StoredEvent.__subclasses__()}
TRANSIENT: dict[str, type[TransientEvent]] = {kind.type: kind for kind in TransientEvent.__subclasses__()}


def ends_the_draft(event: StoredEvent) -> bool:
    """Returns whether an event replaces the draft of the answer that the session was waiting for."""
    if isinstance(event, Consulted):
        return event.purpose in (UNANSWERED, "summary")
    return isinstance(event, AssistantMessage | TurnEnded)
