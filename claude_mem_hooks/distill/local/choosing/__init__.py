"""Step 2: the passages of a session that are worth a card."""

from collections.abc import Iterable, Sequence

from claude_mem_hooks.distill.local.choosing import joining
from claude_mem_hooks.distill.local.choosing.assistant_side import (
    adopted_proposals,
    assistant_passages,
)
from claude_mem_hooks.distill.local.choosing.overturning import is_disproved, still_holding
from claude_mem_hooks.distill.local.choosing.passages import WORTH_A_CARD, Passage
from claude_mem_hooks.distill.local.choosing.trimming import trim
from claude_mem_hooks.distill.local.choosing.user_side import user_passages
from claude_mem_hooks.distill.local.language.markers import REASONED, Mark
from claude_mem_hooks.distill.local.reading.exchanges import Exchange

_CANDIDATES = 40  # comparing passages is quadratic, so only the best are compared
_REPEATED_SHARE = 0.6


def best_passages(exchanges: Sequence[Exchange], length: int) -> list[Passage]:
    """Best first, with nothing that was taken back and nothing twice."""
    worthy = [p for p in _scored_passages(exchanges, length) if p.score >= WORTH_A_CARD]
    if not any(map(_deserves_a_card_alone, worthy)):
        return []
    holding = still_holding(_best_first(worthy)[:_CANDIDATES])
    passages = joining.by_matter(_distinct(holding), length)
    trim(passages, exchanges)
    return _best_first(passage for passage in passages if passage.sentences)


def _scored_passages(exchanges: Sequence[Exchange], length: int) -> list[Passage]:
    found: list[Passage] = []
    for exchange in exchanges:
        said = [*user_passages(exchange, length), *adopted_proposals(exchange)]
        replies = [p for p in assistant_passages(exchange, length) if not is_disproved(p)]
        if exchange.has_long_answer:  # it has a line about everything: none is the answer
            found += said + replies
        else:
            found += joining.with_answers(said, replies, found[-1:], length)
    return found


def _deserves_a_card_alone(passage: Passage) -> bool:
    """Without one such passage the session was routine, and leaves nothing."""
    own, exchange = passage.own_sentences, passage.exchange
    if passage.is_agreed or any(sentence.is_meant for sentence in own):
        return True
    if passage.by_user:
        is_stated = exchange.correction or passage.has(Mark.TOLD | REASONED)
        return is_stated or any(s.odds > 0 or s.values for s in own)
    if passage.is_report and not passage.has(REASONED | Mark.OPEN):
        return False
    return bool(exchange.actions) or exchange.is_first or any(s.seems_lasting for s in own)


def _best_first(passages: Iterable[Passage]) -> list[Passage]:
    return sorted(passages, key=lambda passage: -passage.score)


def _distinct(ranked: list[Passage]) -> list[Passage]:
    kept: list[Passage] = []
    for passage in ranked:
        topic = passage.topic
        # Two plain statements may differ in one word: staging's port, and production's.
        share = 1.0 if passage.has(Mark.TOLD) else _REPEATED_SHARE
        if all(len(topic & other.topic) < share * len(topic) for other in kept):
            kept.append(passage)
    return kept
