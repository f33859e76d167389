"""Which cards are worth comparing. Each meets only a few others, so the time stays linear."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.review.singles import active
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import Statement, closeness

Pair = tuple[StoredCard, StoredCard]  # the older, then the newer
RELATED = 0.25  # the share of two cards' words that is enough to ask a model
_RARE_WORDS, _MOST_MET_PER_CLUE = 4, 6


class Neighbours(NamedTuple):
    pair: Pair
    shared: float


def rival_claims(index: Index) -> Iterator[Pair]:
    """As when two teammates each supersede one card, and Git merges both without a word."""
    claims: dict[tuple[object, ...], list[StoredCard]] = defaultdict(list)
    catalog, now = index.catalog, time.time()
    claimants = [stored for stored in catalog if stored.card.key or stored.card.supersedes]
    named = {old for f in claimants if not f.store.is_pending for old in f.card.supersedes}
    for stored in sorted(claimants, key=_age):
        status = catalog.status(stored, now)
        is_unsettled = status == "active" or (status == "superseded" and stored.id not in named)
        if is_unsettled and stored.card.type != "session":
            for subject in _subjects(stored.card):
                claims[stored.store.is_personal, stored.card.scope, subject].append(stored)
    for *earlier, newest in claims.values():
        yield from ((older, newest) for older in earlier)


def _subjects(card: Card) -> list[tuple[str, str]]:
    named = [("card", old) for old in card.supersedes]
    return [*named, ("key", card.key)] if card.key else named


def neighbours(index: Index) -> Iterator[Neighbours]:
    """Cards with one title or text, or with many words in common."""
    statements = {
        stored: Statement(stored.card.body or stored.card.title)
        for stored in sorted(active(index), key=_age)
        if stored.card.type != "session"
    }
    for newer, met in _meetings(statements):
        new = statements[newer]
        for older in met:
            shared = closeness(statements[older], new)
            if shared >= RELATED or _are_namesakes(older, newer):
                yield Neighbours((older, newer), shared)


def have_one_title(one: StoredCard, other: StoredCard) -> bool:
    """In one folder, since each service may well have its own `Deployment`."""
    title = one.card.title.casefold()
    return (
        bool(title)
        and title == other.card.title.casefold()
        and one.id.rpartition("/")[0] == other.id.rpartition("/")[0]
    )


def _are_namesakes(one: StoredCard, other: StoredCard) -> bool:
    """Cards of stop words alone share no word, even with one text."""
    is_one_text = one.card.body == other.card.body and one.card.title == other.card.title
    return is_one_text or have_one_title(one, other)


def _meetings(
    statements: dict[StoredCard, Statement],
) -> Iterator[tuple[StoredCard, list[StoredCard]]]:
    """Each card, with the last few of its scope and bucket that share a clue with it."""
    frequency = Counter(word for statement in statements.values() for word in statement.concepts)
    places: dict[object, dict[str, list[StoredCard]]] = defaultdict(lambda: defaultdict(list))
    for stored, statement in statements.items():
        holders = places[stored.card.scope, stored.store.is_personal, stored.bucket]
        met: list[StoredCard] = []
        for clue in _clues(stored.card, statement, frequency):
            met += holders[clue][-_MOST_MET_PER_CLUE:]
            holders[clue].append(stored)
        yield stored, list(dict.fromkeys(met))


def _clues(card: Card, statement: Statement, frequency: Counter[str]) -> list[str]:
    """Its title, its text, and the rarest words that another card has too."""
    shared = sorted((frequency[word], word) for word in statement.concepts if frequency[word] > 1)
    clues = [card.title.casefold(), card.body, *(word for _, word in shared[:_RARE_WORDS])]
    return list(dict.fromkeys(filter(None, clues)))


def _age(stored: StoredCard) -> tuple[float, str]:
    return stored.card.created, stored.id
