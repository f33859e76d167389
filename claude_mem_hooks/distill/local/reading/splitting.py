"""From turns to exchanges and sentences, without pastes, filler and asides."""

from collections import Counter
from collections.abc import Iterator, Sequence

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.filler import (
    without_filler,
    without_label,
    without_sign_off,
)
from claude_mem_hooks.distill.local.language.markers import NONE, Mark, marks_of
from claude_mem_hooks.distill.local.language.pastes import without_pastes
from claude_mem_hooks.distill.local.reading.asides import AsideOdds, Asides
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence
from claude_mem_hooks.text.tokens import topic_words
from claude_mem_hooks.transcripts.turn import Turn

_STANCES = Mark.ASSENT | Mark.NEGATION | Mark.CONTRAST | Mark.CHANGE | Mark.QUESTION
# A list item is whatever its heading says that the list is.
_INHERITED = Mark.OPEN | Mark.DIAGNOSIS | Mark.ALTERNATIVES | Mark.RELAYED | Mark.REMEMBER
_OPENING = 80  # the characters in which a message says yes, or takes note


def split(turns: Sequence[Turn], aside_odds: AsideOdds | None = None) -> list[Exchange]:
    splitter = _Splitter(turns, aside_odds)
    session: list[Exchange] = []
    for index, turn in enumerate(turns):
        if turn.kind == "user" or not session:
            session.append(Exchange(session, len(session)))
        exchange = session[-1]
        if turn.kind == "user":
            exchange.said, exchange.correction = splitter.said(index), turn.correction
            exchange.assent = marks_of(turn.text[:_OPENING]) & _STANCES == Mark.ASSENT
        elif turn.kind == "assistant":
            exchange.replies += splitter.replied(index)
            exchange.acknowledged |= Mark.ACKNOWLEDGEMENT in marks_of(turn.text[:_OPENING])
        else:
            exchange.actions[index] = turn
    return session


class _Splitter:
    def __init__(self, turns: Sequence[Turn], aside_odds: AsideOdds | None) -> None:
        spread = Counter(word for turn in turns for word in set(topic_words(turn.text)))
        self._recurring = frozenset(word for word, count in spread.items() if count > 1)
        self._turns, self._aside_odds = turns, aside_odds

    def said(self, index: int) -> list[Sentence]:
        said = list(self._said(index, Asides(self._recurring, self._aside_odds)))
        if not said and index == 0 and self._leads_to_work(index, within=3):
            return list(self._said(index, Asides(self._recurring)))  # the model was too strict
        return said

    def _said(self, index: int, asides: Asides) -> Iterator[Sentence]:
        is_idle = not self._leads_to_work(index, within=2)
        for number, line, whole in _pieces(without_pastes(self._turns[index].text)):
            quote = without_filler(whole, asides.is_aside)
            if prose.plain(quote) and not (is_idle and asides.is_private_resolve(quote, whole)):
                yield self._sentence(quote, index, number, line)

    def replied(self, index: int) -> Iterator[Sentence]:
        reports = index > 0 and self._turns[index - 1].kind == "edit"
        for number, line, whole in _pieces(self._turns[index].text):
            if prose.plain(quote := without_sign_off(whole)):
                sentence = self._sentence(quote, index, number, line)
                sentence.marks |= Mark.REPORT if reports else NONE
                yield sentence
            reports = False  # only the first words after an edit

    def _sentence(self, quote: str, index: int, number: int, line: prose.Line) -> Sentence:
        labelled = prose.plain(quote)
        text = without_label(labelled)
        topic = frozenset(topic_words(text))
        inherited = marks_of(line.heading) & _INHERITED if line.listed else NONE
        return Sentence(
            quote=quote,
            text=text,
            turn=index,
            line=number,
            by_user=self._turns[index].kind == "user",
            listed=line.listed,
            marks=marks_of(labelled) | inherited,
            topic=topic,
            echoed=topic & self._recurring,
            values=len(prose.values_in(text)),
        )

    def _leads_to_work(self, index: int, within: int) -> bool:
        following = self._turns[index + 1 : index + 1 + within]
        return any(turn.kind in ("command", "edit") for turn in following)


def _pieces(message: str) -> Iterator[tuple[int, prose.Line, str]]:
    """Each sentence, after its line's number and its line."""
    for number, line in enumerate(prose.prose_lines(message)):
        for sentence in prose.split_sentences(line.text):
            yield number, line, sentence
