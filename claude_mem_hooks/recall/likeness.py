"""Whether two statements say the same, by their words alone.

In doubt they do not: a double can be merged later, but a fact taken for a repeat is lost.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from claude_mem_hooks.recall import tokens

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
_EMPHASIS = frozenset(
    map(
        tokens.stem,
        [
            "remember",
            "remind",
            "note",
            "said",
            "always",
            "记住",
            "记得",
            "注意",
            "提醒",
            "repo",
            "repository",
            "codebase",
        ],
    )
)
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
_LEAST_SHARED = 2
_RETELLING_OVERLAP = 0.5


@dataclass(frozen=True)
class Statement:
    words: frozenset[str]
    topic: frozenset[str]
    denied: frozenset[str]
    values: frozenset[str]
    names: frozenset[str]
    order: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str) -> "Statement":
        folded = re.sub(r" [成为](?=\s*\d)", "是", _FRAMING.sub(" ", tokens.fold(text)))
        lower = folded.lower()
        in_order = tokens.words(folded)
        words = frozenset([*in_order, *_TURNING.findall(lower)]) - _EMPHASIS
        tails = (_PIVOT.split(part, maxsplit=1)[1:] for part in _CLAUSE_BREAK.split(folded))
        return cls(
            words=words,
            topic=words - tokens.common_words() or words,
            denied=frozenset(word for tail in tails for word in tokens.words("".join(tail))),
            values=frozenset(tokens.stem("".join(found)) for found in _VALUE.findall(lower)),
            names=frozenset(map(str.lower, tokens.identifiers(folded))),
            order=tuple(w for w, count in Counter(in_order).items() if count == 1),
        )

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
    if not new.topic & old.topic or (len(shared) < _LEAST_SHARED and (novel or dropped)):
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
