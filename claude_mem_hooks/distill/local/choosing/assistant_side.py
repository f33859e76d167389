"""What is worth keeping of the assistant's words: findings, and proposals that were taken up."""

from collections.abc import Iterator

from claude_mem_hooks.distill.local.choosing.passages import WORTH_A_CARD, Passage, runs, weight
from claude_mem_hooks.distill.local.language.markers import LASTING, REASONED, Mark
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in, width_of
from claude_mem_hooks.text.tokens import HAN_RUN


def assistant_passages(exchange: Exchange, length: int) -> Iterator[Passage]:
    if exchange.is_lecture:
        return
    score = _score_in_long_answer if exchange.has_long_answer else _score_in_short_answer
    stated = [s for s in exchange.replies if _states(s) and not _is_stale_guess(s, exchange)]
    for run in runs(stated, length):
        yield Passage(run, exchange, score(run, exchange))


def adopted_proposals(exchange: Exchange) -> list[Passage]:
    """A recommendation that came with a reason, and that the user's yes turned into work."""
    if not exchange.assent or not exchange.actions:
        return []
    proposals = [s for before in exchange.before() for s in before.replies[-8:] if _recommends(s)]
    return [Passage([s], exchange, WORTH_A_CARD + 0.5, adopted=True) for s in proposals[-1:]]


def _recommends(sentence: Sentence) -> bool:
    undecided = sentence.has(Mark.ALTERNATIVES | Mark.QUESTION | Mark.RELAYED)
    return sentence.has(Mark.PROPOSAL) and sentence.has(Mark.CAUSE | Mark.CHOICE) and not undecided


def _states(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION | Mark.NARRATION | Mark.RETRACTION | Mark.ALTERNATIVES):
        return False
    if sentence.has(Mark.PROPOSAL | Mark.STATUS) and not sentence.has(REASONED):
        return False
    if sentence.seems_passing or _relays_a_page(sentence) or _is_step_for_the_user(sentence):
        return False
    return bool(sentence.topic) and not sentence.text.endswith((":", "："))


def _relays_a_page(sentence: Sentence) -> bool:
    """Of what a page says, only a limit is worth knowing, and never an order."""
    return sentence.has(Mark.RELAYED) and (sentence.has(LASTING) or not sentence.has(Mark.LIMIT))


def _is_step_for_the_user(sentence: Sentence) -> bool:
    """In Chinese, an imperative looks like a report."""
    is_imperative = sentence.has(Mark.REQUEST) and not HAN_RUN.search(sentence.text)
    return is_imperative and not sentence.has(REASONED | Mark.RULE | Mark.OPEN | Mark.REPORT)


def _is_stale_guess(sentence: Sentence, exchange: Exchange) -> bool:
    """A guess is worth holding back for review only if nothing came after it."""
    last_turn = max(exchange.replies[-1].turn, next(reversed(exchange.actions), 0))
    return sentence.has(Mark.HEDGE) and (sentence.turn < last_turn or bool(exchange.after()))


def _score_in_short_answer(run: list[Sentence], exchange: Exchange) -> float:
    explains = not run[0].has(Mark.REPORT) and width_of(run) >= 60
    score = weight(run) + explains
    if exchange.is_amid_work and any(sentence.seems_lasting for sentence in run):
        return max(score, WORTH_A_CARD)
    return score


def _score_in_long_answer(run: list[Sentence], exchange: Exchange) -> float:
    """Only the cause of trouble, the reason for a choice and what is left to do count."""
    marks = marks_in(run)
    if Mark.DIAGNOSIS in marks:
        return weight(run) - 1
    explains = Mark.CAUSE in marks and marks & (Mark.TROUBLE | Mark.CHOICE)
    is_unfinished = run[0].has(Mark.OPEN) and Mark.REPORT not in marks
    if not explains and not is_unfinished:
        return 0
    is_last_word = run[0].turn == exchange.replies[-1].turn
    return weight(run) - (0.5 if is_unfinished else 1) - (not is_last_word)
