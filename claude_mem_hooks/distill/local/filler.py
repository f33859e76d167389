"""Trimming interjections, asides and labels off a sentence."""

import re
from collections import Counter

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import LASTING, Mark, marks_of
from claude_mem_hooks.recall.tokens import fold, topic_words

_SIGNING_OFF = Mark.STATUS | Mark.NARRATION
_INTERJECTION = re.compile(
    r"""(?:ok(?:ay)?|k|oh|ah|h+m+|ha|u[hm]|yes|yeah|yep|no|nope|nah|right|well|wait|whoa|oof|btw
    |also|and|good|great|nice|cool|fine|perfect|excellent|sure|done|actually|anyway|alright|hey|hi
    |understood|noted|got\ it|found\ it|there\ it\ is|makes\ sense|by\ the\ way|fair\ enough
    |never\ mind|forget\ it|one\ more\ thing)\b
    |可以了?|那?不对|那?不行啦?|算了|等等|另外|还有|明白了?|收到|那个|找到了|对上了
    |[嗯哦噢啊哎唉呃额行好对哈]的?了?|\W""",
    re.VERBOSE | re.IGNORECASE,
)
_LABEL = re.compile(r"[^:：]{1,24}(?::\** |：)")
_OPENER = re.compile(
    r"(?:(?:btw|also|and|oh|ok|hmm|actually|so(?= (?:the|we|i|there|this)\b)),? "
    r"|对了|對了|哦)+",
    re.IGNORECASE,
)


def without_filler(sentence: str, spread: Counter[str], by_user: bool) -> str:
    """Only the ends are trimmed, so that what is left can be quoted."""
    clauses = prose.split_clauses(sentence)
    telling = [
        index
        for index, clause in enumerate(clauses)
        if not _is_interjection(clause) and not (by_user and _is_aside(clause, spread))
    ]
    while not by_user and len(telling) > 1 and marks_of(clauses[telling[-1]]) & _SIGNING_OFF:
        telling.pop()
    if not telling:
        alone = marks_of(sentence) & (Mark.QUALIFIER | Mark.ANAPHOR | Mark.DAILY_LIFE)
        return sentence if alone == Mark.QUALIFIER else ""
    text = "".join(clauses[_with_qualifiers(clauses, telling[0], telling[-1])]).strip()
    opener = _OPENER.match(text)
    return text[opener.end() :] if opener else text


def _with_qualifiers(clauses: list[str], first: int, last: int) -> slice:
    """A statement is not the same without its reason, exception or condition."""
    qualifiers = [n for n, clause in enumerate(clauses) if Mark.QUALIFIER in marks_of(clause)]
    return slice(min([first, *qualifiers]), max([last, *qualifiers]) + 1)


def _is_interjection(clause: str) -> bool:
    return not _INTERJECTION.sub("", fold(clause))


def without_label(text: str) -> str:
    """`Remember:` and `Root cause:` say what kind of sentence follows, and no more."""
    label = _LABEL.match(text)
    if not label or label.end() == len(text) or prose.values_in(label[0]):
        return text
    announces = marks_of(label[0]) & (Mark.REMEMBER | Mark.DIAGNOSIS) or label[0] == "Note: "
    return text[label.end() :] if announces else text


def _is_aside(clause: str, spread: Counter[str]) -> bool:
    """The user speaks of their own life, in words that the session has little use for."""
    marks = marks_of(clause)
    if marks & (Mark.REPLY_STYLE | Mark.TEAM | Mark.REMEMBER | Mark.HABIT) or prose.values_in(
        clause
    ):
        return False
    if Mark.DAILY_LIFE in marks and Mark.RULE not in marks:
        return len(echoed_words(clause, spread)) < 3
    if Mark.ASIDE not in marks or marks & (LASTING & ~Mark.OPEN | Mark.REQUEST | Mark.TROUBLE):
        return False
    return len(echoed_words(clause, spread)) < 2


def echoed_words(text: str, spread: Counter[str]) -> frozenset[str]:
    return frozenset(word for word in topic_words(text) if spread[word] > 1)


def without_errand(sentence: str) -> str:
    """`X is never logged` out of `take that out, X is never logged`."""
    first, *rest = prose.split_clauses(sentence)
    marks = marks_of(first)
    idle = not marks & (LASTING | Mark.QUALIFIER) and not prose.values_in(first)
    idle = idle and len(topic_words(first)) <= 2 and Mark.QUALIFIER not in marks_of("".join(rest))
    return "".join(rest) if rest and Mark.REQUEST in marks and idle else sentence
