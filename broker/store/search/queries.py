"""Finds the sessions that contain every word of a query, and a snippet in each.

A rare word is looked up in the index. A common one would bring back most of it, and is found sooner by
reading the latest sessions until the page is full. A sample of the passages tells which is which.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, intersect, select

from broker.errors import RequestError
from broker.protocol.events import Session
from broker.store.database.base import LAST_PASSAGE, Database
from broker.store.database.tables import passages, sessions
from broker.store.search import long_outputs
from broker.store.search.normalize import fold_text, locate
from broker.store.search.passages import LENGTH, OVERLAP, TITLE_SEQ, text_of
from broker.store.sessions import listing, log
from broker.store.sessions.listing import Hit, SessionPage

QUERY_LENGTH = 300
TERM_LENGTH = OVERLAP // 2
SAMPLE = 200
COMMON = 20
"""How many of the sampled passages make a word common, however they are spread."""
CANDIDATES = 10
"""Among how many of a session's latest matches the snippet is chosen."""
BEFORE, AFTER = 40, 120


@dataclass(frozen=True)
class _Term:
    text: str
    condition: ColumnElement[bool]
    """Whether a passage has it, and is on its session's live branch."""
    sampled: list[bool]
    """The same for each passage of the sample, oldest first."""

    @property
    def is_common(self) -> bool:
        """Returns whether a scan beats the index. A word must be spread over time, or a scan would read much."""
        quarters = {4 * place // len(self.sampled) for place, has_it in enumerate(self.sampled) if has_it}
        return len(quarters) == 4 or sum(self.sampled) >= COMMON


def search(
    connection: Connection,
    database: Database,
    home: Path,
    query: str,
    *,
    limit: int,
    cursor: str | None,
    workspace: str | None,
) -> SessionPage:
    if len(query) > QUERY_LENGTH:
        raise RequestError("query_too_long", f"A search can be at most {QUERY_LENGTH} characters long.")
    words = fold_text(query).split()
    if not words:
        return SessionPage([], None)
    terms = _terms(connection, database, words)
    conditions = list(_conditions_for(database, terms))
    page = listing.page(connection, conditions, limit=limit, cursor=cursor, workspace=workspace)
    if not page.sessions:
        return page
    candidates = _candidates(connection, database, terms[0], [session.id for session in page.sessions])
    wanted = [" ".join(words), *(term.text for term in terms)]
    hits = {session.id: _hit(connection, home, session, candidates[session.id], wanted) for session in page.sessions}
    return replace(page, hits=hits)


def _terms(connection: Connection, database: Database, words: Sequence[str]) -> list[_Term]:
    """Turns words into terms, the rarest first, and among equals the longest."""
    last = connection.execute(LAST_PASSAGE).scalar_one()
    ids = random.Random(0).sample(range(1, last + 1), min(last, SAMPLE))
    sample = connection.scalars(select(passages.c.folded).where(passages.c.id.in_(ids)).order_by(passages.c.id)).all()
    texts = dict.fromkeys(word[at : at + TERM_LENGTH] for word in words for at in range(0, len(word), TERM_LENGTH))
    terms = [
        _Term(text, (database.position(text) > 0) & passages.c.live, [text in passage for passage in sample])
        for text in texts
    ]
    return sorted(terms, key=lambda term: (term.is_common, sum(term.sampled), -len(term.text)))


def _conditions_for(database: Database, terms: Sequence[_Term]) -> Iterator[ColumnElement[bool]]:
    """Yields conditions on `sessions`, written so that PostgreSQL doesn't plan one join for each term."""
    matching = select(passages.c.session)
    if rare := [
        matching.where(database.may_contain(term.text), term.condition) for term in terms if not term.is_common
    ]:
        yield sessions.c.id.in_(intersect(*rare))
    for term in terms:
        if term.is_common:
            yield (
                matching.where(passages.c.session == sessions.c.id, term.condition)
                .limit(1)
                .scalar_subquery()
                .is_not(None)
            )


def _candidates(connection: Connection, database: Database, term: _Term, ids: Sequence[str]) -> dict[str, list[int]]:
    """Returns, for each session, the ids of its latest passages that have the term."""
    matches = select(passages.c.session, passages.c.id).where(term.condition).order_by(passages.c.seq.desc())
    if term.is_common:
        queries = [matches.where(passages.c.session == id).limit(CANDIDATES) for id in ids]
    else:
        # The concatenation keeps the planner from reading these sessions whole, instead of asking the index.
        queries = [matches.where(database.may_contain(term.text), (passages.c.session + "").in_(ids))]
    found = defaultdict(list)
    for query in queries:
        for session, id in connection.execute(query).all():
            found[session].append(id)
    return {session: latest[:CANDIDATES] for session, latest in found.items()}


def _hit(connection: Connection, home: Path, session: Session, candidates: Sequence[int], wanted: Sequence[str]) -> Hit:
    """Picks a snippet: preferably with the words side by side, then with most of them, then a late one."""
    best = max(
        connection.execute(select(passages).where(passages.c.id.in_(candidates))),
        key=lambda row: (
            wanted[0] in row.folded,
            sum(text in row.folded for text in wanted),
            row.seq,
            row.start >= 0,  # The event itself, before the file with its whole output.
            -abs(row.start),
        ),
    )
    event = None if best.seq == TITLE_SEQ else log.fetch(connection, session.id, [best.seq])[0].event
    first = max(best.start, 0)
    if event and best.start < 0:
        text = long_outputs.text_at(home, session.id, event, long_outputs.start_of(best.start)) or best.folded
    else:
        text = text_of(event) if event else session.title
    spans = (locate(text[first : first + LENGTH], each) for each in wanted)
    start, end = (first + place for place in next(filter(None, spans), (0, 0)))
    before = ("…" if start > BEFORE else "") + text[max(start - BEFORE, 0) : start]
    after = text[end : end + AFTER] + ("…" if end + AFTER < len(text) else "")
    return Hit(best.seq, _one_line(before).lstrip(), _one_line(text[start:end]), _one_line(after).rstrip())


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
