"""Finding the existing cards that a conversation or a statement bears on."""

import time
from collections.abc import Sequence
from itertools import islice

from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.distill.notes import Relation
from claude_mem_hooks.search import query, ranking
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import Statement, compare
from claude_mem_hooks.transcripts.log import Logged

_MOST_SHOWN, _PER_TURN, _CANDIDATES = 20, 3, 8
_LEAST_OVERLAP = 0.5
_LONGEST_STATEMENT = 1200


def statement_of(card: Card) -> Statement:
    return Statement.of(f"{card.body[:_LONGEST_STATEMENT]}\n{card.title}")


def is_current(index: Index, stored: StoredCard) -> bool:
    return index.catalog.status(stored, time.time()) in ("active", "pending")


def may_bear_on(index: Index, card: Card, named: StoredCard) -> bool:
    """A model that names a card with nothing in common with its fact has slipped."""
    if named.card.type == "session" or not is_current(index, named):
        return False
    new, old = (Statement.of(" ".join([c.text, c.key, *c.cues])) for c in (card, named.card))
    return bool(new.words & old.words)


def nearest(index: Index, text: str, count: int) -> list[ranking.Hit]:
    """Single-fact cards that hold, or wait for approval."""
    hits = ranking.rank(index, query.parse(text), None, index.current(time.time()))
    return list(islice((hit for hit in hits if hit.stored.card.type != "session"), count))


def session_card(index: Index, session: str) -> StoredCard | None:
    cards = (stored for stored in index.catalog if stored.card.source == session)
    return next((f for f in cards if f.card.type == "session" and is_current(index, f)), None)


def for_the_model(index: Index, turns: Sequence[Logged]) -> list[StoredCard]:
    said = [logged.turn.text for logged in turns if logged.turn.kind in ("user", "assistant")]
    hits = [hit for text in said for hit in nearest(index, text, _PER_TURN)]
    cards = dict.fromkeys(hit.stored for hit in sorted(hits, key=lambda hit: -hit.odds))
    earlier = (session_card(index, session) for session in {logged.session for logged in turns})
    return [*filter(None, earlier), *islice(cards, _MOST_SHOWN)]


def relate(
    index: Index, card: Card, claimed: Relation, *, personal: bool
) -> tuple[Relation, StoredCard | None]:
    """How a card stands to those there are. `claimed` is what its own wording suggests."""
    hits = [
        hit
        for hit in nearest(index, card.text, _CANDIDATES)
        if hit.stored.store.is_personal == personal
        and hit.stored.card.scope in ("", card.scope)
        and len(hit.stored.card.body) < _LONGEST_STATEMENT
    ]
    if claimed not in ("doubts", "closes") and (found := _by_likeness(card, hits)):
        return found
    if claimed not in ("new", "repeats"):
        for hit in hits:
            may_be_meant = (hit.stored.card.type == "todo") == (claimed == "closes")
            if may_be_meant and _same_subject(card, hit):
                return claimed, hit.stored
    return "new", None


def _by_likeness(card: Card, hits: list[ranking.Hit]) -> tuple[Relation, StoredCard] | None:
    body, olds = Statement.of(card.body), [hit.stored for hit in hits]
    for old in olds:
        if compare(body, statement_of(old.card)) == "same":
            return "repeats", old
    for old in olds:
        likeness = compare(body, Statement.of(old.card.body))
        if likeness == "differs" or (likeness == "adds" and not old.card.is_protected):
            return "replaces", old
    return None


def _same_subject(card: Card, hit: ranking.Hit) -> bool:
    new, old = statement_of(card), statement_of(hit.stored.card)
    if new.names and old.names and not new.names & old.names and not old.topic & new.denied:
        return False
    own, other = new.topic - new.values - old.words, old.topic - old.values - new.words
    if new.values and old.values and own and other:  # two settings, each of a thing of its own
        return False
    overlapping = len(new.words & old.words) > 1 and new.overlap(old) >= _LEAST_OVERLAP
    return overlapping or hit.score >= 0.5
