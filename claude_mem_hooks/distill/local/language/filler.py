"""Trimming filler off a sentence. Only its ends are trimmed, so what is left can be quoted."""

import re
from collections.abc import Callable

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import LASTING, Mark, marks_of
from claude_mem_hooks.text.tokens import fold, topic_words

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


def without_filler(sentence: str, is_aside: Callable[[str], bool]) -> str:
    """A user's sentence, without interjections and asides."""
    clauses = prose.split_clauses(sentence)
    return _span(clauses, [n for n in _telling(clauses) if not is_aside(clauses[n])])


def without_sign_off(sentence: str) -> str:
    """The assistant's, without interjections and the likes of `and all tests pass`."""
    clauses = prose.split_clauses(sentence)
    telling = _telling(clauses)
    while len(telling) > 1 and marks_of(clauses[telling[-1]]) & (Mark.STATUS | Mark.NARRATION):
        telling.pop()
    return _span(clauses, telling)


def _telling(clauses: list[str]) -> list[int]:
    return [n for n, clause in enumerate(clauses) if _INTERJECTION.sub("", fold(clause))]


def _span(clauses: list[str], wanted: list[int]) -> str:
    """A statement is not the same without its reason, exception or condition, so those stay."""
    if not wanted:
        whole = "".join(clauses)
        marks = marks_of(whole) & (Mark.QUALIFIER | Mark.ANAPHOR | Mark.DAILY_LIFE)
        return whole if marks == Mark.QUALIFIER else ""  # it qualifies the sentence before
    kept = wanted + [n for n, clause in enumerate(clauses) if Mark.QUALIFIER in marks_of(clause)]
    text = "".join(clauses[min(kept) : max(kept) + 1]).strip()
    opener = _OPENER.match(text)
    return text[opener.end() :] if opener else text


def without_label(text: str) -> str:
    """`Remember:` and `Root cause:` say what kind of sentence follows, and no more."""
    label = _LABEL.match(text)
    if not label or label.end() == len(text) or prose.values_in(label[0]):
        return text
    announces = marks_of(label[0]) & (Mark.REMEMBER | Mark.DIAGNOSIS) or label[0] == "Note: "
    return text[label.end() :] if announces else text


def without_errand(sentence: str) -> str:
    """`X is never logged` out of `take that out, X is never logged`."""
    first, *rest = prose.split_clauses(sentence)
    marks, remainder = marks_of(first), "".join(rest)
    is_errand = Mark.REQUEST in marks and not marks & (LASTING | Mark.QUALIFIER)
    is_vague = not prose.values_in(first) and len(topic_words(first)) <= 2
    stands_alone = remainder and Mark.QUALIFIER not in marks_of(remainder)
    return remainder if is_errand and is_vague and stands_alone else sentence
