"""What is worth keeping of the user's words: rules, choices, corrections and open work."""

from collections.abc import Iterator, Sequence

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.assistant_side import is_lecture
from claude_mem_hooks.distill.local.markers import LASTING, Mark, marks_of
from claude_mem_hooks.distill.local.passages import (
    REASONED,
    WORTH_A_CARD,
    Passage,
    marks_in,
    runs,
    weight,
)
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence, is_at_work
from claude_mem_hooks.distill.local.telling import is_told
from claude_mem_hooks.recall.tokens import words

_DIRECTIVE = Mark.RULE | Mark.REMEMBER | Mark.PREFERENCE | Mark.REPLY_STYLE
_OWN_WAYS = LASTING & ~Mark.RULE | Mark.REPLY_STYLE | Mark.HERE | Mark.EVERYWHERE
_LONG_BRIEF = 200  # in letters


def user_passages(exchanges: Sequence[Exchange], number: int, length: int) -> Iterator[Passage]:
    exchange = exchanges[number]
    asked = exchanges[number - 1].replies[-1:] if number else []
    if Mark.QUESTION | Mark.ALTERNATIVES in marks_in(asked) and _is_short_answer(exchange):
        yield Passage(exchange.said[:2], number, WORTH_A_CARD, question=asked[0].text)
        return
    for run in runs(_stated(exchange), length):
        marks = marks_in(run)
        score = weight(run) + 1.5 * exchange.correction
        fewest = 1 if is_told(run) else 2 if marks & _DIRECTIVE else 3
        if sum(len(words(sentence.text)) for sentence in run) < fewest:
            continue
        if _is_remark(run) and number and is_lecture(exchanges, number - 1):
            continue
        if not marks & LASTING and not exchange.correction:
            score += _standing_of_plain_statement(run, exchange, number)
        elif number == 0 and exchange.actions and _is_complaint(marks):
            score -= 2
        if Mark.FOR_NOW in marks and not marks & (REASONED | Mark.OPEN | Mark.HERE | Mark.TEAM):
            score -= 2
        elif _belongs_to_the_task(marks, exchange):
            score = 0
        elif any(s.seems_lasting for s in run) and _is_reaction(exchanges, number):
            score = max(score, WORTH_A_CARD)
        yield Passage(run, number, max(score, WORTH_A_CARD) if is_told(run) else score)


def _is_remark(run: list[Sentence]) -> bool:
    """It opens with the speaker, and names nothing."""
    is_exact = marks_in(run) & _OWN_WAYS or any(sentence.values for sentence in run)
    return not is_exact and Mark.ASIDE in marks_of(run[0].text[:3])


def _is_reaction(exchanges: Sequence[Exchange], number: int) -> bool:
    """A short message amid work: what the learned weights know about."""
    is_short = sum(prose.width(s.text) for s in exchanges[number].said) <= 2 * _LONG_BRIEF
    return number > 0 and is_short and is_at_work(exchanges, number)


def _stated(exchange: Exchange) -> list[Sentence]:
    stated: list[Sentence] = []
    for before, sentence in zip([None, *exchange.said], exchange.said, strict=False):
        qualifies = sentence.has(Mark.QUALIFIER) and not sentence.has(Mark.QUESTION)
        if _user_states(sentence, exchange) or (qualifies and before in stated[-1:]):
            stated.append(sentence)
    return stated


def _belongs_to_the_task(marks: Mark, exchange: Exchange) -> bool:
    """The musts and don'ts of a long brief end with its task, unless they say otherwise."""
    lasts = LASTING & ~Mark.RULE | REASONED | Mark.STANDING | Mark.HERE
    worked = exchange.actions or len({sentence.turn for sentence in exchange.replies}) > 1
    if Mark.RULE not in marks or marks & lasts or exchange.correction or not worked:
        return False
    is_long = sum(prose.width(sentence.text) for sentence in exchange.said) > _LONG_BRIEF
    return is_long and bool(marks_in(exchange.said) & (Mark.REQUEST | Mark.ORDER))


def _is_complaint(marks: Mark) -> bool:
    """`It always crashes` has the wording of a rule, and is none."""
    return Mark.TROUBLE in marks and not marks & (LASTING & ~Mark.RULE | REASONED | Mark.TEAM)


def _is_short_answer(exchange: Exchange) -> bool:
    if not exchange.said or not exchange.actions or Mark.QUESTION in marks_in(exchange.said):
        return False
    return len(exchange.said) <= 2 and sum(prose.width(s.text) for s in exchange.said) < 80


def _standing_of_plain_statement(run: list[Sentence], exchange: Exchange, number: int) -> float:
    """At the start it is a symptom or a wish; later on it is what the assistant did not know."""
    asks = any(
        sentence.has(Mark.REQUEST | Mark.ORDER | Mark.QUESTION) for sentence in exchange.said
    )
    if number == 0:
        if Mark.TROUBLE in marks_in(run) or (asks and Mark.TEAM not in marks_in(run)):
            return -1.5
        brief_answer = sum(prose.width(s.text) for s in exchange.replies) < 120
        return 1.0 + exchange.acknowledged if brief_answer and not exchange.actions else -1.0
    brief = sum(prose.width(sentence.text) for sentence in exchange.said) < 250
    return 1.0 if brief and sum(prose.width(sentence.text) for sentence in run) >= 50 else -0.5


def _user_states(sentence: Sentence, exchange: Exchange) -> bool:
    if sentence.seems_passing and exchange.actions and not exchange.correction:
        return False
    if sentence.has(Mark.TOLD):
        return True
    if sentence.has(Mark.GENERAL) and sentence.seems_passing:
        return False
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT | Mark.REMEMBER)
    if Mark.REQUEST | Mark.HEDGE in sentence.marks and not sentence.has(Mark.OPEN | Mark.DOUBT):
        return False
    if sentence.has(Mark.UNSOLVED) and not sentence.has(Mark.OPEN):
        return False
    if sentence.has(Mark.RELAYED) and sentence.has(Mark.RULE | Mark.PREFERENCE | Mark.REMEMBER):
        return False
    if (sentence.has(_DIRECTIVE) or sentence.seems_lasting) and sentence.topic:
        return True
    if prose.width(sentence.text) < 20 and not sentence.values and not sentence.echoed:
        return False
    if sentence.has(LASTING | REASONED) or exchange.correction:
        return True
    if sentence.has(Mark.REQUEST):
        clauses = prose.split_clauses(sentence.text)
        stated = [clause for clause in clauses if Mark.REQUEST not in marks_of(clause)]
        brief = prose.width(sentence.text) < 200
        return brief and prose.width("".join(stated)) >= 40
    return bool(sentence.echoed) or weight([sentence]) > 0
