"""The words with which the user opened each topic: how they will ask about it again."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import Mark
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence

_CUE_LENGTH = 120
_ASKING = Mark.REQUEST | Mark.QUESTION | Mark.TROUBLE


def cues_by_exchange(exchanges: Sequence[Exchange]) -> list[list[str]]:
    cues = []
    opening: list[Sentence] = []
    subject: set[str] = set()
    for exchange in exchanges:
        telling = [sentence for sentence in exchange.said if len(sentence.topic) >= 2]
        asking = [sentence for sentence in telling if sentence.has(_ASKING)][:2]
        if not opening:
            opening = _opening(telling, exchange)
        elif _changes_subject(asking, subject):
            opening, subject = asking, set()
        for sentence in exchange.said + exchange.replies:
            subject |= sentence.topic
        cues.append(list(dict.fromkeys(map(_cue, opening + asking[:1]))))
    return cues


def _opening(telling: list[Sentence], exchange: Exchange) -> list[Sentence]:
    """Of a first message, what asks for something or is taken up by the answer."""
    answered = {word for sentence in exchange.replies for word in sentence.topic}
    relevant = [s for s in telling if s.has(_ASKING) or s.values or s.topic & answered]
    return (relevant or telling)[:2]


def _changes_subject(asking: list[Sentence], subject: set[str]) -> bool:
    words = {word for sentence in asking for word in sentence.topic}
    return len(words) >= 3 and len(words & subject) < len(words) / 3


def _cue(sentence: Sentence) -> str:
    return prose.shorten(prose.bare(sentence.text), _CUE_LENGTH)
