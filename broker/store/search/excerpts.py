"""Finds the passages of all sessions that fit some words best, for the agent.

Unlike the person's search, it does not need every word to match, since a model guesses at the wording.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, func, select

from broker.errors import UnreadableLogError
from broker.protocol import events as e
from broker.state.session import State
from broker.store.database.base import Database
from broker.store.database.tables import passages, sessions
from broker.store.ownership import is_own
from broker.store.search import long_outputs
from broker.store.search.normalize import fold_text, locate
from broker.store.search.passages import LENGTH, TITLE_SEQ, text_of
from broker.store.search.queries import QUERY_LENGTH, TERM_LENGTH
from broker.store.sessions import listing, log
from tools.common.untrusted import unfence

MAX_WORDS = 8
CANDIDATES = 200
"""How many of the latest passages are considered for each word."""
MAX_EXCERPTS = 8
PER_SESSION = 3
BEFORE, AFTER = 150, 350


@dataclass(frozen=True)
class Excerpt:
    session: e.Session
    seq: int
    at: datetime
    type: str
    text: str


def words_of(query: str) -> list[str]:
    words = (word.strip("\"'?!,.;:()") for word in fold_text(query[:QUERY_LENGTH]).split())
    distinct = dict.fromkeys(word[:TERM_LENGTH] for word in words if word)
    return sorted(distinct, key=len, reverse=True)[:MAX_WORDS]


def find(
    connection: Connection,
    database: Database,
    home: Path,
    words: Sequence[str],
    *,
    asking: State,
    project: str | None,
    is_wanted: Callable[[e.StoredEvent], bool],
    mask: Callable[[str], str],
) -> list[Excerpt]:
    """Returns the best excerpts. Of the `asking` session, it looks only at what a summary has replaced."""
    scope = [passages.c.seq != TITLE_SEQ, (passages.c.session != asking.id) | (passages.c.seq < asking.context_from)]
    if project is not None:
        own = select(sessions.c.id).where(func.coalesce(sessions.c.project, sessions.c.workspace) == project)
        own = own.where(is_own(connection))
        scope.append(passages.c.session.in_(own))
    ranked, rarest_first = _ranked(connection, database, words, scope)
    found: dict[tuple[str, int], Excerpt] = {}
    for id in islice(ranked, CANDIDATES):
        row = connection.execute(select(passages).where(passages.c.id == id)).one()
        is_full = row.session != asking.id and sum(session == row.session for session, _ in found) >= PER_SESSION
        if is_full or (row.session, row.seq) in found or not (session := listing.one(connection, row.session)):
            continue
        try:
            [entry] = log.fetch(connection, row.session, [row.seq])
        except UnreadableLogError:
            continue
        if row.start < 0:
            text = long_outputs.text_at(home, row.session, entry.event, long_outputs.start_of(row.start)) or ""
        else:  # With a margin, so that a secret is masked also where the passage would cut it.
            text = text_of(entry.event)[max(row.start - LENGTH, 0) : row.start + 2 * LENGTH]
        if is_wanted(entry.event) and (text := _around(mask(unfence(text)), rarest_first)):
            found[row.session, row.seq] = Excerpt(session, row.seq, entry.at, entry.event.type, text)
        if len(found) == MAX_EXCERPTS:
            break
    return list(found.values())


def _ranked(
    connection: Connection, database: Database, words: Sequence[str], scope: Sequence[ColumnElement[bool]]
) -> tuple[list[int], list[str]]:
    """Returns passages' ids, those with the most and the rarest words first, and the words, the rarest first."""
    holds = [database.position(word) > 0 for word in words]
    latest = select(passages.c.id, *holds).where(passages.c.live, *scope).order_by(passages.c.id.desc())
    conditions = [database.may_contain(word) & condition for word, condition in zip(words, holds, strict=True)]
    matches: defaultdict[int, set[str]] = defaultdict(set)
    for where in [*([each] for each in conditions), *([conditions] if conditions[1:] else [])]:
        for id, *has in connection.execute(latest.where(*where).limit(CANDIDATES)):
            matches[id] |= {word for word, has_it in zip(words, has, strict=True) if has_it}
    counts = Counter(word for held in matches.values() for word in held)
    scores = {id: sum(math.log(1 + len(matches) / counts[word]) for word in sorted(it)) for id, it in matches.items()}
    return sorted(scores, key=lambda id: (scores[id], id), reverse=True), sorted(counts, key=counts.__getitem__)


def _around(text: str, words: Sequence[str]) -> str:
    """Returns the text around the first of the words that it has, on one line."""
    if (span := next(filter(None, (locate(text, word) for word in words)), None)) is None:
        return ""
    start, end = max(span[0] - BEFORE, 0), span[1] + AFTER
    return "…" * (start > 0) + re.sub(r"\s+", " ", text[start:end]).strip() + "…" * (end < len(text))
