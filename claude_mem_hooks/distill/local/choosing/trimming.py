"""Cards are not a transcript: past a share of what was said, the weakest sentences go."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.choosing.passages import Passage
from claude_mem_hooks.distill.local.language.markers import Mark
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence
from claude_mem_hooks.text.tokens import identifiers

_SPARE_ODDS, _SPARE_NAME_ODDS = -1.8, -2.5
_LARGEST_SHARE = 0.7
_CARD_COST = 35  # the characters of its link in the session's card


def trim(passages: Sequence[Passage], exchanges: Sequence[Exchange]) -> None:
    if len(exchanges) < 2 or not any(exchange.actions for exchange in exchanges):
        return
    kept = [(sentence, passage) for passage in passages for sentence in passage.sentences]
    said = sum(len(sentence.text) for exchange in exchanges for sentence in exchange.sentences)
    excess = sum(len(s.text) for s, _ in kept) + _CARD_COST * len(passages) - _LARGEST_SHARE * said
    for sentence, passage in sorted(kept, key=lambda pair: pair[0].odds):
        if excess > 0 and _is_weak(sentence, passage) and not _is_needed(sentence, passage):
            passage.sentences.remove(sentence)
            excess -= len(sentence.text) + _CARD_COST * (not passage.sentences)


def _is_weak(sentence: Sentence, passage: Passage) -> bool:
    if not sentence.by_user:
        return sentence.odds < (_SPARE_NAME_ODDS if identifiers(sentence.text) else _SPARE_ODDS)
    # The session's opening stays on the card as a cue, so it is sooner spared from the text.
    return sentence.odds < (0 if passage.exchange.is_first else _SPARE_ODDS)


def _is_needed(sentence: Sentence, passage: Passage) -> bool:
    if passage.is_agreed or sentence.is_meant or sentence.has(Mark.QUALIFIER | Mark.CAUSE):
        return True
    following = passage.sentences[passage.sentences.index(sentence) + 1 :][:1]
    return any(s.turn == sentence.turn and s.has(Mark.ANAPHOR | Mark.QUALIFIER) for s in following)
