"""What is worth keeping of the assistant's words: findings, and proposals that were taken up."""

from collections.abc import Iterator, Sequence

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import LASTING, Mark
from claude_mem_hooks.distill.local.passages import (
    REASONED,
    WORTH_A_CARD,
    Passage,
    marks_in,
    runs,
    weight,
)
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence, is_at_work
from claude_mem_hooks.recall.tokens import HAN_RUN, identifiers
from claude_mem_hooks.transcripts.turn import Turn

_LONG_ANSWER = 700  # in letters; beyond it, most sentences are an account of the work


def assistant_passages(
    turns: Sequence[Turn], exchanges: Sequence[Exchange], number: int, length: int
) -> Iterator[Passage]:
    exchange = exchanges[number]
    if is_lecture(exchanges, number):
        return
    lengthy = is_lengthy(exchange)
    puzzled = Mark.TROUBLE in marks_in(exchange.said + exchanges[0].said[:5]) or any(
        turns[index].kind == "command" for index in exchange.actions
    )
    # A guess is worth holding back for review only if nothing came after it.
    last = len(turns) - 1
    standing = [s for s in exchange.replies if not s.has(Mark.HEDGE) or s.turn == last]
    for run in runs(
        [s for s in standing if _assistant_states(s) and (lengthy or not s.seems_passing)], length
    ):
        score = _score_in_long_answer(run, exchange) if lengthy else weight(run)
        explains = Mark.REPORT not in run[0].marks and sum(prose.width(s.text) for s in run) >= 60
        score += puzzled and explains and not lengthy
        if not lengthy and any(s.seems_lasting for s in run) and is_at_work(exchanges, number):
            score = max(score, WORTH_A_CARD)
        yield Passage(run, number, score)


def is_lecture(exchanges: Sequence[Exchange], number: int) -> bool:
    """An answer from general knowledge, to a question that has nothing to do with the work."""
    exchange = exchanges[number]
    marks = marks_in(exchange.said)
    if exchange.actions or Mark.GENERAL in marks:
        return not exchange.actions
    if Mark.QUESTION not in marks or marks & (Mark.TEAM | Mark.HERE | Mark.TROUBLE):
        return False
    if any(e.actions for e in exchanges[number + 1 :][:1]) or any(
        identifiers(s.text) for s in exchange.said
    ):
        return False
    before = exchanges[max(number - 3, 0) : number]
    work = {word for each in before for s in each.said + each.replies for word in s.topic}
    return not any(sentence.topic & work for sentence in exchange.said + exchange.replies)


def is_lengthy(exchange: Exchange) -> bool:
    listed = sum(sentence.listed for sentence in exchange.replies)
    return listed > 2 or sum(prose.width(s.text) for s in exchange.replies) > _LONG_ANSWER


def adopted_proposals(exchanges: Sequence[Exchange], number: int) -> Iterator[Passage]:
    """A recommendation that came with a reason, and that the user's yes turned into work."""
    exchange = exchanges[number]
    if number and exchange.assent and exchange.actions:
        for sentence in reversed(exchanges[number - 1].replies[-8:]):
            if _recommends(sentence):
                yield Passage([sentence], number, WORTH_A_CARD + 0.5, adopted=True)
                return


def _recommends(sentence: Sentence) -> bool:
    undecided = sentence.has(Mark.ALTERNATIVES | Mark.QUESTION | Mark.RELAYED)
    return sentence.has(Mark.PROPOSAL) and sentence.has(Mark.CAUSE | Mark.CHOICE) and not undecided


def _score_in_long_answer(run: list[Sentence], exchange: Exchange) -> float:
    marks = marks_in(run)
    explains_trouble = Mark.CAUSE | Mark.TROUBLE in marks
    explains_choice = Mark.CAUSE | Mark.CHOICE in marks
    unfinished = Mark.OPEN in run[0].marks and Mark.REPORT not in marks
    if not (explains_trouble or explains_choice or unfinished or Mark.DIAGNOSIS in marks):
        return 0.0
    if sum(len(sentence.topic) for sentence in run) < 4:
        return 0.0
    in_passing = run[0].turn != exchange.replies[-1].turn and Mark.DIAGNOSIS not in marks
    return weight(run) - (0.5 if unfinished else 1.0) - in_passing


def _assistant_states(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION | Mark.NARRATION | Mark.RETRACTION):
        return False
    if sentence.has(Mark.RELAYED) and (sentence.has(LASTING) or not sentence.has(Mark.LIMIT)):
        return False
    if sentence.has(Mark.ALTERNATIVES):
        return False
    if sentence.has(Mark.PROPOSAL | Mark.STATUS) and not sentence.has(REASONED):
        return False
    imperative = sentence.has(Mark.REQUEST) and not HAN_RUN.search(sentence.text)
    if imperative and not sentence.has(REASONED | Mark.RULE | Mark.OPEN | Mark.REPORT):
        return False  # a step for the user to take
    return bool(sentence.topic) and not sentence.text.endswith((":", "："))
