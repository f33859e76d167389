"""Plain statements in a short session: with so little said, the user said it to be known."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.filler import AsideOdds
from claude_mem_hooks.distill.local.learned import weigh
from claude_mem_hooks.distill.local.markers import NONE, Mark, marks_of, split_at
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence, read_exchanges
from claude_mem_hooks.recall.tokens import identifiers, topic_words, words
from claude_mem_hooks.transcripts.turn import Turn

_MOST_MESSAGES = 6
_WIDEST_LIST, _WIDEST_BRIEF, _WIDEST_SUBJECT = 1500, 200, 50  # in letters
_NO_STATEMENT = (
    Mark.QUESTION | Mark.RELAYED | Mark.GENERAL | Mark.UNSOLVED | Mark.FOR_NOW | Mark.CHAT
)
_AT_WORK = Mark.TEAM | Mark.HERE
_ASKING = Mark.REQUEST | Mark.ORDER


def exchanges_of(turns: Sequence[Turn], aside_odds: AsideOdds | None = None) -> list[Exchange]:
    """With the plain statements marked as `TOLD`."""
    exchanges = read_exchanges(turns, aside_odds)
    weigh(turns, exchanges)
    if len(exchanges) > _MOST_MESSAGES:
        return exchanges
    messages = (turn.text[:300] for turn in turns if turn.kind == "user")
    is_chat = any(Mark.DAILY_LIFE in marks_of(message) for message in messages)
    was_lectured = False  # what follows the answer to a question is mostly a remark on it
    for exchange in filter(_is_brief, exchanges):
        for sentence in exchange.said:
            is_loose = was_lectured or (is_chat and not sentence.values)
            if not is_loose or sentence.has(_AT_WORK) or identifiers(sentence.text):
                _mark(sentence, exchange)
        was_lectured |= not exchange.actions and any(s.has(Mark.QUESTION) for s in exchange.said)
    return exchanges


def _is_brief(exchange: Exchange) -> bool:
    """In a longer request, the statements describe the task."""
    is_task = exchange.actions or any(
        s.has(_ASKING) and not s.has(Mark.STATING | Mark.CONVENTION) for s in exchange.said
    )
    widest = _WIDEST_BRIEF if is_task else _WIDEST_LIST
    return sum(prose.width(sentence.text) for sentence in exchange.said) <= widest


def _mark(sentence: Sentence, exchange: Exchange) -> None:
    text = _before_request(sentence.text)
    marks = sentence.marks if text == sentence.text else marks_of(text)
    around = [s.text for s in exchange.said if s is not sentence] + [sentence.text[len(text) :]]
    context = [marks_of(other) for other in around if other]
    if marks & _NO_STATEMENT:
        return
    if _is_convention(marks, context, exchange) or _is_fact(text, marks, context, exchange):
        sentence.text, sentence.topic = text, frozenset(topic_words(text))
        is_habit = Mark.HABIT in marks and not marks & _AT_WORK
        sentence.marks = marks | Mark.TOLD | (Mark.PREFERENCE if is_habit else NONE)


def _before_request(sentence: str) -> str:
    """`X is Y` out of `X is Y, can you write Z`."""
    clauses = prose.split_clauses(sentence)
    marks = enumerate(map(marks_of, clauses))
    asking = (n for n, each in marks if each & _ASKING and Mark.QUALIFIER not in each)
    return "".join(clauses[: next(asking, 0)]) or sentence


def _is_convention(marks: Mark, context: list[Mark], exchange: Exchange) -> bool:
    """Next to a task, `use X` says how to do that task."""
    is_task = Mark.REQUEST in marks and bool(exchange.actions)
    asks = any(
        other & (_ASKING | Mark.QUESTION) and Mark.CONVENTION not in other for other in context
    )
    return Mark.CONVENTION in marks and not is_task and not asks


def _is_fact(text: str, marks: Mark, context: list[Mark], exchange: Exchange) -> bool:
    if marks & (Mark.ORDER | Mark.CONDITION) or any(map(_is_what_it_leads_to, context)):
        return False
    is_exact = bool(prose.values_in(text))
    if len(words(text)) + bool(marks & _AT_WORK) < 2 or not (topic_words(text) or is_exact):
        return False
    leans = Mark.ANAPHOR in marks and not (is_exact and len(topic_words(text)) > 2)
    if (leans or Mark.ASIDE in marks) and not marks & (Mark.HABIT | _AT_WORK):
        return False
    if exchange.actions or any(other & _ASKING for other in context):
        is_lasting = not marks & (Mark.PASSING | Mark.TROUBLE | Mark.ASIDE | Mark.REQUEST)
        return is_lasting and _states(text) and (is_exact or not exchange.actions)
    if Mark.REQUEST in marks:  # `Build artifacts go to S3` only looks like one
        return (
            text.isascii() and _states(text) and len(split_at(Mark.STATING, text)[0].split()) <= 2
        )
    is_jotted = is_exact and len(words(text)) > 2  # `DB port = 6543` has no verb
    return _states(text) or (is_jotted and not marks & (Mark.TROUBLE | Mark.STATUS))


def _states(text: str) -> bool:
    subject, predicate = split_at(Mark.STATING, text)
    return bool(predicate) and prose.width(subject) <= _WIDEST_SUBJECT and not _complains(predicate)


def _is_what_it_leads_to(marks: Mark) -> bool:
    """Next to a complaint, a question or a call for change, a statement only sets the scene."""
    asks = Mark.QUESTION in marks and Mark.REQUEST not in marks
    return asks or (bool(marks & (Mark.MENDING | Mark.TROUBLE)) and Mark.STATING not in marks)


def _complains(predicate: str) -> bool:
    """`The timeout is 30 s` speaks of trouble only in its subject."""
    for name in identifiers(predicate):
        predicate = predicate.replace(name, "")
    return Mark.TROUBLE in marks_of(predicate)


def is_told(sentences: Sequence[Sentence]) -> bool:
    return any(sentence.has(Mark.TOLD) for sentence in sentences)
