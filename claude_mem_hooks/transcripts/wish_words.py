"""A clause as one letter for each of its words, by the list in `text/words/wishes.txt`.

A word that is not listed is `x`: it speaks of the world, not of this conversation.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from claude_mem_hooks.text.tokens import HAN, word_list

_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+(?:(?:[-'./]|::)[^\W{HAN}]+)*|\0+")
_LONGEST_PHRASE = 6
_ACTING = frozenset("RKFEMmCGWwNO")


class Clause(NamedTuple):
    start: int
    end: int
    letters: str
    spans: list[tuple[int, int]]  # where each letter's words are


def read_clause(plain: str, start: int, end: int) -> Clause:
    found = list(_WORD.finditer(plain, start, end))
    words = [word[0].replace("'", "") for word in found]
    letters, spans, place = [], [], 0
    while place < len(words):
        letter, length = _longest_phrase(words[place : place + _LONGEST_PHRASE])
        if letter:
            letters.append(letter)
            spans.append((found[place].start(), found[place + length - 1].end()))
        place += length
    return Clause(start, end, "".join(letters), spans)


def words_of(clause: str) -> list[str]:
    return _WORD.findall(clause.replace("'", ""))


def may_act(clause: str) -> bool:
    """Whether it has a word for keeping, dropping or refusing. Most prompts are read no further."""
    if _openings().isdisjoint(words_of(clause)):
        return False
    return not _ACTING.isdisjoint(read_clause(clause, 0, len(clause)).letters)


def is_wish_word(word: str) -> bool:
    return _letters().get(tuple(_WORD.findall(word)), "x") != "x"


def _longest_phrase(words: list[str]) -> tuple[str, int]:
    for length in range(len(words), 0, -1):
        if (letter := _letters().get(tuple(words[:length]))) is not None:
            return letter, length
    is_adverb = len(words[0]) > 6 and words[0].endswith("ly")
    return _misspelt().get(_skeleton(words[0]), "" if is_adverb else "x"), 1


@cache
def _letters() -> dict[tuple[str, ...], str]:
    lines = reversed(word_list("wishes.txt"))
    return {phrase: line[0].strip("-") for line in lines for phrase in _expanded(line[2:])}


@cache
def _openings() -> frozenset[str]:
    return frozenset(phrase[0] for phrase, letter in _letters().items() if letter in _ACTING)


@cache
def _misspelt() -> dict[str, str]:
    words = (phrase[0] for phrase in _letters() if len(phrase) == 1 and len(phrase[0]) > 3)
    return {_skeleton(word): _letters()[word,] for word in words}


def _skeleton(word: str) -> str:
    """The same for "forget", "forgte", "forgett" and "forgetting"."""
    root = re.sub(r"(.)\1", r"\1", word.removesuffix("ing"))
    return root[:1] + "".join(sorted(root[1:]))


def _expanded(table: str) -> Iterator[tuple[str, ...]]:
    for phrase in table.split(","):
        for choice in product(*(word.split("/") for word in phrase.split())):
            yield tuple(_WORD.findall(" ".join(choice).replace("_", "")))
