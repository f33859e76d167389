"""Plain statements in a short session: with so little said, the user said it to be known."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import (
    ABOUT_WORK,
    ERRAND,
    NONE,
    Mark,
    marks_of,
    split_at,
)
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in, width_of
from claude_mem_hooks.text.tokens import identifiers, topic_words, words
from claude_mem_hooks.transcripts.turn import Turn

_MOST_MESSAGES = 6
_WIDEST_LIST, _WIDEST_TASK, _WIDEST_SUBJECT = 1500, 200, 50  # in letters
_NO_STATEMENT = (
    Mark.QUESTION | Mark.RELAYED | Mark.GENERAL | Mark.UNSOLVED | Mark.FOR_NOW | Mark.CHAT
)


def mark_plain_statements(turns: Sequence[Turn], exchanges: Sequence[Exchange]) -> None:
    """They get the mark `TOLD`."""
    if len(exchanges) > _MOST_MESSAGES:
        return
    is_chat = speaks_of_daily_life(turns)
    was_lectured = False  # what follows the answer to a question is mostly a remark on it
    for exchange in filter(_is_brief, exchanges):
        for sentence in exchange.said:
            may_be_remark = was_lectured or (is_chat and not sentence.values)
            if not may_be_remark or sentence.has(ABOUT_WORK) or identifiers(sentence.text):
                _mark(sentence, exchange)
        was_lectured |= not exchange.actions and Mark.QUESTION in marks_in(exchange.said)


def speaks_of_daily_life(turns: Sequence[Turn]) -> bool:
    openings = (turn.text[:300] for turn in turns if turn.kind == "user")
    return any(Mark.DAILY_LIFE in marks_of(opening) for opening in openings)


def _is_brief(exchange: Exchange) -> bool:
    """In a longer request, the statements describe the task."""
    asks = any(s.has(ERRAND) and not s.has(Mark.STATING | Mark.CONVENTION) for s in exchange.said)
    return width_of(exchange.said) <= (_WIDEST_TASK if asks or exchange.actions else _WIDEST_LIST)


def _mark(sentence: Sentence, exchange: Exchange) -> None:
    text = _before_request(sentence.text)
    marks = sentence.marks if text == sentence.text else marks_of(text)
    others = [s.text for s in exchange.said if s is not sentence] + [sentence.text[len(text) :]]
    around = [marks_of(other) for other in others if other]
    if marks & _NO_STATEMENT:
        return
    if _is_convention(marks, around, exchange) or _is_fact(text, marks, around, exchange):
        sentence.text, sentence.topic = text, frozenset(topic_words(text))
        is_own_habit = Mark.HABIT in marks and not marks & ABOUT_WORK
        sentence.marks = marks | Mark.TOLD | (Mark.PREFERENCE if is_own_habit else NONE)


def _before_request(sentence: str) -> str:
    """`X is Y` out of `X is Y, can you write Z`."""
    clauses = prose.split_clauses(sentence)
    marks = enumerate(map(marks_of, clauses))
    asking = (n for n, each in marks if each & ERRAND and Mark.QUALIFIER not in each)
    return "".join(clauses[: next(asking, 0)]) or sentence


def _is_convention(marks: Mark, around: list[Mark], exchange: Exchange) -> bool:
    """Next to a task, `use X` only says how to do that task."""
    is_task = Mark.REQUEST in marks and bool(exchange.actions)
    asks = any(each & (ERRAND | Mark.QUESTION) and Mark.CONVENTION not in each for each in around)
    return Mark.CONVENTION in marks and not is_task and not asks


def _is_fact(text: str, marks: Mark, around: list[Mark], exchange: Exchange) -> bool:
    if not _stands_alone(text, marks) or any(map(_is_the_point, around)):
        return False
    is_exact = bool(prose.values_in(text))
    if exchange.actions or any(each & ERRAND for each in around):
        is_of_the_task = marks & (Mark.PASSING | Mark.TROUBLE | Mark.ASIDE | Mark.REQUEST)
        return not is_of_the_task and _states(text) and (is_exact or not exchange.actions)
    if Mark.REQUEST in marks:  # `Build artifacts go to S3` only looks like one
        subject, _ = split_at(Mark.STATING, text)
        return text.isascii() and _states(text) and len(subject.split()) <= 2
    is_jotted = is_exact and len(words(text)) > 2  # `DB port = 6543` has no verb
    return _states(text) or (is_jotted and not marks & (Mark.TROUBLE | Mark.STATUS))


def _stands_alone(text: str, marks: Mark) -> bool:
    """It has a subject, which is neither in the sentence before nor the speaker."""
    topic, is_exact = topic_words(text), bool(prose.values_in(text))
    is_too_short = len(words(text)) + bool(marks & ABOUT_WORK) < 2 or not (topic or is_exact)
    if is_too_short or marks & (Mark.ORDER | Mark.CONDITION):
        return False
    leans = Mark.ANAPHOR in marks and not (is_exact and len(topic) > 2)
    return bool(marks & (Mark.HABIT | ABOUT_WORK)) or not (leans or Mark.ASIDE in marks)


def _is_the_point(marks: Mark) -> bool:
    """Next to a complaint, a question or a call for change, a statement only sets the scene."""
    asks = Mark.QUESTION in marks and Mark.REQUEST not in marks
    return asks or (bool(marks & (Mark.MENDING | Mark.TROUBLE)) and Mark.STATING not in marks)


def _states(text: str) -> bool:
    subject, predicate = split_at(Mark.STATING, text)
    return bool(predicate) and prose.width(subject) <= _WIDEST_SUBJECT and not _complains(predicate)


def _complains(predicate: str) -> bool:
    """`The timeout is 30 s` speaks of trouble only in its subject."""
    for name in identifiers(predicate):
        predicate = predicate.replace(name, "")
    return Mark.TROUBLE in marks_of(predicate)
