"""A session as exchanges of marked sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.filler import (
    AsideOdds,
    echoed_words,
    is_private_resolve,
    without_filler,
    without_label,
)
from claude_mem_hooks.distill.local.markers import LASTING, Mark, marks_of
from claude_mem_hooks.recall.tokens import topic_words
from claude_mem_hooks.transcripts.turn import Turn

_STANCES = Mark.ASSENT | Mark.NEGATION | Mark.CONTRAST | Mark.CHANGE | Mark.QUESTION
# A list item is whatever its heading says that the list is.
_INHERITED = Mark.OPEN | Mark.DIAGNOSIS | Mark.ALTERNATIVES | Mark.RELAYED | Mark.REMEMBER
_MEANT = LASTING | Mark.REPLY_STYLE | Mark.QUALIFIER
_PERSONAL = Mark.ASIDE | Mark.DAILY_LIFE | Mark.CHAT
_TIED_ODDS, _PASSING_ODDS = -1.0, -3.0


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
    lasting: float = 0.0  # in log-odds: see learned.py

    @property
    def seems_lasting(self) -> bool:
        is_tied = self.values or self.echoed or self.has(Mark.TEAM)
        if len(self.topic) < 2 or (self.has(_PERSONAL) and not is_tied):
            return False
        return self.lasting > (_TIED_ODDS if self.by_user and is_tied else 0)

    @property
    def is_meant(self) -> bool:
        """Plainly worded as lasting, which the learned weights never overrule."""
        return self.has(_MEANT if self.by_user else Mark.DIAGNOSIS)

    @property
    def seems_passing(self) -> bool:
        return self.lasting < _PASSING_ODDS and not self.is_meant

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


def read_exchanges(turns: Sequence[Turn], aside_odds: AsideOdds | None = None) -> list[Exchange]:
    spread = _word_spread(turns)
    exchanges = [Exchange()]
    for index, turn in enumerate(turns):
        if turn.kind == "user":
            said = list(_sentences(turns, index, spread, aside_odds))
            if not said and index == 0 and any(t.kind in ("command", "edit") for t in turns[1:4]):
                said = list(_sentences(turns, index, spread))  # what sets off work is no aside
            assent = marks_of(turn.text[:80]) & _STANCES == Mark.ASSENT
            exchanges.append(Exchange(said, correction=turn.correction, assent=assent))
        elif turn.kind == "assistant":
            exchanges[-1].acknowledged |= Mark.ACKNOWLEDGEMENT in marks_of(turn.text[:80])
            exchanges[-1].replies += _sentences(turns, index, spread)
        else:
            exchanges[-1].actions.append(index)
    return exchanges if exchanges[0].replies or exchanges[0].actions else exchanges[1:]


def is_at_work(exchanges: Sequence[Exchange], number: int) -> bool:
    """Whether something was run or changed around this exchange."""
    return any(exchange.actions for exchange in exchanges[max(number - 2, 0) : number + 2])


def _word_spread(turns: Sequence[Turn]) -> Counter[str]:
    """In how many turns each word occurs."""
    return Counter(word for turn in turns for word in set(topic_words(turn.text)))


def _sentences(
    turns: Sequence[Turn], index: int, spread: Counter[str], aside_odds: AsideOdds | None = None
) -> Iterator[Sentence]:
    by_user = turns[index].kind == "user"
    after_edit = not by_user and index > 0 and turns[index - 1].kind == "edit"
    idle = not any(turn.kind in ("command", "edit") for turn in turns[index + 1 : index + 3])
    message = prose.own_words(turns[index].text) if by_user else turns[index].text
    for number, line in enumerate(prose.prose_lines(message)):
        for position, whole in enumerate(prose.split_sentences(line.text)):
            quote = without_filler(whole, spread, by_user, aside_odds)
            if not (labelled := prose.plain(quote)):
                continue
            if aside_odds and idle and is_private_resolve(quote, whole, spread, aside_odds):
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
