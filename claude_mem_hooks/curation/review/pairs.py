"""Which cards are worth comparing. Each meets only a few others, so the time stays linear."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation.review.singles import active
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.likeness import Statement

Pair = tuple[Filed, Filed]  # the older, then the newer
LONGEST_COMPARED = 1500
RELATED = 0.25  # the share of two cards' words that is enough to ask a model
_RARE_WORDS, _MOST_MET_PER_CLUE = 4, 6


class Neighbours(NamedTuple):
    pair: Pair
    old: Statement
    new: Statement
    shared: float


def rival_claims(index: Index) -> Iterator[Pair]:
    """As when two teammates each supersede one card, and Git merges both without a word."""
    claims: dict[tuple[object, ...], list[Filed]] = defaultdict(list)
    catalog, now = index.catalog, time.time()
    claimants = [filed for filed in catalog if filed.card.key or filed.card.supersedes]
    named = {old for f in claimants if not f.shelf.is_pending for old in f.card.supersedes}
    for filed in sorted(claimants, key=_age):
        standing = catalog.standing(filed, now)
        is_unsettled = standing == "active" or (standing == "superseded" and filed.id not in named)
        if is_unsettled and filed.card.type != "session":
            for subject in _subjects(filed.card):
                claims[filed.shelf.is_personal, filed.card.scope, subject].append(filed)
    for *earlier, newest in claims.values():
        yield from ((older, newest) for older in earlier)


def _subjects(card: Card) -> list[tuple[str, str]]:
    named = [("card", old) for old in card.supersedes]
    return [*named, ("key", card.key)] if card.key else named


def neighbours(index: Index) -> Iterator[Neighbours]:
    """Cards with one title or text, or with many words in common."""
    statements = {
        filed: Statement.of(filed.card.body[:LONGEST_COMPARED] or filed.card.title)
        for filed in sorted(active(index), key=_age)
        if filed.card.type != "session"
    }
    for newer, met in _meetings(statements):
        new = statements[newer]
        for older in met:
            shared = _jaccard(statements[older], new)
            if shared >= RELATED or _are_namesakes(older, newer):
                yield Neighbours((older, newer), statements[older], new, shared)


def have_one_title(one: Filed, other: Filed) -> bool:
    """In one folder, since each service may well have its own `Deployment`."""
    title = one.card.title.casefold()
    return (
        bool(title)
        and title == other.card.title.casefold()
        and one.id.rpartition("/")[0] == other.id.rpartition("/")[0]
    )


def _are_namesakes(one: Filed, other: Filed) -> bool:
    """Cards of stop words alone share no word, even with one text."""
    is_one_text = one.card.body == other.card.body and one.card.title == other.card.title
    return is_one_text or have_one_title(one, other)


def _meetings(statements: dict[Filed, Statement]) -> Iterator[tuple[Filed, list[Filed]]]:
    """Each card, with the last few of its scope and bucket that share a clue with it."""
    frequency = Counter(word for statement in statements.values() for word in statement.topic)
    places: dict[object, dict[str, list[Filed]]] = defaultdict(lambda: defaultdict(list))
    for filed, statement in statements.items():
        holders = places[filed.card.scope, filed.shelf.is_personal, filed.bucket]
        met: list[Filed] = []
        for clue in _clues(filed.card, statement, frequency):
            met += holders[clue][-_MOST_MET_PER_CLUE:]
            holders[clue].append(filed)
        yield filed, list(dict.fromkeys(met))


def _clues(card: Card, statement: Statement, frequency: Counter[str]) -> list[str]:
    """Its title, its text, and the rarest words that another card has too."""
    shared = sorted((frequency[word], word) for word in statement.topic if frequency[word] > 1)
    clues = [card.title.casefold(), card.body, *(word for _, word in shared[:_RARE_WORDS])]
    return list(dict.fromkeys(filter(None, clues)))


def _jaccard(one: Statement, other: Statement) -> float:
    shared = len(one.words & other.words)
    return shared / (len(one.words) + len(other.words) - shared) if shared else 0


def _age(filed: Filed) -> tuple[float, str]:
    return filed.card.created, filed.id
