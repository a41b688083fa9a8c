"""The database: every session's log, and what is derived from it."""

from broker.store.listing import Hit, SessionPage
from broker.store.log import Loaded, LogConflict
from broker.store.store import Store

__all__ = ["Hit", "Loaded", "LogConflict", "SessionPage", "Store"]
