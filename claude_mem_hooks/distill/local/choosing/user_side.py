"""What is worth keeping of the user's words: rules, choices, corrections and open work."""

from collections.abc import Iterator

from claude_mem_hooks.distill.local.choosing.passages import WORTH_A_CARD, Passage, runs, weight
from claude_mem_hooks.distill.local.language.markers import (
    ABOUT_WORK,
    DIRECTIVE,
    ERRAND,
    LASTING,
    REASONED,
    Mark,
    marks_of,
)
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in, width_of
from claude_mem_hooks.text.tokens import words

# A rule's wording is also that of a task's orders and of a complaint. These mean more than that.
_MORE_THAN_A_RULE = LASTING & ~Mark.RULE
_LONG_MESSAGE = 200  # in letters


def user_passages(exchange: Exchange, length: int) -> Iterator[Passage]:
    if question := _question_answered(exchange):
        yield Passage(exchange.said[:], exchange, WORTH_A_CARD, question=question)
        return
    for run in runs(_stated(exchange), length):
        if not _is_too_short(run) and not _is_remark_on_a_lecture(run, exchange):
            yield Passage(run, exchange, _score(run, exchange))


def _question_answered(exchange: Exchange) -> str:
    """The assistant's `A or B?`, where the user's few words settled it and work went on."""
    said = exchange.said
    is_short = 0 < len(said) <= 2 and width_of(said) < 80
    if not is_short or not exchange.actions or Mark.QUESTION in marks_in(said):
        return ""
    last_words = (s for before in exchange.before() for s in before.replies[-1:])
    return next((s.text for s in last_words if Mark.QUESTION | Mark.ALTERNATIVES in s.marks), "")


def _stated(exchange: Exchange) -> list[Sentence]:
    """The sentences that state something, each with the reason or exception that follows it."""
    stated, follows_one = [], False
    for sentence in exchange.said:
        qualifies = follows_one and sentence.has(Mark.QUALIFIER) and not sentence.has(Mark.QUESTION)
        if follows_one := qualifies or _states(sentence, exchange):
            stated.append(sentence)
    return stated


def _states(sentence: Sentence, exchange: Exchange) -> bool:
    is_beside_the_point = sentence.seems_passing and (exchange.actions or exchange.is_lecture)
    if is_beside_the_point and not exchange.correction:
        return False
    if sentence.has(Mark.TOLD):
        return True
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT | Mark.REMEMBER)
    if _only_seems_to_state(sentence):
        return False
    if sentence.echoed or sentence.seems_lasting or (sentence.has(DIRECTIVE) and sentence.topic):
        return True
    is_reaction = width_of([sentence]) < 20 and not sentence.values  # such as `no, you can't`
    return not is_reaction and (weight([sentence]) > 0 or exchange.correction)


def _only_seems_to_state(sentence: Sentence) -> bool:
    """`Maybe try X`, `it still fails`, or the orders of a page."""
    suggests = Mark.REQUEST | Mark.HEDGE in sentence.marks and not sentence.has(Mark.DOUBT)
    is_of_the_moment = (suggests or sentence.has(Mark.UNSOLVED)) and not sentence.has(Mark.OPEN)
    return is_of_the_moment or (sentence.has(Mark.RELAYED) and sentence.has(DIRECTIVE))


def _is_too_short(run: list[Sentence]) -> bool:
    marks = marks_in(run)
    fewest_words = 1 if Mark.TOLD in marks else 2 if marks & DIRECTIVE else 3
    return sum(len(words(sentence.text)) for sentence in run) < fewest_words


def _is_remark_on_a_lecture(run: list[Sentence], exchange: Exchange) -> bool:
    """`I always mix those up`: it opens with the speaker, and names nothing."""
    own_ways = _MORE_THAN_A_RULE | Mark.REPLY_STYLE | Mark.HERE | Mark.EVERYWHERE
    if any(sentence.has(own_ways) or sentence.values for sentence in run):
        return False
    return Mark.ASIDE in marks_of(run[0].text[:3]) and any(e.is_lecture for e in exchange.before())


def _score(run: list[Sentence], exchange: Exchange) -> float:
    marks = marks_in(run)
    score = weight(run) + _bonus_for_its_place(run, exchange)
    if Mark.FOR_NOW in marks and not marks & (REASONED | Mark.OPEN | ABOUT_WORK):
        score -= 2
    elif _ends_with_its_task(marks, exchange):
        score = 0
    elif _is_told_in_passing(run, exchange):
        score = max(score, WORTH_A_CARD)
    return max(score, WORTH_A_CARD) if Mark.TOLD in marks else score


def _bonus_for_its_place(run: list[Sentence], exchange: Exchange) -> float:
    marks = marks_in(run)
    if exchange.correction:
        return 1.5
    if marks & LASTING:
        return -2 if _is_opening_complaint(marks, exchange) else 0
    if exchange.is_first:
        return _bonus_for_an_opening(marks, exchange)
    # Later on, a plain statement is what the assistant did not know.
    return 1 if width_of(exchange.said) < 250 and width_of(run) >= 50 else -0.5


def _is_opening_complaint(marks: Mark, exchange: Exchange) -> bool:
    """`It always crashes` has the wording of a rule, and is none."""
    complains = Mark.TROUBLE in marks and not marks & (_MORE_THAN_A_RULE | REASONED | Mark.TEAM)
    return complains and exchange.is_first and bool(exchange.actions)


def _bonus_for_an_opening(marks: Mark, exchange: Exchange) -> float:
    """At the start a plain statement is a symptom or a wish, unless it was only taken note of."""
    asks = marks_in(exchange.said) & (ERRAND | Mark.QUESTION)
    if Mark.TROUBLE in marks or (asks and Mark.TEAM not in marks):
        return -1.5
    was_only_noted = width_of(exchange.replies) < 120 and not exchange.actions
    return 1 + exchange.acknowledged if was_only_noted else -1


def _ends_with_its_task(marks: Mark, exchange: Exchange) -> bool:
    """The musts and don'ts of a long brief, unless they say otherwise."""
    lasts = marks & (_MORE_THAN_A_RULE | REASONED | Mark.STANDING | Mark.HERE)
    if Mark.RULE not in marks or lasts or exchange.correction:
        return False
    is_brief = width_of(exchange.said) > _LONG_MESSAGE and bool(marks_in(exchange.said) & ERRAND)
    return is_brief and (bool(exchange.actions) or len({s.turn for s in exchange.replies}) > 1)


def _is_told_in_passing(run: list[Sentence], exchange: Exchange) -> bool:
    """The learned odds are trusted for a short message amid work, which is what they know."""
    is_short = width_of(exchange.said) <= 2 * _LONG_MESSAGE
    is_reaction = is_short and not exchange.is_first and exchange.is_amid_work
    return is_reaction and any(sentence.seems_lasting for sentence in run)
