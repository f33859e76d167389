"""A session as exchanges of marked sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.markers import Mark, marks_of
from claude_mem_hooks.recall.tokens import fold, identifiers, topic_words
from claude_mem_hooks.transcripts.turn import Turn

# What makes a user's sentence matter beyond the task at hand.
LASTING = (
    Mark.RULE | Mark.REMEMBER | Mark.PREFERENCE | Mark.CHOICE | Mark.REVERSAL | Mark.OPEN
) | (Mark.GOAL | Mark.FINISHED | Mark.DOUBT)
_VALUE = re.compile(r"`[^`]+`|\d+(?:[.:]\d+)*|\b[A-Z]{2,}\b|(?<=[a-z,] )[A-Z][a-z]+", re.ASCII)
_LATIN_IN_CHINESE = re.compile(r"(?<=[\u3400-\u9fff]) ?([A-Za-z]{3,})")
_INTERJECTION = re.compile(
    r"""(?:(?:ok(?:ay)?|k|oh|ah|h+m+|ha|u[hm]|yes|yeah|yep|no|nope|nah|right|well|wait|whoa|oof|btw
    |also|and|good|great|nice|cool|fine|perfect|excellent|sure|done|actually|anyway|alright|hey|hi
    |understood|noted|got\ it|found\ it|there\ it\ is|makes\ sense|by\ the\ way|one\ more\ thing)\b
    |[嗯哦噢啊哎唉呃额行好对哈]的?了?|可以了?|不对|不行|等等|另外|还有|明白了?|收到|那个|找到了|对上了
    |\W)""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENER = re.compile(r"(?:(?:btw|also|and|oh|ok|hmm|actually),? |另外|对了|對了)+", re.IGNORECASE)


@dataclass(eq=False)
class Sentence:
    quote: str  # as it stands in the turn
    text: str
    turn: int
    line: int
    position: int  # in its turn
    by_user: bool
    marks: Mark
    topic: frozenset[str]
    values: int  # how many names and numbers it gives
    heading: str = ""
    listed: bool = False

    def has(self, marks: Mark) -> bool:
        return bool(self.marks & marks)


@dataclass
class Exchange:
    """A message from the user and all that was said and done in answer."""

    said: list[Sentence] = field(default_factory=list)
    replies: list[Sentence] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)  # positions of commands and edits
    correction: bool = False


def read_exchanges(turns: Sequence[Turn]) -> list[Exchange]:
    spread = _word_spread(turns)
    exchanges = [Exchange()]
    for index, turn in enumerate(turns):
        if turn.kind == "user":
            said = list(_sentences(index, turn, spread))
            exchanges.append(Exchange(said, correction=turn.correction))
        elif turn.kind == "assistant":
            exchanges[-1].replies += _sentences(index, turn, spread)
        else:
            exchanges[-1].actions.append(index)
    return exchanges if exchanges[0].replies or exchanges[0].actions else exchanges[1:]


def _word_spread(turns: Sequence[Turn]) -> Counter[str]:
    """In how many turns each word occurs."""
    return Counter(word for turn in turns for word in set(topic_words(turn.text)))


def _sentences(index: int, turn: Turn, spread: Counter[str]) -> Iterator[Sentence]:
    by_user = turn.kind == "user"
    message = prose.own_words(turn.text) if by_user else turn.text
    position = 0
    for number, line in enumerate(prose.prose_lines(message)):
        for whole in prose.split_sentences(line.text):
            position += 1
            quote = _without_filler(whole, spread, by_user)
            if text := prose.plain(quote):
                yield Sentence(
                    quote=quote,
                    text=text,
                    turn=index,
                    line=number,
                    position=position,
                    by_user=by_user,
                    marks=marks_of(text),
                    topic=frozenset(topic_words(text)),
                    values=count_values(text),
                    heading=line.heading,
                    listed=line.listed,
                )


def _without_filler(sentence: str, spread: Counter[str], by_user: bool) -> str:
    """Only the ends are trimmed, so that what is left can be quoted."""
    clauses = prose.split_clauses(sentence)
    telling = [
        index
        for index, clause in enumerate(clauses)
        if not _is_interjection(clause) and not (by_user and _is_aside(clause, spread))
    ]
    if not telling:
        return ""
    text = "".join(clauses[telling[0] : telling[-1] + 1]).strip()
    opener = _OPENER.match(text)
    return text[opener.end() :] if opener else text


def _is_interjection(clause: str) -> bool:
    return not _INTERJECTION.sub("", fold(clause))


def _is_aside(clause: str, spread: Counter[str]) -> bool:
    """The user speaks of themself, in words that the rest of the session has little use for."""
    marks = marks_of(clause)
    if Mark.ASIDE not in marks or marks & (Mark.REQUEST | Mark.REPLY_STYLE | Mark.TEAM):
        return False
    if marks & (LASTING & ~Mark.OPEN & ~Mark.RULE) or count_values(clause):
        return False
    return sum(spread[word] > 1 for word in set(topic_words(clause))) < 2


def count_values(text: str) -> int:
    found = {*_VALUE.findall(text), *_LATIN_IN_CHINESE.findall(text), *identifiers(text)}
    return len({value.strip("`") for value in found})
