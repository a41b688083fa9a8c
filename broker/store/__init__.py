"""Stores every session's log in SQLite or PostgreSQL, with what is derived from it.

`Store` is the async interface, and runs every query in a thread. Functions that take a connection block.
"""

from broker.store.sessions.listing import Hit, SessionPage
from broker.store.sessions.log import LoadedSession, LogConflictError
from broker.store.store import Store

__all__ = ["Hit", "LoadedSession", "LogConflictError", "SessionPage", "Store"]
