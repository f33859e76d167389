"""Cues: the words with which a fact will be asked for again."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.choosing.passages import Passage
from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import Mark, marks_of
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, topic_of
from claude_mem_hooks.text.tokens import words

_CUE_LENGTH, _MOST_FILES = 120, 2
_ONE_SUBJECT = 8  # in so few exchanges, what seems a new subject is mostly a turn in the first
_ASKING = Mark.REQUEST | Mark.QUESTION | Mark.TROUBLE


def cues_for(passage: Passage, asked: list[str]) -> list[str]:
    """A remark on work seldom names what the work was. The files just changed do."""
    around = [*passage.exchange.before(), passage.exchange]
    edited = list(dict.fromkeys(path for exchange in around for path in exchange.edited))
    return [cue for cue in asked if cue not in passage.text] + edited[-_MOST_FILES:]


def ways_to_ask(exchanges: Sequence[Exchange]) -> dict[Exchange, list[str]]:
    """For each exchange, the words that opened its subject and the latest request."""
    found = {}
    first: list[Sentence] = []
    opening: list[Sentence] = []
    subject: set[str] = set()
    for exchange in exchanges:
        if not opening:
            opening = _opening(exchange)
            first = opening[:1] if len(exchanges) <= _ONE_SUBJECT else []
        elif _changes_subject(exchange, subject):
            opening, subject = _requests(exchange), set()
        subject |= topic_of(exchange.sentences)
        latest = [s for each in [exchange, *exchange.before()] for s in _requests(each)][:1]
        found[exchange] = list(dict.fromkeys(map(_cue, opening + latest + first)))
    return found


def _telling(exchange: Exchange) -> list[Sentence]:
    telling = [s for s in exchange.said if len(words(s.text)) >= 3 or s.values]
    if exchange.actions or any(sentence.seems_lasting for sentence in exchange.replies):
        return telling
    return [s for s in telling if not s.has(Mark.TOLD)]  # a fact of its own, and no way to ask


def _requests(exchange: Exchange) -> list[Sentence]:
    asking = (s for s in _telling(exchange) if s.has(_ASKING) and len(s.topic) + s.values >= 2)
    return [s for s in asking if not s.has(Mark.GENERAL | Mark.UNSOLVED)][:2]


def _opening(exchange: Exchange) -> list[Sentence]:
    """Of a first message, what asks for something or is taken up by the answer."""
    telling, answered = _telling(exchange), topic_of(exchange.replies)
    relevant = [s for s in telling if s.has(_ASKING) or s.values or s.topic & answered]
    return (relevant or telling)[:2]


def _changes_subject(exchange: Exchange, subject: set[str]) -> bool:
    asked, answered = topic_of(_requests(exchange)), topic_of(exchange.replies)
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
