"""Runs of sentences that may be worth a card, and how much each is worth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import NONE, Mark, marks_of
from claude_mem_hooks.distill.local.sentences import LASTING, Exchange, Sentence
from claude_mem_hooks.transcripts.turn import Turn

WORTH_A_CARD = 2.0
LONG_ANSWER = 900  # in letters; beyond it, most sentences are an account of the work

_USER_WEIGHTS = {
    Mark.REMEMBER: 3.0,
    Mark.RULE: 2.5,
    Mark.PREFERENCE: 2.5,
    Mark.OPEN: 2.0,
    Mark.GOAL: 2.0,
    Mark.CHOICE: 2.0,
    Mark.REVERSAL: 1.5,
    Mark.FINISHED: 1.0,
    Mark.DOUBT: 1.5,
    Mark.CAUSE: 1.0,
    Mark.DIAGNOSIS: 1.5,
    Mark.TEAM: 1.0,
    Mark.HISTORY: 0.5,
    Mark.LIMIT: 0.5,
    Mark.NEGATION: 0.5,
    Mark.CONTRAST: 0.5,
}
_ASSISTANT_WEIGHTS = {
    Mark.DIAGNOSIS: 2.0,
    Mark.CAUSE: 1.5,
    Mark.OPEN: 1.5,
    Mark.CHOICE: 1.0,
    Mark.RULE: 1.0,
    Mark.TROUBLE: 0.5,
    Mark.LIMIT: 0.5,
    Mark.NEGATION: 0.5,
    Mark.CONTRAST: 0.5,
}
_REASONED = Mark.CAUSE | Mark.DIAGNOSIS


@dataclass(eq=False)
class Passage:
    sentences: list[Sentence]
    exchange: int
    score: float = 0.0

    @property
    def by_user(self) -> bool:
        return self.sentences[0].by_user

    @property
    def marks(self) -> Mark:
        """Those of the first speaker: what an answer adds does not change what was said."""
        return marks_in([s for s in self.sentences if s.by_user == self.by_user])

    @property
    def topic(self) -> frozenset[str]:
        return frozenset().union(*(sentence.topic for sentence in self.sentences))

    @property
    def text(self) -> str:
        return prose.join_sentences([sentence.text for sentence in self.sentences])


def marks_in(sentences: Sequence[Sentence]) -> Mark:
    return reduce(or_, (sentence.marks for sentence in sentences), NONE)


def weight(sentences: Sequence[Sentence]) -> float:
    weights = _USER_WEIGHTS if sentences[0].by_user else _ASSISTANT_WEIGHTS
    marks = marks_in(sentences)
    values = min(sum(sentence.values for sentence in sentences), 3)
    return sum(points for mark, points in weights.items() if mark in marks) + values / 2


def user_passages(exchanges: Sequence[Exchange], number: int, length: int) -> Iterator[Passage]:
    exchange = exchanges[number]
    for run in _runs([s for s in exchange.said if _user_states(s, exchange)], length):
        marks = marks_in(run)
        score = weight(run) + 1.5 * exchange.correction
        if len(frozenset().union(*(sentence.topic for sentence in run))) < 2:
            continue
        if not marks & LASTING and not exchange.correction:
            score += _standing_of_plain_statement(run, exchange, number)
        if Mark.FOR_NOW in marks and not marks & _REASONED and Mark.OPEN not in marks:
            score -= 2
        yield Passage(run, number, score)


def _standing_of_plain_statement(run: list[Sentence], exchange: Exchange, number: int) -> float:
    """At the start it is a symptom or a wish; later on it is what the assistant did not know."""
    asks = any(sentence.has(Mark.REQUEST | Mark.QUESTION) for sentence in exchange.said)
    if number == 0:
        if Mark.TROUBLE in marks_in(run) or Mark.TEAM not in marks_in(run) and asks:
            return -1.5
        brief_answer = sum(prose.width(s.text) for s in exchange.replies) < 120
        return 1.0 if brief_answer and not exchange.actions else -1.0
    return 1.0 if sum(prose.width(sentence.text) for sentence in run) >= 50 else 0.0


def _user_states(sentence: Sentence, exchange: Exchange) -> bool:
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT)
    if sentence.has(Mark.UNSOLVED) and not sentence.has(Mark.OPEN):
        return False
    if sentence.has(Mark.RELAYED) and sentence.has(Mark.RULE | Mark.PREFERENCE | Mark.REMEMBER):
        return False
    if sentence.has(LASTING | _REASONED) or exchange.correction:
        return True
    if sentence.has(Mark.REQUEST):
        clauses = prose.split_clauses(sentence.text)
        stated = [clause for clause in clauses if Mark.REQUEST not in marks_of(clause)]
        return prose.width("".join(stated)) >= 40
    return bool(sentence.topic)


def assistant_passages(
    turns: Sequence[Turn], exchanges: Sequence[Exchange], number: int, length: int
) -> Iterator[Passage]:
    exchange = exchanges[number]
    lengthy = sum(prose.width(sentence.text) for sentence in exchange.replies) > LONG_ANSWER
    investigated = any(turns[index].kind == "command" for index in exchange.actions)
    troubled = Mark.TROUBLE in marks_in(exchange.said + exchanges[0].said[:5])
    for run in _runs([s for s in exchange.replies if _assistant_states(s)], length):
        score = weight(run)
        if lengthy:
            score = _score_in_long_answer(run, exchange)
        elif Mark.REPORT not in run[0].marks and sum(prose.width(s.text) for s in run) >= 60:
            score += 1.0 if investigated or troubled else 0.5
        yield Passage(run, number, score)


def _score_in_long_answer(run: list[Sentence], exchange: Exchange) -> float:
    marks = marks_in(run)
    in_passing = run[0].turn != exchange.replies[-1].turn
    if not marks & (_REASONED | Mark.OPEN | Mark.CHOICE):
        return 0.0
    return weight(run) - 2.0 - in_passing - run[0].listed / 2


def _assistant_states(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION | Mark.NARRATION | Mark.RETRACTION | Mark.HEDGE):
        return False
    if sentence.has(Mark.RELAYED) and sentence.has(Mark.RULE | Mark.REMEMBER | Mark.REPLY_STYLE):
        return False
    if sentence.has(Mark.PROPOSAL | Mark.STATUS) and not sentence.has(_REASONED):
        return False
    return bool(sentence.topic) and not sentence.text.endswith((":", "："))


def _runs(sentences: list[Sentence], length: int) -> Iterator[list[Sentence]]:
    run: list[Sentence] = []
    for sentence in sentences:
        if run and not _continues(run, sentence, length):
            yield run
            run = []
        run.append(sentence)
    if run:
        yield run


def _continues(run: list[Sentence], sentence: Sentence, length: int) -> bool:
    last = run[-1]
    if (sentence.turn, sentence.line) != (last.turn, last.line):
        return False
    if sum(len(each.text) + 2 for each in [*run, sentence]) > length:
        return False
    if sentence.has(Mark.ANAPHOR) or sentence.topic & last.topic:
        return True
    # Open work and personal taste are filed apart from whatever was said in the same breath.
    apart = Mark.OPEN | Mark.PREFERENCE | Mark.REPLY_STYLE | Mark.FINISHED
    return not sentence.by_user or (sentence.marks & apart) == (last.marks & apart)
