"""A session as exchanges of marked sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.filler import echoed_words, without_filler, without_label
from claude_mem_hooks.distill.local.markers import Mark, marks_of
from claude_mem_hooks.recall.tokens import topic_words
from claude_mem_hooks.transcripts.turn import Turn

_STANCES = Mark.ASSENT | Mark.NEGATION | Mark.CONTRAST | Mark.CHANGE | Mark.QUESTION
# A list item is whatever its heading says that the list is.
_INHERITED = Mark.OPEN | Mark.DIAGNOSIS | Mark.ALTERNATIVES | Mark.RELAYED | Mark.REMEMBER


@dataclass(eq=False)
class Sentence:
    quote: str  # as it stands in the turn
    text: str
    turn: int
    line: int
    by_user: bool
    marks: Mark
    topic: frozenset[str]
    values: int  # how many names and numbers it gives
    echoed: frozenset[str]  # those of its topic words that other turns use
    listed: bool = False

    def has(self, marks: Mark) -> bool:
        return bool(self.marks.value & marks.value)


@dataclass
class Exchange:
    """A message from the user and all that was said and done in answer."""

    said: list[Sentence] = field(default_factory=list)
    replies: list[Sentence] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)  # positions of commands and edits
    correction: bool = False
    assent: bool = False  # the user said a plain yes
    acknowledged: bool = False  # the assistant took note


def read_exchanges(turns: Sequence[Turn]) -> list[Exchange]:
    spread = _word_spread(turns)
    exchanges = [Exchange()]
    for index, turn in enumerate(turns):
        if turn.kind == "user":
            said = list(_sentences(turns, index, spread))
            assent = marks_of(turn.text[:80]) & _STANCES == Mark.ASSENT
            exchanges.append(Exchange(said, correction=turn.correction, assent=assent))
        elif turn.kind == "assistant":
            exchanges[-1].acknowledged |= Mark.ACKNOWLEDGEMENT in marks_of(turn.text[:80])
            exchanges[-1].replies += _sentences(turns, index, spread)
        else:
            exchanges[-1].actions.append(index)
    return exchanges if exchanges[0].replies or exchanges[0].actions else exchanges[1:]


def _word_spread(turns: Sequence[Turn]) -> Counter[str]:
    """In how many turns each word occurs."""
    return Counter(word for turn in turns for word in set(topic_words(turn.text)))


def _sentences(turns: Sequence[Turn], index: int, spread: Counter[str]) -> Iterator[Sentence]:
    by_user = turns[index].kind == "user"
    after_edit = not by_user and index > 0 and turns[index - 1].kind == "edit"
    message = prose.own_words(turns[index].text) if by_user else turns[index].text
    for number, line in enumerate(prose.prose_lines(message)):
        for position, whole in enumerate(prose.split_sentences(line.text)):
            quote = without_filler(whole, spread, by_user)
            if not (labelled := prose.plain(quote)):
                continue
            marks = marks_of(labelled)
            if line.listed:
                marks |= marks_of(line.heading) & _INHERITED
            if after_edit and number == position == 0:
                marks |= Mark.REPORT
            text = without_label(labelled)
            yield Sentence(
                quote=quote,
                text=text,
                turn=index,
                line=number,
                by_user=by_user,
                listed=line.listed,
                marks=marks,
                topic=frozenset(topic_words(text)),
                echoed=echoed_words(text, spread),
                values=len(prose.values_in(text)),
            )
