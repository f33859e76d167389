"""A sentence, and what is known of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import LASTING, NONE, Mark

_LASTING_ODDS, _TIED_LASTING_ODDS, _PASSING_ODDS = 0.0, -1.0, -3.0


@dataclass(eq=False)
class Sentence:
    quote: str  # as it stands in the turn
    text: str
    turn: int
    line: int
    by_user: bool
    listed: bool
    marks: Mark
    topic: frozenset[str]
    echoed: frozenset[str]  # those of its topic words that other turns use
    values: int  # how many names and numbers it gives
    odds: float = 0.0  # of lasting, in log-odds: see learned.py

    def has(self, any_of: Mark) -> bool:
        return bool(self.marks.value & any_of.value)

    @property
    def is_meant(self) -> bool:
        """Plainly worded as lasting, which the learned odds never overrule."""
        if self.by_user:
            return self.has(LASTING | Mark.REPLY_STYLE | Mark.QUALIFIER)
        return self.has(Mark.DIAGNOSIS)

    @property
    def seems_lasting(self) -> bool:
        is_tied_to_work = self.values or self.echoed or self.has(Mark.TEAM)
        is_chat = self.has(Mark.ASIDE | Mark.DAILY_LIFE | Mark.CHAT) and not is_tied_to_work
        bar = _TIED_LASTING_ODDS if self.by_user and is_tied_to_work else _LASTING_ODDS
        return len(self.topic) >= 2 and not is_chat and self.odds > bar

    @property
    def seems_passing(self) -> bool:
        return self.odds < _PASSING_ODDS and not self.is_meant


def marks_in(sentences: Iterable[Sentence]) -> Mark:
    return reduce(or_, (sentence.marks for sentence in sentences), NONE)


def topic_of(sentences: Iterable[Sentence]) -> frozenset[str]:
    return frozenset(word for sentence in sentences for word in sentence.topic)


def width_of(sentences: Iterable[Sentence]) -> int:
    return sum(prose.width(sentence.text) for sentence in sentences)
