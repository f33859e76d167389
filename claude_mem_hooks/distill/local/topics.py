"""The words with which the user opened each topic: how they will ask about it again."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import Mark, marks_of
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence
from claude_mem_hooks.recall.tokens import words

_CUE_LENGTH = 120
_ONE_SUBJECT = 8  # in so few exchanges, what seems a new subject is mostly a turn in the first
_ASKING = Mark.REQUEST | Mark.QUESTION | Mark.TROUBLE


def cues_by_exchange(exchanges: Sequence[Exchange]) -> list[list[str]]:
    cues = []
    opening: list[Sentence] = []
    first: list[Sentence] = []
    subject: set[str] = set()
    asked_before: list[Sentence] = []
    for exchange in exchanges:
        telling = [s for s in exchange.said if len(words(s.text)) >= 3 or s.values]
        if not exchange.actions and not any(s.seems_lasting for s in exchange.replies):
            # A plain statement is a fact of its own, and no way to ask.
            telling = [sentence for sentence in telling if not sentence.has(Mark.TOLD)]
        asking = [s for s in telling if _asks(s) and len(s.topic) + s.values >= 2][:2]
        if not opening:
            opening = _opening(telling, exchange)
            first = opening[:1] if len(exchanges) <= _ONE_SUBJECT else []
        elif _changes_subject(asking, exchange, subject):
            opening, subject = asking, set()
        for sentence in exchange.said + exchange.replies:
            subject |= sentence.topic
        cues.append(list(dict.fromkeys(map(_cue, opening + (asking or asked_before)[:1] + first))))
        asked_before = asking
    return cues


def _asks(sentence: Sentence) -> bool:
    return sentence.has(_ASKING) and not sentence.has(Mark.GENERAL | Mark.UNSOLVED)


def _opening(telling: list[Sentence], exchange: Exchange) -> list[Sentence]:
    """Of a first message, what asks for something or is taken up by the answer."""
    answered = {word for sentence in exchange.replies for word in sentence.topic}
    relevant = [s for s in telling if s.has(_ASKING) or s.values or s.topic & answered]
    return (relevant or telling)[:2]


def _changes_subject(asking: list[Sentence], exchange: Exchange, subject: set[str]) -> bool:
    asked = {word for sentence in asking for word in sentence.topic}
    answered = {word for sentence in exchange.replies for word in sentence.topic}
    if len(asked) >= 8:
        return True  # a request that long says what it is about
    return len(asked) >= 3 and not asked & subject and len(answered & subject) <= len(answered) / 4


def _cue(sentence: Sentence) -> str:
    clauses = prose.split_clauses(sentence.text)
    while len(clauses) > 1 and _is_afterthought(clauses[-1], sentence):
        clauses.pop()
    return prose.shorten(prose.bare("".join(clauses)), _CUE_LENGTH)


def _is_afterthought(clause: str, sentence: Sentence) -> bool:
    """It neither names anything nor complains, and nothing else in the session takes it up."""
    if prose.width(sentence.text) - prose.width(clause) < 30 or prose.values_in(clause):
        return False
    return Mark.TROUBLE not in marks_of(clause) and not sentence.echoed.intersection(words(clause))
