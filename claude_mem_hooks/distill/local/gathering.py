"""Making passages whole: one card for one matter, so that a fix is recalled with its cause."""

from collections.abc import Sequence
from itertools import pairwise

from claude_mem_hooks.distill.local.assistant_side import is_lengthy
from claude_mem_hooks.distill.local.markers import LASTING, Mark
from claude_mem_hooks.distill.local.passages import Passage
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence
from claude_mem_hooks.recall.tokens import identifiers

_PERSONAL = Mark.PREFERENCE | Mark.REPLY_STYLE
# Each of these is filed, closed or reviewed by itself.
_APART = Mark.OPEN | _PERSONAL | Mark.FINISHED | Mark.DOUBT | Mark.HEDGE
_NO_NEIGHBOUR = (
    _APART
    | Mark.QUESTION
    | Mark.NARRATION
    | Mark.RETRACTION
    | Mark.RELAYED
    | Mark.STATUS
    | Mark.RULE
)
_NEIGHBOURS_ODDS, _SPARE_ODDS, _SPARE_NAME_ODDS = -2.5, -1.8, -2.5
_LARGEST_SHARE, _CARD_COST = 0.7, 35  # the cost is that of its link, in characters


def gathered(
    passages: Sequence[Passage], exchanges: Sequence[Exchange], length: int
) -> list[Passage]:
    """Best first."""
    wholes: list[Passage] = []
    for passage in sorted(passages, key=lambda passage: passage.sentences[0].turn):
        acted = bool(exchanges[passage.exchange].actions)
        leads = (p for p in reversed(wholes[-2:]) if _goes_on(p, passage, length, acted=acted))
        if lead := next(leads, None):
            lead.sentences += passage.sentences
            lead.sentences.sort(key=lambda sentence: sentence.turn)
            lead.rejected += passage.rejected
            lead.score = max(lead.score, passage.score)
        else:
            wholes.append(passage)
    taken = {sentence for passage in wholes for sentence in passage.sentences}
    for passage in wholes:
        if not is_lengthy(exchanges[passage.exchange]) and not passage.marks & _PERSONAL:
            _add_neighbours(passage, exchanges, taken, length)
    _trim(wholes, exchanges)
    return sorted((p for p in wholes if p.sentences), key=lambda passage: -passage.score)


def _trim(passages: list[Passage], exchanges: Sequence[Exchange]) -> None:
    """Cards are not a transcript: past a share of what was said, the weakest sentences go."""
    if not any(exchange.actions for exchange in exchanges) or len(exchanges) < 2:
        return
    kept = [(sentence, passage) for passage in passages for sentence in passage.sentences]
    said = sum(len(s.text) for exchange in exchanges for s in exchange.said + exchange.replies)
    excess = sum(len(s.text) for s, _ in kept) + _CARD_COST * len(passages) - _LARGEST_SHARE * said
    for sentence, passage in sorted(kept, key=lambda pair: pair[0].lasting):
        if excess > 0 and _is_spare(sentence, passage):
            passage.sentences.remove(sentence)
            excess -= len(sentence.text) + _CARD_COST * (not passage.sentences)


def _is_spare(sentence: Sentence, passage: Passage) -> bool:
    if (
        sentence.is_meant
        or sentence.has(Mark.QUALIFIER | Mark.CAUSE)
        or passage.question
        or passage.adopted
    ):
        return False
    following = passage.sentences[passage.sentences.index(sentence) + 1 :][:1]
    if any(s.turn == sentence.turn and s.has(Mark.ANAPHOR | Mark.QUALIFIER) for s in following):
        return False
    if sentence.by_user:
        return sentence.lasting < (0 if passage.exchange == 0 else _SPARE_ODDS)  # 0: it is a cue
    return sentence.lasting < (_SPARE_NAME_ODDS if identifiers(sentence.text) else _SPARE_ODDS)


def _add_neighbours(
    passage: Passage, exchanges: Sequence[Exchange], taken: set[Sentence], length: int
) -> None:
    """A sentence too slight for a card often names what the one next to it is about."""
    for exchange in exchanges[passage.exchange : passage.exchange + 2]:
        for pair in pairwise(exchange.said + exchange.replies):
            for after, (kept, other) in enumerate([pair[::-1], pair]):
                if kept not in passage.sentences or other in taken or not _adds_to(kept, other):
                    continue
                if len(passage.text) + len(other.text) + 2 < length:
                    passage.sentences.insert(passage.sentences.index(kept) + after, other)
                    taken.add(other)


def _adds_to(kept: Sentence, other: Sentence) -> bool:
    if (kept.turn, kept.line) != (other.turn, other.line) or other.has(_NO_NEIGHBOUR):
        return False
    if not other.by_user and other.has(Mark.PROPOSAL | Mark.REQUEST | Mark.ORDER):
        return False
    if other.by_user and not (other.values or other.echoed or other.seems_lasting):
        return False
    return bool(other.topic) and other.lasting > _NEIGHBOURS_ODDS


def _goes_on(lead: Passage, passage: Passage, length: int, *, acted: bool) -> bool:
    if (lead.marks | passage.marks) & (_APART | Mark.RELAYED) or passage.question:
        return False
    if len(lead.text) + len(passage.text) >= length:
        return False
    distance, shared = passage.exchange - lead.exchange, len(lead.topic & passage.topic)
    if passage.by_user:  # their rule must not be filed as someone else's finding
        if passage.marks & LASTING:
            return False
        if lead.by_user:
            return distance == 0 and acted and Mark.RULE not in lead.marks
        return distance == 1 and shared > 0
    if lead.by_user and lead.marks & (Mark.RULE | Mark.CONVENTION):
        return distance == 0 and passage.is_report and Mark.RULE not in passage.marks
    return distance == 0 or (
        distance == 1 and (shared > 0 or passage.is_report or not lead.by_user)
    )
