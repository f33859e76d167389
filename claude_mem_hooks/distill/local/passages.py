"""Runs of sentences that may be worth a card, and how much each is worth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.filler import without_errand
from claude_mem_hooks.distill.local.markers import LASTING, NONE, Mark
from claude_mem_hooks.distill.local.sentences import Sentence

WORTH_A_CARD = 2.0

_USER_WEIGHTS = {
    Mark.REMEMBER: 3.0,
    Mark.RULE: 2.5,
    Mark.PREFERENCE: 2.5,
    Mark.OPEN: 2.0,
    Mark.GOAL: 2.0,
    Mark.CHOICE: 2.0,
    Mark.REVERSAL: 2.0,
    Mark.CHANGE: 0.5,
    Mark.HERE: 0.5,
    Mark.FINISHED: 2.0,
    Mark.REPLY_STYLE: 1.5,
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
REASONED = Mark.CAUSE | Mark.DIAGNOSIS


@dataclass(eq=False)
class Passage:
    sentences: list[Sentence]
    exchange: int
    score: float = 0.0
    question: str = ""  # without which a short answer means nothing
    adopted: bool = False  # the assistant's proposal, which the user took up
    rejected: list[str] = field(default_factory=list)  # names in the choices that it overturned

    @property
    def by_user(self) -> bool:
        return self.sentences[0].by_user

    @property
    def marks(self) -> Mark:
        """Those of the first speaker: what an answer adds does not change what was said."""
        return marks_in([s for s in self.sentences if s.by_user == self.by_user])

    @property
    def is_told(self) -> bool:
        return Mark.TOLD in self.marks

    @property
    def is_report(self) -> bool:
        return not self.by_user and self.sentences[0].has(Mark.REPORT)

    @property
    def topic(self) -> frozenset[str]:
        return frozenset().union(*(sentence.topic for sentence in self.sentences))

    @property
    def text(self) -> str:
        first, *rest = (sentence.text for sentence in self.sentences)
        return prose.join_sentences(
            [self.question, first if self.is_told else without_errand(first), *rest]
        )


def marks_in(sentences: Sequence[Sentence]) -> Mark:
    return reduce(or_, (sentence.marks for sentence in sentences), NONE)


def weight(sentences: Sequence[Sentence]) -> float:
    weights = _USER_WEIGHTS if sentences[0].by_user else _ASSISTANT_WEIGHTS
    marks = marks_in(sentences)
    values = min(sum(sentence.values for sentence in sentences), 3)
    return sum(points for mark, points in weights.items() if mark in marks) + values / 2


def runs(sentences: list[Sentence], length: int) -> Iterator[list[Sentence]]:
    run: list[Sentence] = []
    for sentence in sentences:
        if run and not _continues(run, sentence, length):
            yield _from_first_telling(run)
            run = []
        run.append(sentence)
    if run:
        yield _from_first_telling(run)


def _from_first_telling(run: list[Sentence]) -> list[Sentence]:
    """A short first sentence that names nothing is a reaction to the message before."""
    first, *rest = run
    reaction = len(first.topic) < 2 and not first.values and not first.has(LASTING | REASONED)
    return rest if rest and reaction and not rest[0].has(Mark.ANAPHOR) else run


def _continues(run: list[Sentence], sentence: Sentence, length: int) -> bool:
    last = run[-1]
    if (sentence.turn, sentence.line) != (last.turn, last.line):
        return False
    if sum(len(each.text) + 2 for each in [*run, sentence]) > length:
        return False
    if not sentence.by_user and sentence.has(Mark.HEDGE) != last.has(Mark.HEDGE):
        return False
    if sentence.has(Mark.ANAPHOR | Mark.QUALIFIER) or sentence.topic & last.topic:
        return True
    if sentence.has(Mark.TOLD) and last.has(Mark.TOLD) and not sentence.has(REASONED):
        return False
    # Open work and personal taste are filed apart from whatever was said in the same breath.
    apart = Mark.OPEN | Mark.PREFERENCE | Mark.REPLY_STYLE | Mark.FINISHED
    return not sentence.by_user or (sentence.marks & apart) == (last.marks & apart)
