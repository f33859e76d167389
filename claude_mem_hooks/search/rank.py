"""The cards nearest to a query, by keywords and by meaning, and how sure we are of each.

A plan is near every card of its project and a short question is near none, so nearness itself
says little. What counts is how far a card leads the field: the 40 nearest cards. That lead and
other evidence are weighed into log-odds, with weights that `benchmarks/fit_gate.py` fits.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search.bm25 import KeywordMatch, Mask, Scores
from claude_mem_hooks.search.embedding import Vector
from claude_mem_hooks.search.entries import Passage
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.query import Query, parse, plain_words

Embed = Callable[[], Vector]  # waits for a query's vector
# Inject it in full for a prompt? Name it for a prompt? Inject it in full at a tool call?
Decision = Literal["full", "named", "action"]
Weights = dict[Decision, dict[str, float]]  # by the name of the evidence, and `bias`

_KEYWORD_SHARE, _SESSION_SHARE = 0.7, 0.3  # of nearness, beside the cosine
_COSINE_PER_KEYWORD = 0.6  # an estimate, for a card that has no vector yet
_FIELD = 40  # cards
_PHRASES_IN_A_QUOTE = 2
_MOST_PASSAGES = 4


class _Prior(NamedTuple):
    """The nearness of unrelated cards, which fill up the field of a small store."""

    mean: float
    deviation: float
    noise: float  # a lead smaller than this means nothing, however even the field is


_HYBRID, _KEYWORDS_ONLY = _Prior(0.14, 0.12, 0.05), _Prior(0.035, 0.055, 0.1)
# The priors are for a short first question. More words, the session's too, bring all cards nearer.
_SHORT_QUESTION, _LENGTH_POWER, _IN_A_SESSION = 8, 0.2, 1.3


class Evidence(msgspec.Struct):
    keywords: float  # BM25, scaled by the prompt's length
    meaning: float | None  # cosine, apart from what all prompts or all cards here share
    session: float  # as `keywords`, for the previous prompt and answer
    field: float  # the mean nearness of the 40 nearest cards, by those three
    lead: float  # standard deviations by which the card is ahead of that field
    specific: float  # -1 for chatter and chores, up to 1 for a question about the project
    identifier: float  # up to 1 when the card has a rare name from the prompt
    error_line: float  # 1 when the card quotes an error line


class ActionEvidence(msgspec.Struct):
    lead: float  # for the current prompt or plan, or for an error that the card quotes
    action: float  # as `keywords`, for the command and its errors, or for the edit
    when: float  # 1 when the card lists this command or file under `when`
    error_line: float


class Calibration(msgspec.Struct, dict=True):
    hybrid: Weights
    keywords_only: Weights
    mean_prompt: list[float]
    classifier: list[float]  # logistic regression that tells specific prompts from everyday ones
    classifier_bias: float

    @cached_property
    def arrays(self) -> Vector:
        return np.array([self.mean_prompt, self.classifier], np.float32)


@cache
def calibration() -> Calibration:
    data = files("claude_mem_hooks.search").joinpath("calibration.json").read_bytes()
    return msgspec.json.decode(data, type=Calibration)


def log_odds(decision: Decision, evidence: Evidence | ActionEvidence, by_meaning: bool) -> float:
    """Each decision's bias puts its default threshold at 0."""
    weights = (calibration().hybrid if by_meaning else calibration().keywords_only)[decision]
    return sum(
        weight if name == "bias" else weight * (getattr(evidence, name) or 0)
        for name, weight in weights.items()
    )


def score(odds: float) -> float:
    """From 0 to 1. The log-odds are halved, so that strong cards do not all round to 1."""
    return (1 + math.tanh(odds / 4)) / 2


@dataclass(frozen=True)
class Hit:
    stored: StoredCard
    passages: tuple[Passage, ...]  # the nearest first
    evidence: Evidence | None = None  # None when a rule chose the card, such as being pinned
    odds: float = math.inf  # that it should be injected in full

    @classmethod
    def by_rule(cls, index: Index, stored: StoredCard) -> "Hit":
        rows = index.rows_of[stored.id][:_MOST_PASSAGES]
        return cls(stored, tuple(index.passages[row] for row in rows))

    @property
    def score(self) -> float:
        return score(self.odds)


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
        self._keywords = KeywordMatch(index.postings, query, among)
        self._session = np.zeros(len(among)) if session is None else session
        self._nearness = _KEYWORD_SHARE * self._keywords.scores + _SESSION_SHARE * self._session
        self._embedded = index.vectors.filled & among & (embed is not None)
        self.by_meaning = bool(self._embedded.any())
        self._specific = 0.0
        if embed and self.by_meaning:
            self._add_meaning(embed())  # last, as another thread may still be making the vector
        self._mean, self._deviation = self._field(among)

    def __iter__(self) -> Iterator[Hit]:
        waiting = np.where(self._embedded | (self._keywords.scores > 0), self._nearness, -np.inf)
        while waiting.size and waiting[row := int(waiting.argmax())] > -np.inf:
            stored = self._index.owners[row]
            assert stored
            yield self.hit(stored)
            rows = self._index.rows_of[stored.id]
            waiting[rows.start : rows.stop] = -np.inf

    def hit(self, stored: StoredCard) -> Hit:
        rows = sorted(self._index.rows_of[stored.id], key=lambda row: -self._nearness[row])
        row, passages = rows[0], [self._index.passages[row] for row in rows[:_MOST_PASSAGES]]
        evidence = Evidence(
            keywords=float(self._keywords.scores[row]),
            meaning=float(self._cosines[row]) if self._embedded[row] else None,
            session=float(self._session[row]),
            field=self._mean,
            lead=(float(self._nearness[row]) - self._mean) / self._deviation,
            specific=self._specific,
            identifier=self._keywords.identifier(row),
            error_line=_quoted_share(self.query, stored, passages[0]),
        )
        return Hit(stored, tuple(passages), evidence, log_odds("full", evidence, self.by_meaning))

    def _add_meaning(self, vector: Vector) -> None:
        mean_prompt, classifier = calibration().arrays
        # Bounded, so that strong evidence still finds a card that is about a chore.
        self._specific = math.tanh((float(vector @ classifier) + calibration().classifier_bias) / 2)
        self._cosines = self._index.vectors.cosines(vector, mean_prompt)
        estimates = _COSINE_PER_KEYWORD * self._keywords.scores
        self._nearness += np.where(self._embedded, self._cosines, estimates)

    def _field(self, among: Mask) -> tuple[float, float]:
        """The mean and the deviation of the nearest cards. A card counts by its best passage."""
        field, firsts = self._nearness, self._index.first_rows
        if len(firsts) < len(field):
            field = np.maximum.reduceat(field, firsts)
        field = field[among[firsts]]
        if len(field) > _FIELD:
            field = np.partition(field, -_FIELD)[-_FIELD:]
        prior, unseen = _HYBRID if self.by_meaning else _KEYWORDS_ONLY, _FIELD - len(field)
        scale = max(self.query.length / _SHORT_QUESTION, 1) ** _LENGTH_POWER
        scale *= _IN_A_SESSION if self.has_history else 1
        mean = (float(field.sum()) + unseen * scale * prior.mean) / _FIELD
        squares = float(field @ field) + unseen * scale**2 * (prior.mean**2 + prior.deviation**2)
        return mean, math.sqrt(max(squares / _FIELD - mean**2, 0) + prior.noise**2)


def _quoted_share(query: Query, stored: StoredCard, passage: Passage) -> float:
    """Up to 1: how much of the query's error lines the passage quotes."""
    if not query.phrases:
        return 0.0
    text = f"{stored.card.title}\n{stored.card.body[passage.start : passage.end]}"
    words = f" {' '.join(plain_words(text))} "
    return min(sum(phrase in words for phrase in query.phrases) / _PHRASES_IN_A_QUOTE, 1.0)


def nearest_cards(index: Index, text: str, count: int = 12) -> list[StoredCard]:
    """The active or pending cards that share most keywords with a text, without summaries."""
    among = (index.recallable(time.time()) | index.pending()) & ~index.is_summary
    return [hit.stored for hit in islice(Ranking(index, parse(text), among), count)]
