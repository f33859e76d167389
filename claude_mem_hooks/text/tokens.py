"""Text as words, and as the terms by which a prompt and a card are matched.

A word's terms are the word itself, its concept in the glossary and, in Chinese, its characters.
They share the word's weight, so a full match counts once and a synonym a little less.
"""

import hashlib
import re
import sys
import threading
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise

import opencc

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"
HAN_RUN = re.compile(f"[{HAN}]+")
_LETTERS = rf"[^\W_{HAN}]+"
# A run of Chinese, or a word with whatever joins it to others: `src/db.py`, `max_age`, `don't`.
_CHUNK = re.compile(rf"[{HAN}]+|{_LETTERS}(?:(?:[-_./']{{1,2}}|::){_LETTERS})*")
_LONGEST_CHUNK = 200
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
_CODE_SHAPE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}|_|::|[A-Za-z]{2}[./][A-Za-z]|\w-\w+-\w")
TOTAL_FREQUENCY = 60_101_967  # of all words in jieba's dictionary; a test checks it
_ENTRIES_SHARING_A_FIRST_CHARACTER = re.compile(rb"(.[\x80-\xbf]*).*\n(?:\1.*\n)*")
_MOST_LOOKED_UP = 20_000

Weighted = tuple[str, float]

_CONCEPT_SHARE, _CHARACTER_SHARE = 0.7, 0.3
_PAIR_WEIGHT, _COMMON_WEIGHT, _LONE_CHARACTER_WEIGHT = 0.4, 0.35, 0.4
FIRST_PAIR_ID = 1 << 63  # pairs sort after words, so that words can be counted
_SEGMENT_BREAK = re.compile(r"[/.]|::")
_LONGEST_NAME = 3  # words in a glossary name, as jieba may cut it

_to_simplified = opencc.OpenCC("t2s")
try:
    import Stemmer

    _stemmer = Stemmer.Stemmer("english", 0)
except ModuleNotFoundError:  # it has no wheel here; this is the same algorithm in Python
    import snowballstemmer

    _stemmer = snowballstemmer.stemmer("english")
_stemmer_lock = threading.Lock()  # a stemmer has state


class Segmenter:
    """Chinese words by jieba, without its 0.6 s and 60 MB of start-up.

    Its word table gets only the entries that begin with two neighbouring characters of a text.
    """

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # its old escapes, and pkg_resources
            import jieba

        self._jieba = jieba.Tokenizer()
        self._jieba.total = TOTAL_FREQUENCY
        self._jieba.initialized = True
        self._lock = threading.Lock()
        self._looked_up: set[str] = set()
        self._entries: dict[str, bytes] = defaultdict(bytes)  # lines, by their first character
        dictionary = files(jieba).joinpath("dict.txt").read_bytes()
        for entries in _ENTRIES_SHARING_A_FIRST_CHARACTER.finditer(dictionary):
            self._entries[entries[1].decode()] += b"\n" + entries[0]

    def cut(self, run: str, *, with_inner_words: bool = False) -> list[str]:
        cut = self._jieba.cut_for_search if with_inner_words else self._jieba.cut
        with self._lock:
            self._prepare(run)
            return list(cut(run, HMM=False))

    def _prepare(self, run: str) -> None:
        if len(self._looked_up) > _MOST_LOOKED_UP:
            self._looked_up, self._jieba.FREQ = set(), {}
        # A character and a space is how the entry of that character alone begins.
        beginnings = {*map("".join, pairwise(run)), *(f"{c} " for c in run)}
        for beginning in beginnings - self._looked_up:
            self._read_entries(beginning)
        self._looked_up |= beginnings

    def _read_entries(self, beginning: str) -> None:
        table, lines = self._jieba.FREQ, self._entries.get(beginning[0], b"")
        wanted = f"\n{beginning}".encode()
        start = lines.find(wanted)
        while start >= 0:
            end = lines.index(b"\n", start + 1)
            word, frequency, _ = lines[start:end].decode().split()
            for length in range(1, len(word)):
                table.setdefault(word[:length], 0)
            table[word] = int(frequency)
            start = lines.find(wanted, end)


segmenter = cache(Segmenter)


def fold(text: str) -> str:
    """Full-width forms as plain ones and traditional Chinese as simplified; case is kept."""
    if text.isascii():
        return text
    return simplified(unicodedata.normalize("NFKC", text).replace("’", "'"))


def simplified(text: str) -> str:
    """Character for character, so a place in the result is the same place in the text."""
    return HAN_RUN.sub(lambda run: str(_to_simplified.convert(run[0])), text)


def chunks(text: str) -> list[str]:
    return _CHUNK.findall(fold(text))


def is_chinese(chunk: str) -> bool:
    return HAN_RUN.match(chunk) is not None


def words(text: str) -> list[str]:
    """Stems and Chinese words in order, without stop words."""
    return [word for word, _ in _words_and_spellings(text)]


def topic_words(text: str) -> list[str]:
    """The words that say what a text is about."""
    common = common_words()
    return [word for word in words(text) if word not in common]


def spellings(text: str) -> list[str]:
    """Its words and identifiers as they are written."""
    return [w for c in chunks(text) for w in (segmenter().cut(c) if is_chinese(c) else [c])]


def lone_word(text: str) -> str:
    """The word, if the text is one topic word and nothing else."""
    pieces = [segmenter().cut(c) if is_chinese(c) else word_parts(c) for c in chunks(text)]
    return "".join(topic_words(text)) if sum(map(len, pieces)) == 1 else ""


def identifiers(text: str) -> list[str]:
    """Names and paths from code, as written."""
    return list(dict.fromkeys(chunk for chunk in chunks(text) if is_identifier(chunk)))


def is_identifier(chunk: str) -> bool:
    return 3 < len(chunk) <= _LONGEST_CHUNK and _CODE_SHAPE.search(chunk) is not None


def keywords(text: str, count: int) -> list[str]:
    """The most frequent topic words, readable enough for tags."""
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for word, spelling in _words_and_spellings(text):
        shortest = 2 if is_chinese(word) else 3
        if len(spelling) >= shortest and word[0].isalpha() and word not in common_words():
            counts[word] += 1
            spellings.setdefault(word, spelling)
    return [spellings[word] for word, _ in counts.most_common(count)]


def _words_and_spellings(text: str) -> Iterator[tuple[str, str]]:
    stop = stop_words()
    for chunk in chunks(text):
        if is_chinese(chunk):
            yield from ((word, word) for word in segmenter().cut(chunk) if word not in stop)
        else:
            yield from ((stem(part), part) for part in word_parts(chunk) if part not in stop)


def word_parts(chunk: str) -> list[str]:
    """`getHTTPServer` as get, http, server."""
    return [part.lower() for part in _PART.findall(chunk[:_LONGEST_CHUNK].replace("'", ""))]


@lru_cache(maxsize=5000)
def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))


def word_list(name: str) -> list[str]:
    """The lines of a file in `words/`."""
    text = files("claude_mem_hooks.text").joinpath("words", name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@cache
def stop_words() -> frozenset[str]:
    return frozenset(" ".join(word_list("stop.txt")).split())


@cache
def workflow_words() -> frozenset[str]:
    """Words for how work is done, such as "commit"."""
    return frozenset(map(stem, " ".join(word_list("workflow.txt")).split()))


@cache
def common_words() -> frozenset[str]:
    """Words that turn up in requests on any subject."""
    return frozenset(map(stem, " ".join(word_list("common.txt")).split()))


def term_counts(text: str) -> Counter[str]:
    return Counter([term for term, _ in weighted_terms(text)])


def names_a_concept(text: str) -> bool:
    """Whether the text has a word of the glossary of software terms."""
    return any(term.startswith("@") for term, _ in weighted_terms(text))


def weighted_terms(text: str) -> Iterator[Weighted]:
    sequence: list[str] = []
    for chunk in chunks(text):
        if is_chinese(chunk):
            cut = segmenter().cut(chunk)
            sequence += cut
            for word in cut:
                yield from _chinese_terms(word)
        else:
            stems, terms = _latin_terms(chunk[:_LONGEST_CHUNK])
            sequence += stems
            yield from terms
    yield from _phrase_concepts(sequence)
    yield from _pairs(sequence)


def exact_names(identifier: str) -> list[str]:
    """An identifier whatever its case style, and for a path also its file's name."""
    segments = _SEGMENT_BREAK.split(identifier)
    spellings = [identifier, identifier.rpartition("/")[2], *segments]
    split = (word_parts(spelling) for spelling in spellings)
    return list(dict.fromkeys(stem("".join(parts)) for parts in split if len(parts) > 1))


def concept(word: str) -> str:
    """One name for a word, its synonyms and its translations."""
    return _glossary().get(word, word)


@lru_cache(maxsize=5000)
def _latin_terms(chunk: str) -> tuple[list[str], list[Weighted]]:
    parts = word_parts(chunk)
    stop = stop_words()
    terms = [term for part in parts if part not in stop for term in _word(stem(part))]
    if len(parts) > 1:
        terms += [term for name in exact_names(chunk) for term in _word(name)]
    return [stem(part) for part in parts], terms


@lru_cache(maxsize=5000)
def _chinese_terms(word: str) -> list[Weighted]:
    stop = stop_words()
    if word in stop:
        return []
    if len(word) == 1:
        return _word(word)
    parts = segmenter().cut(word, with_inner_words=True)
    inner = [part for part in parts if part != word and part not in stop]
    own = 1 - _CHARACTER_SHARE
    per_character = _weight(word) * _CHARACTER_SHARE / len(word)
    return [
        *((term, weight * own) for term, weight in _word(word)),
        *((term, weight * own / 2) for part in inner for term, weight in _word(part)),
        *((character, per_character) for character in word if character not in stop),
    ]


def _word(word: str) -> list[Weighted]:
    weight = _weight(word)
    if name := _glossary().get(word):
        return [(word, weight * (1 - _CONCEPT_SHARE)), (name, weight * _CONCEPT_SHARE)]
    return [(word, weight)]


def _weight(word: str) -> float:
    if word in common_words() or (word.isdigit() and len(word) < 3):
        return _COMMON_WEIGHT
    return _LONE_CHARACTER_WEIGHT if len(word) == 1 and word not in _glossary() else 1.0


def _pairs(sequence: list[str]) -> Iterator[Weighted]:
    """Bigrams. They also match a new Chinese word that jieba cut apart."""
    stop = stop_words()
    for first, second in pairwise(sequence):
        if first not in stop and second not in stop:
            yield f"{first}+{second}", _PAIR_WEIGHT


def _phrase_concepts(sequence: list[str]) -> Iterator[Weighted]:
    glossary = _glossary()
    for start, word in enumerate(sequence):
        chinese = word >= "\u3400"
        for following in sequence[start + 1 : start + (_LONGEST_NAME if chinese else 2)]:
            word += following if chinese else f" {following}"
            if name := glossary.get(word):
                yield name, _CONCEPT_SHARE


@cache
def _glossary() -> dict[str, str]:
    concepts: dict[str, str] = {}
    for line in word_list("glossary.txt"):
        names = line.split(", ")
        for name in names:
            spelling = name if is_chinese(name) else " ".join(map(stem, word_parts(name)))
            concepts.setdefault(spelling, f"@{names[0]}")
    return concepts


@lru_cache(maxsize=8000)
def term_id(term: str) -> bytes:
    """A hash of eight bytes, so that the index needs no table of words."""
    number = int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest()) >> 1
    return (number + FIRST_PAIR_ID * ("+" in term)).to_bytes(8, sys.byteorder)
