"""The cards nearest to a query, by keywords and by meaning, each with its evidence."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search import gate, query
from claude_mem_hooks.search.bm25 import KeywordMatch, Scores
from claude_mem_hooks.search.entry import Passage
from claude_mem_hooks.search.index import Index, Mask, Vector
from claude_mem_hooks.search.query import Query, plain_words

# What counts is how far a card leads the field of the nearest cards. A plan is near every card of
# its project and a short question is near none, so nearness itself says little.
Embed = Callable[[], Vector]  # gives a query's vector, once it is ready

_KEYWORD_SHARE, _SESSION_SHARE = 0.7, 0.3  # beside the cosine
_COSINE_PER_KEYWORD = 0.6  # for a card that waits for its vector
_FIELD = 40  # cards
_PHRASES_IN_A_QUOTE = 2
_MOST_PASSAGES = 4


@dataclass(frozen=True)
class _Prior:
    """A small store's field is filled up with unrelated cards, which are about this near."""

    mean: float
    deviation: float
    noise: float  # a lead smaller than this means nothing, however even the field is


_HYBRID, _KEYWORDS_ONLY = _Prior(0.14, 0.12, 0.05), _Prior(0.035, 0.055, 0.1)
# That is for a short first question. More words, the session's too, bring every card nearer.
_SHORT_QUESTION, _LENGTH_POWER, _IN_A_SESSION = 8, 0.2, 1.3


@dataclass(frozen=True)
class Hit:
    stored: StoredCard
    passages: tuple[Passage, ...]  # the nearest first
    evidence: gate.Evidence | None = None  # None when a rule chose it, such as being pinned
    odds: float = math.inf  # that it should be given in full

    @property
    def score(self) -> float:
        return gate.score(self.odds)


def whole(index: Index, stored: StoredCard) -> Hit:
    rows = index.rows_of[stored.id][:_MOST_PASSAGES]
    return Hit(stored, tuple(index.passages[row] for row in rows))


class Ranking:
    """Iterates over hits, nearest first. `among` marks the rows that may be returned."""

    def __init__(
        self,
        index: Index,
        query: Query,
        among: Mask,
        embed: Embed | None = None,
        session: Scores | None = None,
    ) -> None:
        self._index, self.query, self.has_history = index, query, session is not None
        self._words = KeywordMatch(index, query, among)
        vector = embed() if embed else None  # last, as another thread may still be at it
        self._session = np.zeros(len(among)) if session is None else session
        self._embedded = index.space.filled[: len(among)] & among & (vector is not None)
        self.by_meaning = bool(self._embedded.any())
        keywords = self._words.scores
        self._nearness = _KEYWORD_SHARE * keywords + _SESSION_SHARE * self._session
        self._specific = 0.0
        if vector is not None and self.by_meaning:
            self._specific = gate.specificity(vector)
            self._meaning = index.space.cosines(vector, len(among))
            self._nearness += np.where(
                self._embedded, self._meaning, _COSINE_PER_KEYWORD * keywords
            )
        self._mean, self._deviation = self._field(among)
        self._is_match = self._embedded | (keywords > 0)

    def __iter__(self) -> Iterator[Hit]:
        waiting = np.where(self._is_match, self._nearness, -np.inf)
        while waiting.size and waiting[row := int(waiting.argmax())] > -np.inf:
            stored = self._index.owners[row]
            assert stored
            yield self.hit(stored)
            rows = self._index.rows_of[stored.id]
            waiting[rows.start : rows.stop] = -np.inf

    def hit(self, stored: StoredCard) -> Hit:
        rows = sorted(self._index.rows_of[stored.id], key=lambda row: -self._nearness[row])
        row, passages = rows[0], [self._index.passages[row] for row in rows[:_MOST_PASSAGES]]
        evidence = gate.Evidence(
            keywords=float(self._words.scores[row]),
            meaning=float(self._meaning[row]) if self._embedded[row] else None,
            session=float(self._session[row]),
            field=self._mean,
            lead=(float(self._nearness[row]) - self._mean) / self._deviation,
            specific=self._specific,
            identifier=self._words.identifier(row),
            error_line=_quoted_share(self.query, stored, passages[0]),
        )
        odds = gate.log_odds("full", evidence, self.by_meaning)
        return Hit(stored, tuple(passages), evidence, odds)

    def _field(self, among: Mask) -> tuple[float, float]:
        """The mean and the deviation of the nearest cards. A long card counts once."""
        prior, firsts = _HYBRID if self.by_meaning else _KEYWORDS_ONLY, self._index.first_rows
        field = self._nearness
        if len(firsts) < len(field):
            field = np.maximum.reduceat(field, firsts)
        field = field[among[firsts]]
        if len(field) > _FIELD:
            field = np.partition(field, -_FIELD)[-_FIELD:]
        unseen = _FIELD - len(field)
        scale = max(self.query.length / _SHORT_QUESTION, 1) ** _LENGTH_POWER
        scale *= _IN_A_SESSION if self.has_history else 1
        mean = (float(field.sum()) + unseen * scale * prior.mean) / _FIELD
        squares = float(field @ field) + unseen * scale**2 * (prior.mean**2 + prior.deviation**2)
        return mean, math.sqrt(max(squares / _FIELD - mean**2, 0) + prior.noise**2)


def _quoted_share(query: Query, stored: StoredCard, passage: Passage) -> float:
    """Up to 1, as the passage quotes one of the query's error lines."""
    if not query.phrases:
        return 0.0
    text = f"{stored.card.title}\n{stored.card.body[passage.start : passage.end]}"
    words = f" {' '.join(plain_words(text))} "
    return min(sum(phrase in words for phrase in query.phrases) / _PHRASES_IN_A_QUOTE, 1.0)


def nearest_cards(index: Index, text: str, count: int = 12) -> list[StoredCard]:
    """By keywords, among the cards that are active or pending. Summaries are left out."""
    hits = Ranking(index, query.parse(text), index.current(time.time()) & ~index.summary_rows)
    return [hit.stored for hit in islice(hits, count)]
