"""Runs of sentences that may be worth a card, and how much their wording is worth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.filler import without_errand
from claude_mem_hooks.distill.local.language.markers import LASTING, REASONED, TASTE, Mark
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in, topic_of

WORTH_A_CARD = 2.0
# Each of these is stored or closed by itself, apart from whatever was said in the same breath.
APART = Mark.OPEN | Mark.FINISHED | TASTE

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


@dataclass(eq=False)
class Passage:
    sentences: list[Sentence]
    exchange: Exchange  # where it begins
    score: float
    question: str = ""  # without which a short answer means nothing
    adopted: bool = False  # the assistant's proposal, which the user took up
    rejected: list[str] = field(default_factory=list)  # names in the choices that it overturned

    @property
    def by_user(self) -> bool:
        return self.sentences[0].by_user

    @property
    def own_sentences(self) -> list[Sentence]:
        """Those of the first speaker: what an answer adds does not change what was said."""
        return [sentence for sentence in self.sentences if sentence.by_user == self.by_user]

    @property
    def marks(self) -> Mark:
        return marks_in(self.own_sentences)

    def has(self, any_of: Mark) -> bool:
        return bool(self.marks & any_of)

    @property
    def is_agreed(self) -> bool:
        """The assistant asked or proposed, and the user decided."""
        return self.adopted or bool(self.question)

    @property
    def is_report(self) -> bool:
        return not self.by_user and self.sentences[0].has(Mark.REPORT)

    @property
    def topic(self) -> frozenset[str]:
        return topic_of(self.sentences)

    @property
    def text(self) -> str:
        first, *rest = (sentence.text for sentence in self.sentences)
        opening = first if self.has(Mark.TOLD) else without_errand(first)
        return prose.join_sentences([self.question, opening, *rest])


def weight(sentences: Sequence[Sentence]) -> float:
    weights = _USER_WEIGHTS if sentences[0].by_user else _ASSISTANT_WEIGHTS
    marks = marks_in(sentences)
    values = min(sum(sentence.values for sentence in sentences), 3)
    return sum(points for mark, points in weights.items() if mark in marks) + values / 2


def runs(sentences: list[Sentence], length: int) -> Iterator[list[Sentence]]:
    """The sentences in groups that belong together, none of them over `length` characters."""
    run: list[Sentence] = []
    for sentence in sentences:
        if run and not _continues(run, sentence, length):
            yield _without_reaction(run)
            run = []
        run.append(sentence)
    if run:
        yield _without_reaction(run)


def _without_reaction(run: list[Sentence]) -> list[Sentence]:
    """A short first sentence that names nothing is a reaction to the message before."""
    first, *rest = run
    is_reaction = len(first.topic) < 2 and not first.values and not first.has(LASTING | REASONED)
    return rest if rest and is_reaction and not rest[0].has(Mark.ANAPHOR) else run


def _continues(run: list[Sentence], sentence: Sentence, length: int) -> bool:
    last = run[-1]
    fits = sum(len(each.text) + 2 for each in [*run, sentence]) <= length
    if not fits or (sentence.turn, sentence.line) != (last.turn, last.line):
        return False
    if not sentence.by_user:  # a guess and a finding stay apart
        return sentence.has(Mark.HEDGE) == last.has(Mark.HEDGE)
    if sentence.has(Mark.ANAPHOR | Mark.QUALIFIER) or sentence.topic & last.topic:
        return True
    is_next_fact = sentence.has(Mark.TOLD) and last.has(Mark.TOLD) and not sentence.has(REASONED)
    return not is_next_fact and sentence.marks & APART == last.marks & APART
