"""Whether two statements say the same, by their words alone.

In doubt they do not: a double can be merged later, but a fact taken for a repeat is lost.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from claude_mem_hooks.text import tokens

Likeness = Literal["same", "adds", "differs", "other"]
# What follows one of these in its clause is the side that is turned down.
_PIVOT = re.compile(
    r"\b(?:not|no|never|without|cannot|avoid|dont|instead of|than|over|before|from)\b|n't\b"
    r"|不|别|没|勿|禁止|避免|而非",
    re.IGNORECASE,
)
_CLAUSE_BREAK = re.compile(r"[,;，；。\n]|\. ")
# Stop words for a search, yet they turn a statement round.
_TURNING = re.compile(r"\b(?:before|after|off|up|down|above|below|more|less)\b|[之以][前后上下]")
_STRESSING = "remember remind note said always 记住 记得 注意 提醒 repo repository codebase"
_EMPHASIS = frozenset(map(tokens.stem, _STRESSING.split()))
# These announce a statement, or name the number that it retires, and say nothing of its subject.
_FRAMING = re.compile(
    r"\b(?:from now on|going forward|(?:i|we)(?:'ve| have)? (?:decided|changed (?:my|our) minds?)"
    r"|now(?= \d))\b|^(?:以后|今后|从现在起)|我们?决定|必须(?=[是为])|改(?=[成为]\s*\d)"
    r"|(?:\b(?:instead of|rather than)|而不是|不再[用是])\s*\d[a-z\d.]*",
    re.IGNORECASE,
)
# A number that is a setting, as opposed to one that names the subject, as in "shard 2".
_VALUE = re.compile(
    r"(?:\b(?:is|are|be|to|at|of|every|most|least|after|port|version)|[=:为是成到]|端口)\s*(\d\w*)"
    r"|\b(\d+(?:[a-z]+|(?=\s?(?:[%秒分天次个条毫小]|sec|min|hour|day|week|times|[kmg]b|ms))))",
    re.ASCII,
)
# What is left of 改成 and 改为 before a number once the framing has gone.
_BECOMES = re.compile(r" [成为](?=\s*\d)")
_LEAST_SHARED = 2
_RETELLING_OVERLAP = 0.5


class Statement:
    """Most pairs are told apart by their words, so the rest is worked out when asked for."""

    def __init__(self, folded: str) -> None:
        self._text = folded
        self._in_order = tokens.words(folded)
        self.words = frozenset([*self._in_order, *_TURNING.findall(folded.lower())]) - _EMPHASIS

    @classmethod
    def of(cls, text: str) -> "Statement":
        return cls(_BECOMES.sub("是", _FRAMING.sub(" ", tokens.fold(text))))

    @cached_property
    def topic(self) -> frozenset[str]:
        return self.words - tokens.common_words() or self.words

    @cached_property
    def denied(self) -> frozenset[str]:
        tails = (_PIVOT.split(part, maxsplit=1)[1:] for part in _CLAUSE_BREAK.split(self._text))
        return frozenset(word for tail in tails for word in tokens.words("".join(tail)))

    @cached_property
    def values(self) -> frozenset[str]:
        found = _VALUE.findall(self._text.lower())
        return frozenset(tokens.stem("".join(groups)) for groups in found)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(map(str.lower, tokens.identifiers(self._text)))

    @property
    def order(self) -> list[str]:
        """The words that come once."""
        return [word for word, count in Counter(self._in_order).items() if count == 1]

    def overlap(self, other: "Statement") -> float:
        """The share of the shorter one's words that the other has too."""
        shared = len(self.words & other.words)
        return shared / min(len(self.words), len(other.words)) if shared else 0

    def retells(self, others: Iterable["Statement"]) -> bool:
        """A loose test, for where saying too little is the safe side."""
        return any(self.overlap(other) >= _RETELLING_OVERLAP for other in others)


def compare(new: Statement, old: Statement) -> Likeness:
    """Only a changed value or a negation `differs`. Any other word may name another subject."""
    novel, dropped = new.words - old.words, old.words - new.words
    shared = new.words & old.words
    if (len(shared) < _LEAST_SHARED and (novel or dropped)) or new.topic.isdisjoint(old.topic):
        return "other"
    if novel and dropped:
        one_value = (
            len(novel) == len(dropped) == 1 and novel <= new.values and dropped <= old.values
        )
        return "differs" if one_value else "other"
    close = len(novel) + len(dropped) <= len(shared)
    if shared & (new.denied ^ old.denied):
        return "differs" if close and not (novel | dropped) & (new.topic | old.topic) else "other"
    if not novel:
        return "other" if _swaps_roles(new, old) else "same"
    return "adds" if close and not novel & new.topic - new.values else "other"


def _swaps_roles(new: Statement, old: Statement) -> bool:
    """`A calls B` and `B calls A`: three words in reverse, which a moved phrase does not give."""
    place = {word: number for number, word in enumerate(old.order)}
    highest = middle = -1
    for number in (place[word] for word in new.order if word in place):
        if number < middle:
            return True
        highest, middle = (number, middle) if number > highest else (highest, number)
    return False
