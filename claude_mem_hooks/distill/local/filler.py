"""Trimming interjections, asides and labels off a sentence."""

import re
from collections import Counter
from collections.abc import Callable

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import LASTING, Mark, marks_of
from claude_mem_hooks.recall.tokens import fold, topic_words

AsideOdds = Callable[[str], float]  # that a clause is about the user's own life, in log-odds

_SIGNING_OFF = Mark.STATUS | Mark.NARRATION
_MEANT = LASTING & ~Mark.OPEN | Mark.REPLY_STYLE | Mark.HABIT
_ASIDE_ODDS, _LONE_RULE_ODDS, _ODDS_PER_TIE = 0.0, 1.5, 1.2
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


def without_filler(
    sentence: str, spread: Counter[str], by_user: bool, aside_odds: AsideOdds | None
) -> str:
    """Only the ends are trimmed, so that what is left can be quoted."""
    clauses = prose.split_clauses(sentence)
    telling = [
        index
        for index, clause in enumerate(clauses)
        if not _is_interjection(clause) and not (by_user and _is_aside(clause, spread, aside_odds))
    ]
    while not by_user and len(telling) > 1 and marks_of(clauses[telling[-1]]) & _SIGNING_OFF:
        telling.pop()
    if not telling:
        alone = marks_of(sentence) & (Mark.QUALIFIER | Mark.ANAPHOR | Mark.DAILY_LIFE)
        return sentence if alone == Mark.QUALIFIER else ""
    kept = clauses[_with_qualifiers(clauses, telling[0], telling[-1])]
    text = "".join(kept).strip()
    opener = _OPENER.match(text)
    return text[opener.end() :] if opener else text


def is_private_resolve(kept: str, whole: str, spread: Counter[str], odds: AsideOdds) -> bool:
    """`Never again` is worded like a rule, but next to an aside it is more of the same."""
    bar = _LONE_RULE_ODDS if kept == whole else _ASIDE_ODDS
    return not marks_of(kept) & _MEANT & ~Mark.RULE and _seems_aside(kept, spread, odds, bar)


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


def _is_aside(clause: str, spread: Counter[str], judged: AsideOdds | None) -> bool:
    """The user speaks of their own life, in words that the session has little use for."""
    marks = marks_of(clause)
    if judged and not marks & _MEANT and _seems_aside(clause, spread, judged, _ASIDE_ODDS):
        return True
    if marks & (Mark.REPLY_STYLE | Mark.TEAM | Mark.REMEMBER | Mark.HABIT) or prose.values_in(
        clause
    ):
        return False
    if Mark.DAILY_LIFE in marks and Mark.RULE not in marks:
        return len(echoed_words(clause, spread)) < 3
    if Mark.ASIDE not in marks or marks & (LASTING & ~Mark.OPEN | Mark.REQUEST | Mark.TROUBLE):
        return False
    return len(echoed_words(clause, spread)) < 2


def _seems_aside(text: str, spread: Counter[str], odds: AsideOdds, bar: float) -> bool:
    """Each word that ties it to the work raises the bar."""
    ties = len(echoed_words(text, spread) | prose.values_in(text)) + (Mark.TEAM in marks_of(text))
    return prose.width(text) >= 12 and odds(text) > bar + _ODDS_PER_TIE * ties


def echoed_words(text: str, spread: Counter[str]) -> frozenset[str]:
    return frozenset(word for word in topic_words(text) if spread[word] > 1)


def without_errand(sentence: str) -> str:
    """`X is never logged` out of `take that out, X is never logged`."""
    first, *rest = prose.split_clauses(sentence)
    marks = marks_of(first)
    idle = not marks & (LASTING | Mark.QUALIFIER) and not prose.values_in(first)
    idle = idle and len(topic_words(first)) <= 2 and Mark.QUALIFIER not in marks_of("".join(rest))
    return "".join(rest) if rest and Mark.REQUEST in marks and idle else sentence
