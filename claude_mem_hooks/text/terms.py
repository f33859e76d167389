"""The terms by which a prompt and a card are matched.

A word stands for itself, for its concept in the glossary and, in Chinese, for its characters.
These terms share the word's weight, so a full match counts once and a synonym a little less.
"""

import hashlib
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

from claude_mem_hooks.text import tokens
from claude_mem_hooks.text.chinese import segmenter

Weighted = tuple[str, float]

CONCEPT_SHARE = 0.7
CHARACTER_SHARE = 0.3
PAIR_WEIGHT = 0.4
COMMON_WEIGHT = 0.35
LONE_CHARACTER_WEIGHT = 0.4
FIRST_PAIR_ID = 1 << 63  # pairs sort after words, so that words can be counted
_SEGMENT_BREAK = re.compile(r"[/.]|::")
_LONGEST_NAME = 3  # words in a glossary name, as jieba may cut it


def term_counts(text: str) -> Counter[str]:
    return Counter([term for term, _ in weighted_terms(text)])


def weighted_terms(text: str) -> Iterator[Weighted]:
    sequence: list[str] = []
    for chunk in tokens.chunks(text):
        if tokens.is_chinese(chunk):
            cut = segmenter().cut(chunk)
            sequence += cut
            for word in cut:
                yield from _chinese_terms(word)
        else:
            stems, terms = _latin_terms(chunk[: tokens.LONGEST_CHUNK])
            sequence += stems
            yield from terms
    yield from _phrase_concepts(sequence)
    yield from _pairs(sequence)


def exact_names(identifier: str) -> list[str]:
    """An identifier whatever its case style, and for a path also its file's name."""
    segments = _SEGMENT_BREAK.split(identifier)
    spellings = [identifier, identifier.rpartition("/")[2], *segments]
    split = (tokens.parts(spelling) for spelling in spellings)
    return list(dict.fromkeys(tokens.stem("".join(parts)) for parts in split if len(parts) > 1))


def concept(word: str) -> str:
    """One name for a word, its synonyms and its translations."""
    return _glossary().get(word, word)


@lru_cache(maxsize=5000)
def _latin_terms(chunk: str) -> tuple[list[str], list[Weighted]]:
    parts = tokens.parts(chunk)
    stop = tokens.stop_words()
    terms = [term for part in parts if part not in stop for term in _word(tokens.stem(part))]
    if len(parts) > 1:
        terms += [term for name in exact_names(chunk) for term in _word(name)]
    return [tokens.stem(part) for part in parts], terms


@lru_cache(maxsize=5000)
def _chinese_terms(word: str) -> list[Weighted]:
    stop = tokens.stop_words()
    if word in stop:
        return []
    if len(word) == 1:
        return _word(word)
    inner = [part for part in segmenter().cut_for_search(word) if part != word and part not in stop]
    own = 1 - CHARACTER_SHARE
    per_character = _weight(word) * CHARACTER_SHARE / len(word)
    return [
        *((term, weight * own) for term, weight in _word(word)),
        *((term, weight * own / 2) for part in inner for term, weight in _word(part)),
        *((character, per_character) for character in word if character not in stop),
    ]


def _word(word: str) -> list[Weighted]:
    weight = _weight(word)
    if name := _glossary().get(word):
        return [(word, weight * (1 - CONCEPT_SHARE)), (name, weight * CONCEPT_SHARE)]
    return [(word, weight)]


def _weight(word: str) -> float:
    if word in tokens.common_words() or (word.isdigit() and len(word) < 3):
        return COMMON_WEIGHT
    return LONE_CHARACTER_WEIGHT if len(word) == 1 and word not in _glossary() else 1.0


def _pairs(sequence: list[str]) -> Iterator[Weighted]:
    """Neighbours say more than each alone, and join a new Chinese word that jieba cut apart."""
    stop = tokens.stop_words()
    for first, second in pairwise(sequence):
        if first not in stop and second not in stop:
            yield f"{first}+{second}", PAIR_WEIGHT


def _phrase_concepts(sequence: list[str]) -> Iterator[Weighted]:
    glossary = _glossary()
    for start, word in enumerate(sequence):
        chinese = word >= "\u3400"
        for following in sequence[start + 1 : start + (_LONGEST_NAME if chinese else 2)]:
            word += following if chinese else f" {following}"
            if name := glossary.get(word):
                yield name, CONCEPT_SHARE


@cache
def _glossary() -> dict[str, str]:
    concepts: dict[str, str] = {}
    for line in tokens.word_list("glossary.txt"):
        names = line.split(", ")
        for name in names:
            spelling = name if tokens.is_chinese(name) else " ".join(_latin_stems(name))
            concepts.setdefault(spelling, f"@{names[0]}")
    return concepts


def _latin_stems(name: str) -> list[str]:
    return [tokens.stem(part) for part in tokens.parts(name)]


@lru_cache(maxsize=8000)
def term_id(term: str) -> bytes:
    """Eight bytes in the term's place, so the index needs no vocabulary."""
    number = int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest()) >> 1
    return (number + FIRST_PAIR_ID * ("+" in term)).to_bytes(8, sys.byteorder)
